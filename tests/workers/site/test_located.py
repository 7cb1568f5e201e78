import numpy as np
import pytest

from computations.layout import Layout
from tests.workers.site.folders import refused, supplied, write


def found(folder, ids, names, pattern, **source):
    write(folder, {"people.csv": "\n".join(["id", *ids]), **dict.fromkeys(names, "")})
    one = supplied(folder, "image", {"files": pattern, **source})
    present = one.present(Layout())
    return [one.path(row).relative_to(folder).as_posix() if present[row] else None for row in range(len(ids))]


def test_a_star_does_not_run_into_a_longer_id(tmp_path):
    names = ["mwp1sub-10_T1w.nii", "mwp1sub-2_T1w.nii"]
    assert found(tmp_path, ["sub-1", "sub-10", "sub-2"], names, "*{subject}*.nii", optional=True) == [None, *names]


@pytest.mark.parametrize(
    ("key", "pattern"), [("01", "{subject}/{subject}.nii"), ("sub-1", "sub-{subject}/sub-{subject}.nii")]
)
def test_a_file_is_found_under_another_spelling_of_the_id(tmp_path, key, pattern):
    assert found(tmp_path, [key], ["sub-01/sub-01.nii"], pattern) == ["sub-01/sub-01.nii"]


def test_one_subjects_file_is_never_given_to_another(tmp_path):
    assert found(tmp_path, ["01", "1"], ["01.nii"], "{subject}.nii", optional=True) == ["01.nii", None]


def test_an_id_is_no_pattern(tmp_path):
    assert found(tmp_path, ["*", "[a]"], ["a_x.nii", "[a]_x.nii"], "{subject}_*.nii", optional=True) == [
        None,
        "[a]_x.nii",
    ]


def test_a_pattern_that_finds_two_files_is_refused(tmp_path):
    with refused("finds both .*a_run-1.nii and .*a_run-2.nii"):
        found(tmp_path, ["a"], ["a_run-1.nii", "a_run-2.nii"], "{subject}_run-?.nii")


@pytest.mark.parametrize(
    ("key", "pattern"),
    [
        ("a", "../{subject}.nii"),
        ("a", "*/../../{subject}.nii"),
        ("a", "..\\{subject}.nii"),
        ("a", "C:/{subject}.nii"),
        ("a", "/{subject}.nii"),
        ("../a", "{subject}.nii"),
        ("/a", "{subject}.nii"),
        ("..", "{subject}/*.nii"),
        ("..", "{subject}/a.nii"),
    ],
)
def test_no_pattern_or_id_reaches_outside_the_folder(tmp_path, key, pattern):
    with refused("lies outside the dataset's folder"):
        found(write(tmp_path, {"a.nii": ""}) / "site", [key], [], pattern)


def test_no_table_lies_outside_the_folder(tmp_path):
    write(tmp_path, {"t.csv": "id,x\na,1\n", "site/people.csv": "id\na\n"})
    for table in ("../t.csv", str(tmp_path / "t.csv")):
        with refused("lies outside the dataset's folder"):
            supplied(tmp_path / "site", "number", {"table": table})


def test_files_have_roles_and_inherit_their_companions(tmp_path):
    image = "sub-a/func/sub-a_task-x_bold.nii"
    files = {
        "people.csv": "id\nsub-a\n",
        "dataset_description.json": "{}",
        "task-x_events.tsv": "",
        "task-y_events.tsv": "",
    }
    sidecars = {"task-x_bold.json": '{"RepetitionTime": 2}', "task-y_bold.json": '{"RepetitionTime": 3}'}
    write(tmp_path, files | sidecars | {image: np.ones((2, 2, 2, 3))})
    patterns = {"t1": "{subject}/T1w.nii", "image": "{subject}/func/*_bold.nii"}
    one = supplied(tmp_path, "image", {"files": patterns, "optional": True})
    assert one.files(0) == {"image": tmp_path / image, "events": tmp_path / "task-x_events.tsv"}
    assert one.volume(0).repetition_time == 2
    with refused("T1w.nii does not exist"):
        supplied(tmp_path, "image", {"files": patterns}).files(0)
