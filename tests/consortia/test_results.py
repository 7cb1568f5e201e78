import io
import zipfile

import pandas as pd
import pytest

from computations.result_files import write_table
from computations.results import Table
from consortia import results


def test_tables_are_sorted_searched_and_paged_as_pandas_would(world):
    api, path = world.api("viewer"), f"runs/{world.done.pk}/tables/fit/estimates.csv"
    frame = pd.read_csv(results.file(world.done, "fit/estimates.csv"), engine="pyarrow")
    expected = frame[frame.term == "age"].sort_values("estimate", ascending=False).estimate.tolist()
    pages = [api("GET", f"{path}?search=AGE&sort=-estimate&page_size=3&page={n}") for n in (1, 2, 3)]
    assert [row[pages[0]["columns"].index("estimate")] for page in pages for row in page["rows"]] == expected
    assert pages[0]["count"] == len(expected) == 4
    api("GET", path + "?sort=nothing", status=400)


def test_awkward_headers_and_cells_stay_text(world):
    columns = {"=cmd()": ["=1+1", "<b>bold</b>", "two\nlines"], "<i>p</i>": [float("inf"), float("nan"), 0.5]}
    write_table(results.folder(world.done) / "fit" / "odd.csv", Table("odd", "Odd", columns))
    browser, root = world.browser("viewer"), f"/runs/{world.done.pk}/"
    page = browser.get(root + "tables/fit/odd.csv").text
    assert "&lt;b&gt;bold" in page and "<i>" not in page
    assert browser.get(root + "files/fit/odd.csv").getvalue().startswith(b"'=cmd(),<i>p</i>\r\n'=1+1")
    rows = browser.get(f"/api/v1{root}tables/fit/odd.csv", {"sort": "<i>p</i>"}).json()["rows"]
    assert rows == [["two\nlines", 0.5], ["'=1+1", "inf"], ["<b>bold</b>", None]]


def test_the_archive_holds_every_file(world):
    content = world.browser("viewer").get(f"/runs/{world.done.pk}/results.zip").getvalue()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            name: path.read_bytes() for name, path in results.files(world.done).items()
        }
        assert "voxels/maps/age_t.nii.gz" in archive.namelist()


@pytest.mark.parametrize("name", ["../../../secret.key", "fit", "/etc/passwd", "fit/%00"])
def test_only_a_run_s_own_files_can_be_named(world, name):
    assert world.browser("admin").get(f"/runs/{world.done.pk}/files/{name}").status_code == 404


def test_the_report_is_shown_in_a_sandbox(world):
    response = world.browser("viewer").get(f"/runs/{world.done.pk}/files/report.html")
    assert response["Content-Security-Policy"].startswith("sandbox") and response["Content-Disposition"].startswith(
        "inline"
    )
