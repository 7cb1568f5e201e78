import nibabel as nib
import numpy as np
import pytest

from tests.workers.site.folders import AFFINE, matrix, refused, supplied, write

FRAMES = np.random.default_rng(0).normal(100, 20, (3, 4, 5, 6))
FILES = {"files": "{subject}.nii.gz"}


def images(folder, contents, variable="image"):
    files = {f"s{i}.nii.gz": content for i, content in enumerate(contents)}
    write(folder, files | {"people.csv": "\n".join(["id", *(name[:-7] for name in files)])})
    return supplied(folder, variable, FILES)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_masked_columns_of_turned_and_scaled_images_equal_nibabels(tmp_path, dtype):
    turned = nib.as_closest_canonical(nib.Nifti1Image(FRAMES, AFFINE, dtype=dtype))
    one = images(tmp_path, [nib.Nifti1Image(FRAMES, AFFINE, dtype=dtype), turned])
    mask, layout = FRAMES[..., 0].ravel(order="F") > 100, one.layout(np.arange(2))
    expected = nib.load(tmp_path / "s0.nii.gz").get_fdata().reshape(60, 6, order="F")[mask].T
    for row in (0, 1):
        np.testing.assert_allclose(one.series(row, layout, mask).values, expected, rtol=1e-15)
    with refused("s0.nii.gz holds 6 volumes, but one is needed"):
        matrix(one)


def test_raw_images_offer_no_grid_and_still_read_one_by_one(tmp_path):
    one = images(tmp_path, ["broken", *(np.ones((2, 2, size)) for size in (2, 3, 4))])
    assert one.layout(np.arange(4)).grid is None
    assert one.volume(2).data.shape == (2, 2, 3)


def test_a_named_grid_needs_no_attachment(tmp_path):
    one = images(tmp_path, [FRAMES[..., 0]], {"type": "image", "grid": "MNI152-2mm"})
    layout = one.layout(np.arange(1))
    assert layout.resampled and one.variable.attachments() == []
    np.testing.assert_array_equal(layout.grid.volume(matrix(one)[0])[42:45, 59:63, 34:39], FRAMES[..., 0])
