import io

import numpy as np
import pytest

from computations.layout import Layout
from tests.workers.site.folders import refused, supplied, write
from workers.site.readers.series import read_series

UNNAMED = ["column 1 of 2", "column 2 of 2"]


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("s.1D", "#1\t#5\n1.5\t-2\n3\t4.25\n", ["1", "5"]),
        ("s.1D", "# made by a program with options\n  1.5   -2\n  3   4.25\n", UNNAMED),
        ("s.1D", "File\tSub-brick\tMean_1\tMean_2\nf.nii\t0[?]\t1.5\t-2\nf.nii\t1[?]\t3\t4.25\n", ["Mean_1", "Mean_2"]),
        ("s.csv", "1.5,-2\n3,4.25\n", UNNAMED),
        ("s.csv", ",0,1\n0,1.5,-2\n1,3,4.25\n", UNNAMED),
        ("s.csv", "time;PCC;mPFC\n0;1,5;-2\n2;3;4,25\n", ["PCC", "mPFC"]),
        ("s.tsv", "2001\t2002\n1.5\t-2\n3\t4.25\n", ["2001", "2002"]),
        ("s.npy", npy([[1.5, -2], [3, 4.25]]), UNNAMED),
    ],
)
def test_time_series_read_with_or_without_names(tmp_path, name, content, names):
    found, values = read_series(write(tmp_path, {name: content}) / name)
    assert (found, values.tolist()) == (names, [[1.5, -2], [3, 4.25]])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.npy", npy(np.array([[{}]]))),
        ("s.npy", npy(np.ones((9, 9)))[:200]),
        ("s.npy", npy([1.0])),
        ("s.1D", "1 2\n3 4\n5 6\n7 8\n9"),
    ],
)
def test_a_pickle_or_a_cut_series_is_refused(tmp_path, name, content):
    with refused(name):
        read_series(write(tmp_path, {name: content}) / name)


def test_regions_are_aligned_by_name_and_the_sidecar_gives_the_repetition_time(tmp_path):
    files = {"a.tsv": "x\ty\n1\t2\n3\t4\n", "b.tsv": "y\tx\n6\t5\n8\t7\n", "b.json": '{"RepetitionTime": 0.8}'}
    write(
        tmp_path,
        files | {"people.csv": "id\na\nb\nc\nd\n", "c.tsv": "x\tz\n1\t2\n3\t4\n", "d.tsv": "x\ty\n1\t2\n3\tn/a\n"},
    )
    one = supplied(tmp_path, "timeseries", {"files": "{subject}.tsv"})
    series = one.series(1, layout := one.layout(np.arange(2)), None)
    assert (series.values.tolist(), series.repetition_time) == ([[5, 6], [7, 8]], 0.8)
    assert one.series(0, Layout(names=("y",), keys=("y",)), None).values.tolist() == [[2], [4]]
    with refused('c.tsv has no region "y"'):
        one.series(2, layout, None)
    with refused('d.tsv has no number for "y" at time point 2'):
        one.series(3, layout, None)


def test_a_row_that_starts_with_a_spreadsheet_error_is_no_comment(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1.5,2\n#N/A,3\n# a note\n2.5,4\n")
    np.testing.assert_array_equal(read_series(path)[1], [[1.5, 2], [np.nan, 3], [2.5, 4]])
    path.write_text(path.read_text().replace("#N/A", "#DIV/0!"))
    with refused('"#DIV/0!" in row 3, column "a"'):
        read_series(path)
