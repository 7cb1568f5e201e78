import gzip
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest

from tests.workers.site.folders import refused
from workers.site.readers import delimited, large_tables, tables
from workers.site.readers.tables import read_table

ROWS = [
    ["id", "Größe", "group"],
    ["007", "1234.5", "männlich"],
    ["010", "-0.25", "a b"],
    ["011", "", "x"],
    ["12", "7", "y"],
]


def text(separator=",", rows=ROWS, end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def commas(thousands=""):
    return text(";").replace("1234.5", f"1{thousands}234,5").replace("0.25", "0,25")


SAVED = {
    "plain": text(),
    "tabs": text("\t"),
    "semicolons": text(";"),
    "bars": text("|"),
    "aligned with spaces": text("   ").replace("a b", '"a b"').replace("011   ", "011 NA"),
    "Windows line ends": text(end="\r\n"),
    "old Mac line ends": text(end="\r"),
    "byte-order mark": text().encode("utf-8-sig"),
    "UTF-16": text("\t").encode("utf-16"),
    "Windows-1252": text(";").encode("cp1252"),
    "all quoted": text(rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
    "stray spaces": text(" , "),
    "capitals in the header": text().replace("id,Größe", "ID,GRÖSSE"),
    "decimal commas": commas(),
    "thousands points": commas("."),
    "thousands spaces": commas("\xa0"),
    "thousands commas": text().replace("1234.5", '"1,234.5"'),
    "typographic minus": text().replace("-", "−"),
    "a title": "Export for the consortium\n\n" + text(),
    "a padded title": "Exported,2024-01-01,\n,,\n" + text(),
    "comments": "# made by a script\n# from, two, three, four sources\n" + text(),
    "a line for Excel": "sep=;\n" + text(";"),
    "a row of units": text(rows=[ROWS[0], ["", "mm", "-"], *ROWS[1:]]),
    "empty rows": text(rows=[*ROWS[:2], [""], ["", "", ""], *ROWS[2:], ["", "", ""]]),
    "a repeated header": text(rows=[*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "a total and a note": text() + "Total,1241.25,\nSource: the clinic\n",
    "a trailing separator": text(end=",\n"),
    "row numbers from pandas": text(rows=[[str(i - 1) * (i > 0), *row] for i, row in enumerate(ROWS)]),
    "row names from R": text(rows=[[str(i)] * (i > 0) + row for i, row in enumerate(ROWS)]),
}


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "LARGE", 0 if request.param == "large" else 2**20)
    monkeypatch.setattr(large_tables, "BLOCK", 2**14)

    def run(content, name="table.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **settings)

    return run


def assert_clean(table):
    assert table.text(table.key_column()) == ["007", "010", "011", "12"]
    np.testing.assert_array_equal(table.numbers([table.find("größe")])[:, 0], [1234.5, -0.25, np.nan, 7])
    assert table.text(table.find("Group")) == ["männlich", "a b", "x", "y"]


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    assert_clean(read(SAVED[way]))


@pytest.mark.parametrize("firsts", [["AB", "CD", "EF", "SD"], ["low", "high", "low", "average"]])
def test_a_last_subject_is_not_taken_for_a_total(read, firsts):
    assert len(read(text(rows=[["a", "b"], *([first, "1"] for first in firsts)]))) == 4


def test_a_gzipped_table_reads(read):
    assert_clean(read(gzip.compress(text().encode()), "table.csv.gz"))


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_mark_that_could_mean_two_things_is_not_guessed(read, cell):
    content = f"id;volume\na;{cell}\nb;17\n"
    with refused(rf'"{cell}" in row 2, column "volume" of .* is ambiguous'):
        read(content).numbers([1])
    assert read(content, decimal=cell[1]).numbers([1])[0] == 1.234
    assert read(content, decimal=".,".replace(cell[1], "")).numbers([1])[0] == 1234


def test_other_cells_settle_what_a_mark_means(read):
    assert read("id;a;b\nx;1,234;2,5\ny;1;2\n").numbers([1])[0] == 1.234
    assert read('id,a,b\nx,"1,234",2.5\ny,1,2\n').numbers([1])[0] == 1234
    assert read("id;a;b\nx;1.234;1.000,5\ny;1;2\n").numbers([1])[0] == 1234
    with refused("ambiguous"):
        read("id;thickness;age\nx;2.933;12,5\ny;2.551;13,5\n").numbers([1])


@pytest.mark.parametrize("cell", ["12abc", "forty", "inf", "1_000", "1e999", "1.2.3", "<5", "12%"])
def test_a_cell_that_is_no_number_is_named_with_row_and_column(read, cell):
    with refused(rf'"{cell}" in row 5, column "age" of .*table.csv is not a number'):
        read(f"A title\nid,age\na,1\nb,2\nc,{cell}\n").numbers([1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows below its header"),
        ("id,age\n", "no rows below its header"),
        ("id,age,sex\na,1,F\nb,2,M\nc,3,M\nd,4", "row 5 has 2 cells"),
        ("id,age\na,1\nb,2,5\nc,3\nd,4\n", "row 3 has 3 cells"),
        ('id,note\na,x\nb,y\nc,z\nd,"open\ne,lost\n', "quote in row 5 is never closed"),
        (bytes(range(256)) * 9, "not plain text"),
    ],
)
def test_a_damaged_table_is_refused(read, content, message):
    with refused(message):
        read(content)


def test_a_text_bomb_is_refused(read, monkeypatch):
    monkeypatch.setattr(delimited.read_text, "__defaults__", (1000,))
    with refused("the limit is 1,000"):
        read(gzip.compress(b"0,0\n" * 100_000), "table.csv.gz")


def test_two_columns_of_one_name_must_agree(read):
    table = read("id,a,A,b,b\nx,1,1,1,2\ny,2,2,3,3\n")
    assert table.find("a") == 1
    with refused(r'"b" could be "b" \(column 4\) and "b" \(column 5\)'):
        table.find("b")


@pytest.mark.parametrize(("separator", "mark", "quote"), [(",", ".", ""), (";", ",", ""), ("\t", ".", '"')])
@pytest.mark.parametrize("last", [[], ["note"]])
def test_a_wide_table_keeps_values_gaps_and_faults_in_place(read, separator, mark, quote, last):
    values = np.random.default_rng(0).normal(50, 20, (700, 200)).round(4)
    cells = [
        [f"{quote}{i:04d}{quote}", *(str(v).replace(".", mark) for v in row), *last] for i, row in enumerate(values)
    ]
    cells[100][20], cells[200][30], cells[690][40], cells[300][50] = "", "NA", "oops", "-9999"
    values[[100, 200, 690, 300], [19, 29, 39, 49]] = np.nan
    table = read(text(separator, [["id", *(f"r{j}" for j in range(200)), *last], *cells]))
    assert (table.cells(0)[7], table.numeric(range(1, len(table.columns)))) == ("0007", list(range(1, 201)))
    np.testing.assert_array_equal(table.numbers(range(1, 201), ["oops", "-9999"]), values)
    np.testing.assert_array_equal(table.numbers([60, 40], rows=np.array([5, -1])), [values[5, [59, 39]], [np.nan] * 2])
    with refused('"oops" in row 692, column "r39"'):
        table.numbers(range(1, 201))


ODD = {"NA": np.nan, ".": np.nan, "5.": 5, "+3": 3, "007": 7, " 2 ": 2, '"4"': 4, '"1,234.5"': 1234.5, "−1": -1}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("between", [[], [[""]], [["id", *"abcdefghi"]]], ids=["nothing", "an empty row", "the header"])
def test_what_is_odd_far_down_a_table_is_read_as_at_its_top(read, end, between):
    rows = [[f'"s{row}"', "x", *[f"{row}.5"] * 8] for row in range(3000)]
    expected = np.repeat(np.arange(3000.0)[:, None] + 0.5, 2, axis=1)
    for row, (cell, value) in zip(range(100, 3000, 330), ODD.items(), strict=True):
        rows[row][2], rows[row][9], expected[row] = cell, cell, value
    rows[2000][1], rows[2999][5] = '"two\nlines"', "inf"
    table = read(text(",", [["id", *"abcdefghi"], *rows[:1500], *between, *rows[1500:], [""]], end))
    np.testing.assert_array_equal(table.numbers([2, 9]), expected)
    assert (table.text(0), table.cells(1)[2000]) == ([f"s{row}" for row in range(3000)], "two\nlines")
    with refused(f'"inf" in row {3001 + len(between)}, column "e"'):
        table.numbers([5])


@pytest.mark.parametrize("row", ["a,1\n", "a,1\n\n"])
def test_too_many_rows_are_refused(read, monkeypatch, row):
    for module in (tables, large_tables):
        monkeypatch.setattr(module, "MAX_ROWS", 100)
    with refused("rows.*, and the limit is 100"):
        read("id,x\n" + row * 101)


def workbook(path, sheets):
    """The least that Excel opens. `sheets` has, by name, the cells by their reference."""
    main, related = "http://schemas.openxmlformats.org/spreadsheetml/2006/main", "http://schemas.openxmlformats.org"
    kind = f"{related}/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        listed = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="r{i}"/>' for i, name in enumerate(sheets, 1))
        archive.writestr(
            "xl/workbook.xml", f'<workbook xmlns="{main}" xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        for name, links in {
            "_rels/.rels": [f'Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"'],
            "xl/_rels/workbook.xml.rels": [
                f'Id="r{i + 1}" Type="{kind}/worksheet" Target="worksheets/s{i}.xml"' for i in range(len(sheets))
            ],
        }.items():
            archive.writestr(
                name, f"<Relationships>{''.join(f'<Relationship {one}/>' for one in links)}</Relationships>"
            )
        for i, cells in enumerate(sheets.values()):
            content = "".join(
                f'<row><c r="{at}" t="inlineStr"><is><t>{escape(value)}</t></is></c></row>'
                if isinstance(value, str)
                else f'<row><c r="{at}"><v>{value}</v></c></row>'
                for at, value in cells.items()
            )
            archive.writestr(f"xl/worksheets/s{i}.xml", f"<worksheet><sheetData>{content}</sheetData></worksheet>")
    return path


def test_a_workbook_gives_its_first_table_or_the_named_sheet(tmp_path):
    data = {f"{'BCD'[j]}{i + 3}": cell for i, row in enumerate(ROWS) for j, cell in enumerate(row) if cell}
    data = {"A1": "A title"} | data | {"C4": 1234.5, "B7": 12.0}
    path = workbook(tmp_path / "t.xlsx", {"Notes": {"A1": "Read me"}, "Data": data, "Other": {"A1": "k", "A2": 1.234}})
    assert_clean(table := read_table(path))
    assert table.place(0, 2) == f'row 4, column "Größe" of {path} (sheet "Data")'
    assert read_table(path, "other").numbers([0]) == 1.234
    with refused('no sheet "Visits"; it has Notes, Data, Other'):
        read_table(path, "Visits")


def test_a_vast_or_cut_workbook_is_refused(tmp_path):
    with refused("17,179,869,184 cells"):
        read_table(path := workbook(tmp_path / "t.xlsx", {"Data": {"A1": "id", "XFD1048576": 1}}))
    path.write_bytes(path.read_bytes()[:300])
    with refused("cannot be read as a table"):
        read_table(path)
