import numpy as np
import pytest

from tests.workers.site.folders import aparc, aseg, matrix, numbers, refused, supplied, write
from workers.site.readers.freesurfer import read_measures
from workers.site.readers.regions import choose, column_key

PEOPLE = {"people.csv": "id\na\nb\n"}


@pytest.mark.parametrize(
    "names",
    [
        ("Left-Thalamus-Proper", "Left-Thalamus", "Lthal", "left.thalamus.proper"),
        ("lhCorticalWhiteMatterVol", "lhCerebralWhiteMatterVol"),
        ("IntraCranialVol", "EstimatedTotalIntraCranialVol", "eTIV", "ICV"),
        ("lh_cuneus_thickness", "L_cuneus_thickavg"),
        ("rh_cuneus_area", "R_cuneus_surfavg"),
        ("lh_MeanThickness_thickness", "LThickness"),
        ("lh_G&S_paracentral_volume", "lh_G_and_S_paracentral_volume"),
        ("3rd-Ventricle", "X3rd.Ventricle"),
    ],
)
def test_a_region_has_one_key_in_every_version_and_tool(names):
    assert len(set(map(column_key, names))) == 1


def test_different_columns_keep_different_keys():
    names = ["Lthal", "Rthal", "roi_1_11", "roi_11_1", "CD4", "CD4-", "CD4+", "lh_cuneus_area", "lh_cuneus_volume"]
    assert len(set(map(column_key, names))) == len(names)


def test_patterns_match_either_spelling():
    held = ["Lhippo", "Right-Hippocampus", "lhCortexVol", "L_cuneus_thickavg"]
    assert choose(held, ["*-Hippocampus", "lh_*"], "") == ["Lhippo", "Right-Hippocampus", "L_cuneus_thickavg"]
    assert choose(held, ["*avg"], "") == ["L_cuneus_thickavg"]


def test_native_files_of_two_versions_form_one_variable(tmp_path):
    write(
        tmp_path,
        PEOPLE | {"a/stats/aseg.stats": aseg(4531.2), "b/stats/aseg.stats": aseg(3900, "Left-Thalamus", 1.4e6)},
    )
    files = {"files": "{subject}/stats/aseg.stats"}
    variable = {"type": "features", "columns": ["*Hippocampus", "Left-Thalamus"]}
    assert numbers(tmp_path, variable, files).tolist() == [[4531.2, 8727.9], [3900, 8727.9]]
    assert numbers(tmp_path, "number", files | {"column": "ICV"}).ravel().tolist() == [1.5e6, 1.4e6]


def test_both_hemispheres_form_one_variable_and_both_must_exist(tmp_path):
    values = {("a", "lh"): 2.1, ("a", "rh"): 2.2, ("b", "lh"): 2.3, ("b", "rh"): 2.4}
    write(tmp_path, PEOPLE | {f"{who}/{side}.aparc.stats": aparc(side, v) for (who, side), v in values.items()})
    arguments = (
        tmp_path,
        {"type": "features", "columns": ["*cuneus_thickness", "CortexVol"]},
        {"files": "{subject}/?h.aparc.stats"},
    )
    one = supplied(*arguments)
    assert one.layout(None).names == ("lh_cuneus_thickness", "rh_cuneus_thickness", "CortexVol")
    assert matrix(one).tolist() == [[2.1, 2.2, 553998.3], [2.3, 2.4, 553998.3]]
    (tmp_path / "b/rh.aparc.stats").unlink()
    with refused("b/rh.aparc.stats does not exist"):
        supplied(*arguments)


def test_two_atlases_that_name_one_region_are_not_mixed(tmp_path):
    write(
        tmp_path,
        {"people.csv": "id\na\n", "a/lh.aparc.stats": aparc("lh", 2.1), "a/lh.aparc.DKT.stats": aparc("lh", 2.6)},
    )
    with refused('"lh_cuneus_thickness" of .* stands twice'):
        supplied(tmp_path, "features", {"files": "{subject}/lh.*.stats"})


def test_exports_of_both_hemispheres_join_and_must_agree_on_shared_columns(tmp_path):
    left, right = (
        "lh.aparc.thickness\tlh_a_thickness\teTIV\nb\t2\t20\na\t1\t10\n",
        "rh.aparc.thickness rh_a_thickness eTIV\na 3 10\nb 4 20\n",
    )
    write(tmp_path, PEOPLE | {"lh.txt": left, "rh.txt": right})
    assert numbers(tmp_path, "features", {"tables": ["lh.txt", "rh.txt"]}).tolist() == [[1, 10, 3], [2, 20, 4]]
    write(tmp_path, {"rh.txt": right.replace("20", "21")})
    with refused(r"row 2, .*lh.txt differs from row 3, .*rh.txt"):
        supplied(tmp_path, "features", {"tables": ["lh.txt", "rh.txt"]})


@pytest.mark.parametrize(
    "content", ["Measure:volume\t001\nCSF\t7.5\nBrain\t9\n", "CSF;7,5\nBrain;9\n", "id,CSF,Brain\nx,7.5,9\n"]
)
def test_lists_of_names_and_values_read(tmp_path, content):
    assert read_measures(write(tmp_path, {"s.txt": content}) / "s.txt") == [("CSF", 7.5), ("Brain", 9)]


@pytest.mark.parametrize("cut", [20, 100, 125, 160, 200, 225, 245])
def test_a_cut_stats_file_is_refused(tmp_path, cut):
    with refused("aseg.stats cannot be read"):
        read_measures(write(tmp_path, {"aseg.stats": aseg(4531.2)[:cut]}) / "aseg.stats")


def test_cat12_regions_and_volumes_read(tmp_path):
    regions = "<names><item>lHip</item><item>rHip</item></names><data><Vgm>[3.1;NaN]</Vgm></data>"
    report = "<subjectmeasures><vol_abs_CGW>[300 650 500 0 0]</vol_abs_CGW><vol_TIV>1450</vol_TIV></subjectmeasures>"
    write(
        tmp_path,
        {"people.csv": "id\na\n", "catROI_a.xml": f"<S><lpba>{regions}</lpba></S>", "cat_a.xml": f"<S>{report}</S>"},
    )
    one = supplied(tmp_path, "features", {"files": ["catROI_{subject}.xml", "cat_{subject}.xml"]})
    assert one.layout(None).names == ("lpba_lHip_Vgm", "TIV", "CSF", "GM", "WM")
    np.testing.assert_array_equal(matrix(one), [[3.1, 1450, 300, 650, 500]])
