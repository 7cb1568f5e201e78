import numpy as np
import pytest

from computations.catalogue.learning.ct.slices import every_slice, lung_slices
from computations.cohort import Volume
from computations.errors import BadInput
from tests.examples.ct_classifier import as_pictures, phantom


def volume(pictures, unit="HU"):
    return Volume(pictures.T, np.eye(4), unit=unit)


def test_the_window_runs_from_minus_1150_to_350():
    levels = np.array([-2000, -1150, -850, 50, 350, 3000])
    pictures = every_slice(volume(np.broadcast_to(levels[:, None, None], (6, 32, 40)))).pictures
    assert pictures.shape == (6, 224, 224) and pictures[:, 100, 100].tolist() == [0, 0, 51, 204, 255, 255]


def test_a_scan_of_over_700_slices_is_thinned_evenly():
    slices = every_slice(volume(np.zeros((701, 8, 8))))
    assert len(set(slices.positions)) == 700 and slices.positions[-1] == 700 and "Of 701 slices" in slices.notes[0]


def test_slices_are_sampled_where_the_lungs_are_and_cropped_to_them():
    chest = phantom(np.random.default_rng(0), True, slices=40, side=96)[0]
    belly = np.repeat(np.where(np.hypot(*np.mgrid[-48:48, -48:48]) < 36, 40, -1000)[None], 30, axis=0)
    scan = np.pad(np.concatenate([belly, chest, belly]), ((0, 0), (24, 24), (24, 24)), constant_values=-1000)
    scan[:, 130:132, 10:134] = scan[:, 134:136, 10:134] = scan[:, 130:136, [10, 11, 132, 133]] = 200  # A hollow table.
    slices = lung_slices(volume(scan), 12)
    assert len(slices.positions) == 12 and slices.positions.min() >= 30 and slices.positions.max() < 70
    assert np.diff(slices.positions)[5] < np.diff(slices.positions)[0]

    def lung_share(picture):
        return np.mean((picture > 40) & (picture < 110))

    assert lung_share(slices.pictures[6]) > 2 * lung_share(as_pictures(scan[slices.positions[6]]))
    as_png = lung_slices(volume(as_pictures(scan), ""), 12)
    np.testing.assert_allclose(as_png.pictures, slices.pictures, atol=1)


def test_a_scan_without_lungs_is_used_whole_with_a_note():
    slices = lung_slices(volume(np.full((50, 32, 32), 40)), 5)
    assert slices.positions.tolist() == [4, 14, 24, 34, 44] and "No lungs" in slices.notes[0]


def test_a_sliver_is_no_scan():
    with pytest.raises(BadInput, match="no stack of slices"):
        lung_slices(volume(np.zeros((5, 1, 300))), 5)
