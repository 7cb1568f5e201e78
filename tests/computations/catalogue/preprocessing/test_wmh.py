import nibabel as nib
import numpy as np
import pytest

from computations.images import write_volume
from tests.examples.heads import Head, rigid


def lesions(commissure, scan, out, *words):
    status, _, error = commissure("preprocess", "wmh", scan, "--out", out, *words)
    assert status == 0, error
    return nib.load(next(out.glob("sub-*/anat/*_desc-lesions_dseg.nii.gz"))).get_fdata()


def test_a_heavy_load_is_outlined_and_a_light_one_is_small(shared, commissure, tmp_path):
    heavy, light = (
        lesions(commissure, shared / f"raw/flair/{name}_flair.nii.gz", tmp_path / name, "--set", "voxel_size=4") > 0
        for name in ("patient19", "patient07")
    )
    drawn = nib.load(shared / "raw/flair/patient19_lesions.nii.gz").get_fdata() > 0
    assert 2 * (heavy & drawn).sum() / (heavy.sum() + drawn.sum()) > 0.65
    assert light.sum() < heavy.sum() / 5


@pytest.mark.parametrize("with_t1", [False, True])
def test_planted_lesions_are_told_apart_by_their_distance_from_the_ventricles(commissure, tmp_path, with_t1):
    t1, head = Head(2, 5), Head(2, 3.5, pose=rigid((3, 2, -4), (5, 0, 3)))
    near, deep = head.ball((-22, -16, 28), 5), head.ball((24, -4, 48), 6)
    write_volume(tmp_path / "flair.nii.gz", head.noisy(head.clean("FLAIR") + 650 * (near + deep)), head.affine)
    write_volume(tmp_path / "t1.nii.gz", t1.image("T1w"), t1.affine)
    words = ["--set", "voxel_size=6", *(["--t1", tmp_path / "t1.nii.gz"] if with_t1 else [])]
    found = lesions(commissure, tmp_path / "flair.nii.gz", tmp_path / "out", *words)
    assert np.median(found[near > 0.8]) == 1
    assert (found[deep > 0.8] == 2).all()
    assert (found[near + deep == 0] > 0).sum() < 0.05 * (found > 0).sum()


def test_a_t1_image_is_not_taken_for_flair(commissure, tmp_path):
    head = Head(size=8)
    write_volume(tmp_path / "t1.nii.gz", head.image("T1w"), head.affine)
    status, _, error = commissure(
        "preprocess", "wmh", tmp_path / "t1.nii.gz", "--out", tmp_path, "--set", "voxel_size=8"
    )
    assert (status, "is not FLAIR" in error) == (2, True)
