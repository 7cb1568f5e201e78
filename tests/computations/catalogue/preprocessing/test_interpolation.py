import numpy as np
import pytest
from scipy import ndimage

from computations.catalogue.preprocessing import interpolation, space
from computations.cohort import Volume


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 4, 2), (3, 1, 1)])
def test_interpolation_is_scipys_within_and_beyond_the_image(shape, order, monkeypatch):
    monkeypatch.setattr(interpolation, "BLOCK", 64)
    rng = np.random.default_rng(0)
    images = [rng.normal(size=shape), np.asfortranarray(rng.integers(0, 9, shape))]
    voxels = np.stack([rng.uniform(-2, 8, (3, 100)), rng.integers(-1, 8, (3, 100))], axis=2)
    within = voxels.clip(0, np.reshape(shape, (3, 1, 1)) - 1)
    expected = [ndimage.map_coordinates(one, within, float, order, "mirror") for one in images]
    splines = [interpolation.spline(one, order) for one in images]
    np.testing.assert_allclose(interpolation.interpolated(splines, voxels, order), expected, atol=1e-5)


def test_thinning_while_blurring_is_blurring_and_then_thinning():
    data = np.asfortranarray(np.random.default_rng(0).random((9, 10, 11)))
    found = space.blurred(Volume(data, np.diag([1.0, 2, 3, 1])), 6, (3, 2, 1))
    expected = ndimage.gaussian_filter(data, 6 / 2.35482 / np.array([1, 2, 3]), mode="nearest", truncate=3)
    np.testing.assert_allclose(found.data, expected[::3, ::2], atol=1e-5)
    assert np.diag(found.affine).tolist() == [3, 4, 3, 1]
