import csv

import numpy as np

from computations.large_tables import write_large_table
from computations.result_files import spreadsheet_cell


def test_numbers_keep_every_bit_and_text_stays_text(tmp_path):
    numbers = np.array([1 / 3, np.nan, -2.5e-300, 1e22])
    columns = {
        "=x": numbers,
        "n": np.arange(4),
        "text": ['a,"b"\nc', "", "=1+1", "é"],
        "ascii": ["a", "", "-1", "b"],
        "plain": np.array(["", "rs1", "a-b", ""], object),
        "mixed": [7, None, "few", np.nan],
    }
    write_large_table(tmp_path / "table.csv", columns, spreadsheet_cell)
    with open(tmp_path / "table.csv", newline="", encoding="utf-8") as file:
        found = {column[0]: list(column[1:]) for column in zip(*csv.reader(file), strict=True)}
    np.testing.assert_array_equal([float(cell) if cell else np.nan for cell in found.pop("'=x")], numbers)
    assert (found.pop("ascii"), found.pop("plain")) == (["a", "", "'-1", "b"], ["", "rs1", "a-b", ""])
    assert found == {"n": list("0123"), "text": ['a,"b"\nc', "", "'=1+1", "é"], "mixed": ["7", "", "few", ""]}


def test_batches_keep_their_order_under_one_header(tmp_path, monkeypatch):
    monkeypatch.setattr("computations.large_tables.BATCH_CELLS", 1)
    write_large_table(tmp_path / "table.csv", {"n": np.arange(10_000)}, spreadsheet_cell)
    assert (tmp_path / "table.csv").read_text().split() == ['"n"', *map(str, range(10_000))]
