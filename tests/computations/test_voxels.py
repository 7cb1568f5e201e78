import gzip

import nibabel as nib
import numpy as np
import pytest

from computations.images import on_grid, write_volume
from computations.layout import Grid
from computations.voxels import read_volume
from tests.workers.site.folders import AFFINE, refused

DATA = np.random.default_rng(0).normal(100, 30, (5, 6, 7)).astype(np.float32)
GRID = Grid.of(DATA.shape, AFFINE)


def read(image, path):
    image.to_filename(path)
    return read_volume(path, path.name)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8])
def test_nifti_reads_as_nibabel_reads_it(tmp_path, kind, order, dtype):
    path = tmp_path / ("a.img" if kind is nib.Nifti1Pair else "a.nii.gz" if order == "<" else "a.nii")
    volume = read(kind(DATA, AFFINE, kind.header_class(endianness=order), dtype=dtype), path)
    np.testing.assert_allclose(volume.data, nib.load(path).get_fdata(), rtol=1e-15)
    assert volume.data.dtype.isnative and np.array_equal(volume.affine, AFFINE)


@pytest.mark.parametrize("name", ["a.mgh", "a.mgz"])
def test_mgh_reads(tmp_path, name):
    np.testing.assert_array_equal(on_grid(read(nib.MGHImage(DATA, AFFINE), tmp_path / name), GRID, ""), DATA)


def test_a_written_volume_keeps_values_and_repetition_time(tmp_path):
    write_volume(path := tmp_path / "a.nii.gz", frames := np.stack([DATA, -DATA], axis=3), AFFINE, 0.72)
    np.testing.assert_array_equal(nib.load(path).get_fdata(), frames)
    assert read_volume(path, "").repetition_time == 0.72


@pytest.mark.parametrize("turn", [[[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]]])
def test_an_image_stored_another_way_round_is_turned_back(tmp_path, turn):
    volume = read(nib.Nifti1Image(DATA, AFFINE).as_reoriented(np.array(turn)), tmp_path / "a.nii")
    np.testing.assert_array_equal(on_grid(volume, GRID, ""), DATA)


def test_an_image_whose_sides_are_in_doubt_is_never_combined(tmp_path):
    mirrored = nib.Nifti1Image(DATA, AFFINE)
    mirrored.set_qform(AFFINE @ np.diag([-1, 1, 1, 1]), 1, update_affine=False)
    for image, reason in ((mirrored, "mirror images"), (nib.Nifti1Image(DATA, None), "neither an sform nor a qform")):
        with refused(f"left and right cannot be told in a.nii: .*{reason}"):
            on_grid(read(image, tmp_path / "a.nii"), GRID, "a.nii")


def test_resampling_is_exact_for_a_linear_field_and_needs_the_same_space(tmp_path):
    def field(shape, affine):
        return nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, 3)) @ [1.0, -2, 0.5]

    fine = nib.affines.from_matvec(1.5 * np.eye(3), [-6, -9, -6])
    volume = read(nib.Nifti1Image(field((10, 10, 12), fine), fine), tmp_path / "a.nii")
    np.testing.assert_allclose(on_grid(volume, GRID, "", order=1), field(GRID.shape, AFFINE), atol=1e-12)
    with refused("too little to be in the same space"):
        on_grid(volume, Grid.of(GRID.shape, nib.affines.from_matvec(np.eye(3), [90, 0, 0])), "", order=1)


def claiming(shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(1000)


WHOLE = nib.Nifti1Image(DATA, AFFINE).to_bytes()
PACKED = gzip.compress(WHOLE, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.nii", b"", "no whole NIfTI header"),
        ("a.nii", WHOLE[:-4], "cut short"),
        ("a.nii.gz", PACKED[:600], "cannot be read"),
        ("a.nii.gz", PACKED[:600] + b"\0\0\0\0" + PACKED[604:], "CRC"),
        ("a.nii.gz", WHOLE, "cannot be read"),
        ("a.nii.gz", gzip.compress(claiming((30000, 30000, 30000))), "voxels, and the limit is"),
        ("a.nii.gz", gzip.compress(claiming((100, 100, 100, 30000))), "bytes, and the limit is"),
        ("a.nii.gz", gzip.compress(claiming((500, 500, 500))), "cut short"),
        ("a.mgz", gzip.compress(b"\0\0\0\1" + b"\x7f" * 300), "cannot be read"),
    ],
    ids=range(9),
)
def test_a_damaged_or_vast_image_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with refused(f"{name}.*{message}|{name} {message}"):
        read_volume(tmp_path / name, name)
