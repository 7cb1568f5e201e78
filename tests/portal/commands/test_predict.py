import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.examples import brain_age, rbm
from workers.simulator.simulation import simulate


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A brain-age model in out/fit, beside the data from which it was made."""
    folder = tmp_path_factory.mktemp("trained")
    simulate(brain_age.example().write(folder), folder / "out")
    return folder


def rows_of(printed):
    return list(csv.DictReader(io.StringIO(printed)))


def rewritten(source, target, change):
    with source.open(newline="") as file, target.open("w", newline="") as copy:
        csv.writer(copy).writerows(change(list(csv.reader(file))))
    return target


def test_a_table_gets_the_predictions_that_its_site_got(trained, commissure, read_rows, tmp_path):
    shuffled = rewritten(
        trained / "A/volumes.csv", tmp_path / "new.csv", lambda rows: [[r[0], *r[:0:-1]] for r in rows]
    )
    ages = rewritten(
        trained / "A/participants.csv", tmp_path / "ages.csv", lambda rows: [["id", "years"], *rows[:0:-1]]
    )
    status, printed, errors = commissure(
        "predict", trained / "out/fit", shuffled, "--table", ages, "--column", "age=years"
    )
    found = {row["subject"]: row for row in rows_of(printed)}
    held = [row for row in read_rows(trained / "out/sites/A/fit/brain-age.csv") if row["role"] == "held out"]
    assert status == 0 and held and "research use only" in errors
    for row in held:
        assert float(found[row["subject"]]["corrected_gap"]) == pytest.approx(float(row["corrected_gap"]))


def test_incomplete_rows_are_named_and_text_stays_text(trained, commissure, tmp_path):
    def change(rows):
        rows[1][0], rows[2][0], rows[2][3] = "=cmd()", "gappy", ""
        return rows[:4]

    table = rewritten(trained / "A/volumes.csv", tmp_path / "new.csv", change)
    _, printed, errors = commissure("predict", trained / "out/fit", table, "--out", tmp_path / "out")
    assert len(rows := rows_of(printed)) == 2 and rows[0]["subject"] == "'=cmd()" and "gap" not in rows[0]
    assert "left out: gappy" in errors and (tmp_path / "out/report.html").is_file()
    assert commissure("predict", trained / "out/fit", table, "--out", tmp_path / "out")[0] == 2


def test_a_table_without_ids_is_read_by_row(trained, commissure, tmp_path):
    table = rewritten(trained / "A/volumes.csv", tmp_path / "new.csv", lambda rows: [row[1:] for row in rows[:3]])
    rows = rows_of(commissure("predict", trained / "out/fit", table, "--set", "age=50")[1])
    assert [(row["subject"], row["age"]) for row in rows] == [("row 2", "50.0"), ("row 3", "50.0")]


def test_images_are_paired_with_a_table_by_id(commissure, read_rows, tmp_path):
    study = rbm.example(people=60)
    values = {**study.values, "volumes": np.random.default_rng(0).normal(size=(60, 5, 4, 3))}
    simulate(
        replace(study, variables=study.variables | {"volumes": {"type": "image"}}, values=values).write(tmp_path),
        tmp_path / "out",
    )
    _, printed, _ = commissure(
        "predict", tmp_path / "out/compress", tmp_path / "B", "--table", tmp_path / "B/participants.csv"
    )
    kept = read_rows(tmp_path / "out/sites/B/compress/features.csv")
    assert {r["subject"]: float(r["unit_1"]) for r in rows_of(printed)} == pytest.approx(
        {r["subject"]: float(r["unit_1"]) for r in kept}
    )


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("out/fit", "A/participants.csv", 'no column "volumes_0"'),
        ("out/fit", "A", "is a folder, but the model takes a table"),
        ("out/fit", "nowhere.csv", "does not exist"),
        ("A/volumes.csv", "A/volumes.csv", "cannot be read as a model"),
        ("foreign.safetensors", "A/volumes.csv", "not a model from Commissure"),
    ],
)
def test_bad_input_is_named(trained, commissure, model, data, message):
    save_file({"weight": np.zeros(3)}, trained / "foreign.safetensors")
    status, printed, errors = commissure("predict", trained / model, trained / data)
    assert (status, printed) == (2, "") and message in errors
