import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from computations.catalogue.preprocessing.anatomy import model_head
from computations.catalogue.preprocessing.template import load_template
from computations.catalogue.preprocessing.warping import Warp
from computations.cohort import Volume
from computations.images import write_volume
from tests.examples.heads import ATROPHY, DLMUSE_GREY, Head, atrophy_study, rigid
from workers.simulator.simulation import simulate


def test_a_real_head_is_segmented_and_normalised(shared, commissure, tmp_path):
    head = shared / "raw/t1/IXI049-HH-1358-T1_ds.nii.gz"
    assert commissure("preprocess", "vbm", head, "--out", tmp_path, "--set", "voxel_size=3")[0] == 0

    def made(name):
        (path,) = tmp_path.glob(f"sub-*/anat/*_{name}_probseg.nii.gz")
        return nib.load(path).get_fdata()

    grey = made("label-GM")
    labelled = np.isin(nib.load(str(head).replace("_ds.", "_ds_DLMUSE.")).get_fdata(), DLMUSE_GREY)
    assert 2 * ((grey > 0.5) & labelled).sum() / ((grey > 0.5).sum() + labelled.sum()) > 0.8
    assert np.corrcoef(made("label-GM_desc-smoothed").ravel(), load_template(None, 3).grey.data.ravel())[0, 1] > 0.9
    assert made("label-GM_desc-modulated").sum() * 3**3 == pytest.approx(grey.sum() * 2**3, rel=0.01)


def test_a_study_finds_atrophy_where_it_was_planted(tmp_path):
    study = atrophy_study(people=18, size=4, voxel_size=6)
    study.policy["min_cohort"] = 6
    simulate(study.write(tmp_path / "data"), tmp_path / "out")
    t = nib.load(tmp_path / "out/fit/maps/group-patient_t.nii.gz")
    lowest = np.unravel_index(np.nanargmin(t.get_fdata()), t.shape)
    assert np.linalg.norm(nib.affines.apply_affine(t.affine, lowest) - ATROPHY["centre"]) < ATROPHY["radius"]
    assert nib.load(tmp_path / "out/fit/maps/group-patient_p_fdr.nii.gz").get_fdata()[lowest] < 0.05


def test_a_tilted_head_far_from_the_origin_and_stored_sideways_reaches_its_place():
    head = Head(5, 4)
    head.bias = np.exp(head.points[0] / 200 - (head.points[2] / 150) ** 2)
    sideways = head.affine @ np.array([[0, 0, -1, len(head.grey) - 1], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    elsewhere = rigid((300, -150, 80), (25, 8, -10))
    data = np.moveaxis(head.image("T1w")[::-1], 0, 2).astype(np.float32)
    anatomy = model_head(Volume(data, elsewhere @ sideways), "T1w", None, 5)
    brain = head.grey + head.white > 0.5
    found = anatomy.to_standard(nib.affines.apply_affine(elsewhere, head.points[:, brain].T).T)
    assert np.linalg.norm(found - head.standard[:, brain], axis=0).mean() < 2
    field = np.moveaxis(data / anatomy.corrected.data.clip(1e-6), 2, 0)[::-1]
    assert np.log(field[brain] / head.bias[brain]).std() < np.log(head.bias[brain]).std() / 5


def test_a_warp_and_its_inverse_cancel_and_its_jacobian_is_that_of_calculus():
    affine = np.diag([2.0, 2, 2, 1])
    x = 2 * np.indices((40, 12, 12), np.float32)[0]
    warp = Warp(np.array([5 * np.sin(x / 12), 0 * x, 0 * x]), affine)
    points = np.array([np.linspace(12, 66, 50), np.full(50, 10), np.full(50, 10)], np.float32)
    assert np.abs(warp(warp.inverse()(points)) - points).max() < 0.05
    assert np.abs(warp.jacobian().data - (1 + 5 / 12 * np.cos(x / 12)))[1:-1].max() < 0.005


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda head: 0 * head.image("T1w"), "is blank"),
        (lambda head: head.noisy(0 * head.grey + 500, 100), "no brain"),
        (lambda head: ndimage.gaussian_filter(head.noisy(0 * head.grey + 500, 400), 2), "brain"),
        (lambda head: head.image("b0"), "T1"),
        (lambda head: head.image("FLAIR"), "T1"),
        (lambda head: head.image("T1w")[:, :, :12], "brain"),
        (lambda head: head.image("T1w")[:, ::-1], "orientation"),
        (lambda head: head.run(3), "a 3-D image"),
    ],
)
def test_what_is_no_whole_t1_head_is_refused(commissure, tmp_path, change, complaint):
    head = Head(size=8)
    write_volume(tmp_path / "scan.nii.gz", change(head), head.affine)
    status, _, error = commissure(
        "preprocess", "vbm", tmp_path / "scan.nii.gz", "--out", tmp_path, "--set", "voxel_size=8"
    )
    assert (status, complaint in error) == (2, True), error
