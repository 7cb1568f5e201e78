import numpy as np
import pytest

from tests.workers.site.folders import numbers, opened, refused, supplied, write

CLASSES = {"subjects": {"folders": "{label}/{subject}"}}


def test_the_parts_of_folders_become_columns(tmp_path):
    write(tmp_path, dict.fromkeys(["ill/b/0.png", "well/a/0.png", "unknown/c/0.png", "ill/notes.txt", "ill/.x/0"], ""))
    assert opened(tmp_path, **CLASSES).subjects == ["a", "b", "c"]
    label = {"type": "category", "levels": ["well", "ill"]}
    assert supplied(tmp_path, label, name="label", missing=["unknown"], **CLASSES).codes.tolist() == [0, 1, -1]
    scans = supplied(tmp_path, "scan", {"files": "{label}/{subject}"}, missing=["unknown"], **CLASSES)
    assert scans.path(2) == tmp_path / "unknown/c"
    with refused('level "unknown" in "label" of .*unknown/c is not mapped'):
        supplied(tmp_path, label, name="label", **CLASSES)


def test_a_name_in_two_folders_is_a_duplicate_unless_the_folder_is_the_key(tmp_path):
    write(tmp_path, {"ill/a/0.png": "", "well/a/0.png": ""})
    with refused('duplicate id "a" in .*ill/a and .*well/a'):
        opened(tmp_path, **CLASSES)
    assert opened(tmp_path, subjects=CLASSES["subjects"] | {"key": "folder"}).subjects == ["ill/a", "well/a"]


def test_cov19d_numbers_each_class_from_zero(tmp_path):
    write(tmp_path, {"ill/ct_scan_0/0.jpg": "", "well/ct_scan_0/0.jpg": ""})
    scans = supplied(tmp_path, "scan", {"files": "{label}/{subject}"}, **CLASSES)
    assert [scans.path(row).parent.name for row in (0, 1)] == ["ill", "well"]


def test_a_table_without_a_header_loses_nobody(tmp_path):
    assert opened(write(tmp_path, {"people.csv": "sub-01\nsub-02\n"})).subjects == ["sub-01", "sub-02"]
    with refused('seems to have no header, since it starts with the id "sub-01"'):
        opened(write(tmp_path, {"people.csv": "sub-01,30\nsub-02,40\n"}))


@pytest.fixture
def bids(tmp_path):
    files = {
        "participants.tsv": "participant_id\tage\tiq\nsub-01\t50\t100\nsub-02\t60\t110\n",
        "sub-01/sub-01_sessions.tsv": "session_id\tage\nses-a\t50\nses-b\t52\n",
        "sub-02/sub-02_sessions.tsv": "session_id\tage\nses-a\t61\n",
        "visits.tsv": "participant_id\tsession_id\tx\nsub-02\tses-a\t3\nsub-01\tses-b\t2\nsub-01\tses-a\t1\n",
        "genes.tsv": "participant_id\tx\n02\t7\n01\t5\n",
    }
    for value, (person, session) in enumerate([("01", "a"), ("01", "b"), ("02", "a")]):
        files[f"sub-{person}/ses-{session}/anat/sub-{person}_ses-{session}_T1w.nii.gz"] = np.full(
            (1, 1, 2), float(value)
        )
    return write(tmp_path, files)


@pytest.mark.parametrize(
    ("kind", "mapping", "expected"),
    [
        ("number", {"column": "age"}, [50, 52, 61]),
        ("number", {"column": "iq"}, [100, 100, 110]),
        ("number", {"table": "visits.tsv"}, [1, 2, 3]),
        ("number", {"table": "genes.tsv"}, [5, 5, 7]),
        ("image", {"files": "{participant_id}/{session_id}/anat/{subject}_T1w.nii.gz"}, [0, 1, 2]),
    ],
)
def test_bids_sessions_are_visits_of_people(bids, kind, mapping, expected):
    subjects = {"table": "participants.tsv", "sessions": True}
    assert opened(bids, subjects=subjects).persons == ["sub-01", "sub-01", "sub-02"]
    assert numbers(bids, kind, mapping, subjects=subjects)[:, 0].tolist() == expected
