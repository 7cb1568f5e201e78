"""Files that other people's tools wrote, each checked against an independent reader."""

import numpy as np
import pandas as pd
import pytest

from tests.workers.site.folders import matrix, supplied
from workers.site.readers.freesurfer import read_measures
from workers.site.readers.scans import read_scan
from workers.site.readers.tables import read_table


def test_files_as_sites_typed_them_give_the_pooled_fit(shared, commissure, tmp_path):
    assert commissure("simulate", shared / "abide-volumes/as-typed.toml", "--out", tmp_path)[0] == 0
    expected = pd.read_csv(shared / "abide-volumes/expected.csv", index_col=[0, 1])
    found = pd.read_csv(tmp_path / "volumes/estimates.csv", index_col=[0, 1])
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, rtol=1e-8)


def test_coinstacs_layout_gives_the_pooled_fit(shared, commissure, tmp_path):
    folder = shared / "formats/coinstac-simulated"
    assert commissure("simulate", folder / "study.toml", "--out", tmp_path)[0] == 0
    people = pd.concat(pd.read_csv(path).assign(folder=path.parent) for path in folder.glob("*/*.csv"))
    texts = [(where / name).read_text() for where, name in zip(people.folder, people.freesurferfile, strict=True)]
    volumes = [float(text.partition("Left-Hippocampus")[2].split()[0]) for text in texts]
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(people)), people.age, people.isControl]), volumes)[0]
    found = pd.read_csv(tmp_path / "volumes/estimates.csv", index_col=0).loc["Left-Hippocampus", "estimate"]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_bids_and_enigma_tables_equal_pandas(shared):
    paths = [*shared.glob("formats/bids/*/participants.tsv"), *shared.glob("formats/enigma/*.csv")]
    assert len(paths) == 22
    for path in paths:
        table, expected = read_table(path), pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",")
        assert (len(table), len(table.columns)) == expected.shape
        for column, (name, values) in enumerate(expected.items()):
            assert table.columns[column].startswith(name.partition(".")[0]) and table.notes(column)
            if values.dtype.kind in "if":
                np.testing.assert_allclose(table.numbers([column])[:, 0], values, rtol=1e-15)
            else:
                assert table.text(column) == [cell.strip() if cell == cell else None for cell in values]


def test_native_stats_files_equal_their_columns(shared):
    paths = list(shared.glob("formats/freesurfer/*/*/stats/*.stats"))
    assert len(paths) == 10
    for path in paths:
        found, lines = dict(read_measures(path)), path.read_text().splitlines()
        assert {float(line.split(",")[-2]) for line in lines if line.startswith("# Measure")} <= set(found.values())
        for cells in (line.split() for line in lines if not line.startswith("#")):
            if "aparc" in path.name:
                names = (f"{path.name[:2]}_{cells[0]}_{kind}" for kind in ("area", "volume", "thickness"))
                assert [found[name] for name in names] == list(map(float, cells[2:5]))
            else:
                assert found[cells[4]] == float(cells[3])


def test_enigma_tables_answer_to_freesurfers_names(shared):
    names = ["Left-Thalamus-Proper", "rh_insula_thickness", "lh_cuneus_area", "eTIV"]
    tables = ["metr1_SubVol.csv", "metr2_CortThick.csv", "metr3_CortSurf.csv"]
    folder = shared / "formats/enigma"
    one = supplied(folder, {"type": "features", "columns": names}, {"tables": tables}, subjects={"table": "cov.csv"})
    frames = [pd.read_csv(folder / name, index_col=0).sort_index() for name in tables]
    expected = [frames[0].Lthal, frames[1].R_insula_thickavg, frames[2].L_cuneus_surfavg, frames[0].ICV]
    np.testing.assert_allclose(matrix(one).T, expected, rtol=1e-15)


@pytest.mark.parametrize("name", ["P002", "cap002", "normal002"])
def test_compressed_dicom_equals_itk(shared, name):
    itk = pytest.importorskip("SimpleITK")
    images = sorted(
        (itk.ReadImage(path) for path in (shared / "formats/dicom" / name).iterdir()), key=lambda i: i.GetOrigin()[2]
    )
    volume = read_scan(shared / "formats/dicom" / name)
    np.testing.assert_array_equal(volume.data.T, np.concatenate(list(map(itk.GetArrayFromImage, images))))
    np.testing.assert_allclose(
        volume.affine @ [9, 7, 0, 1] * [-1, -1, 1, 1], [*images[0].TransformIndexToPhysicalPoint((9, 7, 0)), 1]
    )


def test_no_break_spaces_in_a_stats_file_change_nothing(shared, tmp_path):
    original = shared / "formats/freesurfer/training/sub-01/stats/aseg.stats"
    (tmp_path / "aseg.stats").write_text(original.read_text().replace(" ", "\N{NO-BREAK SPACE}"), encoding="utf-8")
    assert read_measures(tmp_path / "aseg.stats") == read_measures(original)
