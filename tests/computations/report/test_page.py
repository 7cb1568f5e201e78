import base64
import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

from computations.figures import Intervals
from computations.report.flow import stages
from computations.report.page import write_report
from computations.result_files import read_summary, write_result
from computations.results import Result, Table
from tests.examples.regression import example
from workers.simulator.simulation import simulate

MARKUP = "\"'><script>alert(1)</script><img src=//example.org/x>{{ 7 * 7 }}"
FACTS = {
    "step": "fit",
    "title": "Fit",
    "computation": "regression",
    "version": 1,
    "sites": ["A"],
    "n": 50,
    "people": 50,
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_the_page_and_its_figures(tmp_path):
    one = np.ones(1)
    figure = Intervals(MARKUP, [MARKUP], one, one - 1, one + 1, MARKUP, caption=MARKUP)
    result = Result(MARKUP, [Table(MARKUP, MARKUP, {MARKUP: [MARKUP]}, MARKUP)], figures=[figure], warnings=[MARKUP])
    write_result(tmp_path / "fit", result, FACTS | {"parameters": {"formula": MARKUP}, "excluded": {MARKUP: 9}})
    write_report(tmp_path / "report.html", MARKUP, MARKUP, [tmp_path / "fit"])
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags
    assert page.text.count(MARKUP) >= 12
    assert len(page.sources) == 2
    for source in page.sources:
        drawing = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert not any(element.tag.endswith(("script", "img")) for element in drawing.iter())
        assert "<script>" in "".join(drawing.itertext())


def test_cells_are_safe_in_spreadsheets_and_numbers_keep_every_digit(tmp_path):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", "\r=1", 'a,"b"\nc', "plain"]
    numbers = np.array([-0.1, 1 / 3, 1e-300, np.nan, -1e22, 0, 5, 2**53])
    write_result(tmp_path, Result(tables=[Table("t", "T", {"=name": texts, "value": numbers})]), FACTS)
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "value"]
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert rows[3][1] == ""
    np.testing.assert_array_equal([float(row[1] or "nan") for row in rows], numbers)


def test_names_cannot_leave_the_folder_or_overwrite_each_other(tmp_path):
    names = ["../../up", "Age", "age", "a/b", "a:b[c]"]
    write_result(tmp_path / "fit", Result(tables=[Table(name, name, {"x": [1]}) for name in names]), FACTS)
    files = [table["file"] for table in read_summary(tmp_path / "fit")["tables"]]
    assert len({file.lower() for file in files}) == len(names)
    assert {path.name for path in (tmp_path / "fit").glob("*.csv")} == set(files)


def test_a_long_table_is_cut_short_and_says_so(tmp_path):
    write_result(
        tmp_path / "fit", Result(tables=[Table("t", "T", {f"x{j}": np.arange(5000) for j in range(40)})]), FACTS
    )
    write_report(tmp_path / "report.html", "Title", "", [tmp_path / "fit"])
    assert "first 20 of 5,000 rows" in Page(tmp_path / "report.html").text
    assert "30 of 40 columns" in Page(tmp_path / "report.html").text


def test_totals_in_the_flow_become_ranges_above_a_hidden_count():
    found = stages(1000, {"no id": 20, "no value for age": "fewer than 5", "not selected on sex": 30})
    assert [(stage.before, stage.excluded) for stage in found] == [
        ("1,051 to 1,054", "20"),
        ("1,031 to 1,034", "fewer than 5"),
        ("1,030", "30"),
    ]


def test_the_flow_is_the_same_whether_one_person_or_four_were_left_out(tmp_path):
    drawn = set()
    for lost in (1, 4):
        study = example(people=90 + lost, where={"age": [0, 100]})
        study.values["age"] = ["NA"] * lost + [120] * 10 + list(study.values["age"][lost + 10 :])
        simulate(study.write(tmp_path / str(lost)), tmp_path / f"out{lost}")
        drawn.add((tmp_path / f"out{lost}/fit/exclusions.svg").read_text(encoding="utf-8"))
    assert len(drawn) == 1
    assert re.findall(r'600">([^<]*)', drawn.pop()) == ["91 to 94", "fewer than 5 excluded", "90", "10 excluded", "80"]
