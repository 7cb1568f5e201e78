import numpy as np
import pytest

from computations.layout import Layout
from tests.workers.site.folders import numbers, opened, refused, supplied, write
from workers.site.home import Home
from workers.site.subject_cache import SubjectCache
from workers.site.workspace import cache_of

PEOPLE = "visit,who,x,y\nv1,sub-01,1,2\nv2,sub-01,3,4\nv3,sub-02,bad,6\nv4,sub-03,7,8\n"
ENTRY = {"subjects": {"table": "people.csv", "person": "who"}, "exclusions": "out.csv"}


def listed(folder, rows):
    return write(folder, {"people.csv": PEOPLE, "out.csv": "Person,Columns,Reason\n" + rows})


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        ("", ["v1", "v2", "v3", "v4"]),
        ("01,,withdrew\n", ["v3", "v4"]),
        ("v2,,moved\nsub-02,all,withdrew\n", ["v1", "v4"]),
    ],
)
def test_a_person_or_a_visit_is_left_out_and_counted(tmp_path, rows, left):
    holdings = opened(listed(tmp_path, rows), **ENTRY)
    assert (holdings.subjects, holdings.excluded["on the exclusion list"]) == (left, 4 - len(left))


def test_an_exclusion_of_columns_leaves_the_rest_and_need_not_be_readable(tmp_path):
    found = numbers(listed(tmp_path, "sub-02,X; z*,failed QC\n"), "features", name="all", **ENTRY)
    np.testing.assert_array_equal(found, [[1, 2], [3, 4], [np.nan, 6], [7, 8]])


def test_an_exclusion_of_a_source_leaves_out_its_files(tmp_path):
    images = supplied(listed(tmp_path, "sub-01,source,motion\n"), "image", {"files": "{subject}.nii"}, **ENTRY)
    assert images.present(Layout()).tolist() == [False, False, True, True]


def test_a_list_that_cannot_be_read_stops_everything(tmp_path):
    with refused('row 2, column "Person" of .*out.csv is empty'):
        opened(listed(tmp_path, ",,withdrew\nv1,,moved\n"), **ENTRY)
    with refused("gone.csv does not exist"):
        opened(tmp_path, exclusions="gone.csv")


def test_site_exclude_records_a_withdrawal_and_deletes_the_cached_work(commissure, tmp_path):
    home, holdings = Home.create(tmp_path / "home", "A"), opened(listed(tmp_path, ""), **ENTRY)
    home.add_dataset("d", holdings.dataset)
    cached = [SubjectCache(cache_of(home), holdings).folder(key, [tmp_path / "people.csv"]) for key in ("v2", "v3")]
    assert commissure("site", "exclude", "d", "sub-09", "--home", home.folder)[0] == 2
    assert commissure("site", "exclude", "d", "sub-01", "--home", home.folder)[:2] == (
        0,
        "Excluded v1, v2 from every run.\n",
    )
    assert opened(**home.dataset("d").model_dump()).subjects == ["v3", "v4"]
    assert [folder.exists() for folder in cached] == [False, True]


def test_ids_far_to_the_right_of_a_large_table_keep_their_spelling(tmp_path):
    """As numbers, the tenth member of a family would be its first, and scan 0042 would be scan 42."""
    rows = [f"v{row:04},{'1234.5678,' * 20}{row // 12 + 1}.{row % 12 + 1},{1999 - row:04}" for row in range(1500)]
    header = f"visit,{','.join(f'x{column}' for column in range(20))},who,scan"
    write(tmp_path, {"people.csv": "\n".join([header, *rows]), "out.csv": "person\n7.10\n"})
    holdings = opened(tmp_path, **ENTRY, sources={"scans": {"files": "{scan}.nii", "optional": True}})
    assert (holdings.exclusions.withdrawn, len(set(holdings.persons))) == ({"v0081"}, 1499)
    write(tmp_path, {"0500.nii": np.ones((2, 2, 2))})
    found = holdings.located(holdings.source("scans")).files
    assert [subject for subject, files in zip(holdings.subjects, found, strict=True) if files] == ["v1499"]
