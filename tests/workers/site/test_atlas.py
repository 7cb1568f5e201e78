import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from computations.layout import Layout
from tests.workers.site.folders import AFFINE, matrix, refused, supplied, write

RNG = np.random.default_rng(0)
LABELS = RNG.choice([0, 3, 7, 12], (4, 5, 6)).astype(np.int16)
FRAMES = RNG.normal(size=(4, 5, 6, 3))
MEANS = np.array([ndimage.mean(frame, LABELS, [3, 7, 12]) for frame in np.moveaxis(FRAMES, 3, 0)])
FILES = {"files": "{subject}.nii"}


@pytest.fixture
def folder(tmp_path):
    # The atlas is twice as fine as the images, and one image is stored the other way round.
    fine = nib.Nifti1Image(
        np.kron(LABELS, np.ones((2, 2, 2), np.int16)), AFFINE @ nib.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    )
    flipped = nib.as_closest_canonical(nib.Nifti1Image(FRAMES[..., 1], AFFINE))
    names = "index\tname\n3\tamygdala\n12\tinsula\n"
    return write(
        tmp_path,
        {"people.csv": "id\na\nb\n", "atlas.nii": fine, "names.tsv": names, "a.nii": FRAMES[..., 0], "b.nii": flipped},
    )


def test_an_atlas_turns_images_into_named_regional_means(folder):
    one = supplied(folder, {"type": "features", "atlas": "atlas.nii", "atlas_labels": "names.tsv"}, FILES)
    assert one.layout(None).names == ("amygdala", "region 7", "insula")
    np.testing.assert_allclose(matrix(one), MEANS[:2])


def test_an_atlas_turns_4d_images_into_time_series(folder):
    variable = {"type": "timeseries", "atlas": "atlas.nii", "columns": ["region 12", "region 3"]}
    one = supplied(write(folder, {"a.nii": FRAMES}), variable, FILES | {"repetition_time": 2})
    series = one.series(0, one.layout(None), None)
    np.testing.assert_allclose(series.values, MEANS[:, [2, 0]])
    assert series.repetition_time == 2


def test_a_valid_range_applies_to_regional_means(folder):
    write(folder, {"b.nii": FRAMES[..., 1] + 50})
    one = supplied(folder, {"type": "features", "atlas": "atlas.nii", "valid": [-9, 9]}, FILES)
    assert one.present(Layout()).tolist() == [True, False]


def test_masked_voxels_are_left_out_but_a_whole_region_must_not_be(folder):
    masked = np.where(FRAMES[..., 0] > 0, FRAMES[..., 0], np.nan)
    variable = {"type": "features", "atlas": "atlas.nii"}
    assert matrix(supplied(write(folder, {"a.nii": masked}), variable, FILES))[0, 0] == pytest.approx(
        np.nanmean(masked[LABELS == 3])
    )
    with refused('a.nii has no number in the region "region 7"'):
        matrix(supplied(write(folder, {"a.nii": np.where(LABELS == 7, np.nan, 1)}), variable, FILES))


def test_an_image_of_measurements_is_no_atlas(folder):
    with refused("an atlas is a 3-D image of up to"):
        supplied(folder, {"type": "features", "atlas": "a.nii"}, FILES)
