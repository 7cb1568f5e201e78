import json

import numpy as np
import pytest

from computations.layout import Layout
from tests.workers.site.folders import matrix, numbers, refused, supplied, write
from workers.site.readers import tables

NAN = np.nan


def column(folder, cells, header="x", name="people.csv"):
    return write(folder, {name: "\n".join([f"id\t{header}", *(f"s{i}\t{cell}" for i, cell in enumerate(cells))])})


def codes(folder, levels, mapping=None, **entry):
    return supplied(folder, {"type": "category", "levels": levels}, mapping, **entry).codes.tolist()


def test_levels_match_in_any_case_and_as_numbers(tmp_path):
    assert codes(
        column(tmp_path, ["MALE ", "Female", "n/a", "1.0", "-"]), ["male", "female"], {"levels": {"1": "male"}}
    ) == [0, 1, -1, 0, -1]


@pytest.mark.parametrize(
    ("levels", "mapping"),
    [([False, True], {}), (["no", "yes"], {}), (["a", "b"], {"levels": {"false": "a", "true": "b"}})],
)
def test_the_usual_spellings_of_true_and_false_meet(tmp_path, levels, mapping):
    assert codes(column(tmp_path, ["TRUE", "no", "Y", "0", "WAHR", "F"]), levels, mapping) == [1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("levels", "cell"), [(["M", "F"], "0"), (["1", "2"], "yes"), (["0", "1", "2"], "true"), (["a", "b"], "none")]
)
def test_other_levels_are_not_taken_for_true_and_false(tmp_path, levels, cell):
    with refused(f'level "{cell}" in row 2'):
        codes(column(tmp_path, [cell]), levels)


def test_a_sidecar_gives_levels_and_units(tmp_path):
    sidecar = {"x": {"Levels": {"M": "Male", "F": {"Description": "Female"}}}, "age": {"Units": "month"}}
    write(
        tmp_path,
        {
            "participants.tsv": "participant_id\tx\tage\nsub-1\tF\t18\nsub-2\tM\t30\n",
            "participants.json": json.dumps(sidecar),
        },
    )
    entry, years = {"subjects": {"table": "participants.tsv"}}, {"type": "number", "unit": "years"}
    assert codes(tmp_path, ["male", "female"], **entry) == [1, 0]
    np.testing.assert_allclose(numbers(tmp_path, years, name="age", **entry).ravel(), [1.5, 2.5])
    np.testing.assert_allclose(numbers(tmp_path, years, {"divide_by": 12}, name="age", **entry).ravel(), [1.5, 2.5])


@pytest.mark.parametrize("code", [-9999, -999, -9, 99, 999, 9999])
def test_a_likely_code_is_no_measurement_until_someone_says_which_it_is(tmp_path, code):
    column(tmp_path, [21, 25, code, 30, 34])
    with refused(f'{code} in row 4, column "x" of .*people.csv looks like a code'):
        supplied(tmp_path, "number")
    assert np.isnan(numbers(tmp_path, "number", missing=[code])[2])
    assert np.isnan(numbers(tmp_path, {"type": "number", "valid": [0, 90]})[2])
    assert numbers(tmp_path, "number", {"measured": [code]})[2] == code


@pytest.mark.parametrize("cells", [[850, 999, 920, 700], [-9, 3, -6, 8], [99, 70, 85, 60], [9999, 7000, 8100, 9100]])
def test_such_a_number_among_its_like_is_a_measurement(tmp_path, cells):
    assert numbers(column(tmp_path, cells), "number").ravel().tolist() == cells


def test_a_valid_range_applies_after_conversion(tmp_path):
    found = numbers(column(tmp_path, [12, 240, 2400]), {"type": "number", "valid": [2, 100]}, {"divide_by": 12})
    np.testing.assert_array_equal(found.ravel(), [NAN, 20, NAN])


def test_features_leave_out_ids_and_text_but_not_a_column_with_a_typing_error(tmp_path):
    write(tmp_path, {"people.csv": "n,id,note,a,b\n1,7,fine,1,2\n2,8,poor,3,4\n3,9,fine,5,6x\n"})
    entry = {"subjects": {"table": "people.csv", "key": "id", "person": "n"}}
    with refused('"6x" in row 4, column "b"'):
        supplied(tmp_path, "features", **entry)
    assert supplied(tmp_path, "features", missing=["6x"], **entry).layout(None).names == ("a", "b")


@pytest.mark.parametrize("ids", [["02", "01"], ["SUB-02", "sub-01/"], ["2.0", "1.0"]])
def test_ids_meet_across_spellings_and_never_by_position(tmp_path, ids):
    write(
        tmp_path, {"people.csv": "id\nsub-01\nsub-02\nsub-03\n", "t.csv": f"id,x\n{ids[0]},20\n{ids[1]},10\n04,oops\n"}
    )
    np.testing.assert_array_equal(numbers(tmp_path, "number", {"table": "t.csv"}).ravel(), [10, 20, NAN])


def test_ids_that_could_pair_in_two_ways_are_refused_unless_spelt_alike(tmp_path):
    write(
        tmp_path,
        {"people.csv": "id\n01\n1\n", "t.csv": "id,x\n1,10\n", "u.csv": "id,x\nsub-1,10\n", "v.csv": "id,x\nz,1\n"},
    )
    np.testing.assert_array_equal(numbers(tmp_path, "number", {"table": "t.csv"}).ravel(), [NAN, 10])
    with refused('ambiguous ids: the subjects\' "01", "1" and the "sub-1"'):
        supplied(tmp_path, "number", {"table": "u.csv"})
    with refused('no id in .*v.csv is that of a subject: it has "z"'):
        supplied(tmp_path, "number", {"table": "v.csv"})


@pytest.mark.parametrize("large", [0, 2**20], ids=["as a matrix", "as text"])
def test_rows_of_others_neither_hide_nor_raise_a_code(tmp_path, monkeypatch, large):
    monkeypatch.setattr(tables, "LARGE", large)
    rows = "id,a,b\ns3,4,1\nstranger,20000,-999\ns0,1,2\ns1,2,3\ns2,3,4\n"
    write(column(tmp_path, range(5)), {"t.csv": rows, "coded.csv": rows + "s4,9999,5\n"})
    one = supplied(tmp_path, "features", {"table": "t.csv"})
    np.testing.assert_array_equal(matrix(one), [[1, 2], [2, 3], [3, 4], [4, 1], [NAN, NAN]])
    assert one.present(Layout()).tolist() == [True] * 4 + [False]
    with refused('9999 in row 7, column "a"'):
        supplied(tmp_path, "features", {"table": "coded.csv"})
    assert np.isnan(numbers(tmp_path, "features", {"table": "coded.csv"}, missing=["9999"])[4, 0])


@pytest.mark.parametrize("rows", [30, 3000])
def test_codes_far_to_the_right_keep_their_last_zeros_however_long_the_table(tmp_path, rows):
    levels = ["0.50", "1.1", "1.10"]
    lines = (f"s{row:04},{'1234.5678,' * 20}{levels[row % 3]}" for row in range(rows))
    write(tmp_path, {"people.csv": "\n".join([f"id,{','.join(f'v{j}' for j in range(20))},x", *lines])})
    assert codes(tmp_path, levels) == [0, 1, 2] * (rows // 3)
