import nibabel as nib
import numpy as np
import pytest

from computations.images import grid_of, on_grid, write_map
from computations.layout import Layout
from computations.results import Map
from computations.surfaces import read_surfaces
from tests.workers.site.folders import matrix, refused, supplied, write

LEFT, RIGHT = np.float32([1, 0, 3, 4]), np.float32([5, 6, 0, 8])


def gifti(values, structure=None, encoding="GIFTI_ENCODING_B64GZ"):
    meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    return nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values, encoding=encoding)], meta=meta)


def cifti():
    axis = nib.cifti2.BrainModelAxis
    models = axis.from_mask(RIGHT > 0, "CortexRight") + axis.from_mask(LEFT > 0, "CortexLeft")
    models += axis.from_mask(np.ones((1, 1, 1)), "ThalamusLeft", np.eye(4))
    return nib.Cifti2Image(np.float32([[5, 6, 8, 1, 3, 4, 99]]), (nib.cifti2.ScalarAxis(["t"]), models))


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("{subject}.dscalar.nii", {"a.dscalar.nii": cifti()}),
        (
            "{subject}_hemi-?.shape.gii",
            {"a_hemi-L.shape.gii": gifti(LEFT), "a_hemi-R.shape.gii": gifti(RIGHT, encoding="ASCII")},
        ),
        (
            ["{subject}1.gii", "{subject}2.gii"],
            {"a1.gii": gifti(RIGHT, "CortexRight"), "a2.gii": gifti(LEFT, "CortexLeft", "B64BIN")},
        ),
        (
            "{subject}/?h.mgh",
            {
                f"a/{s}h.mgh": nib.MGHImage(v[:, None, None], np.eye(4))
                for s, v in zip("lr", (LEFT, RIGHT), strict=True)
            },
        ),
        (
            "s12.mesh.thickness.resampled.{subject}.gii",
            {"s12.mesh.thickness.resampled.a.gii": gifti(np.append(LEFT, RIGHT))},
        ),
    ],
)
def test_every_format_gives_the_left_then_the_right_hemisphere(tmp_path, pattern, files):
    one = supplied(write(tmp_path, files | {"people.csv": "id\na\n"}), "image", {"files": pattern})
    assert one.layout(np.array([0])).grid.surfaces == (("left", 4), ("right", 4))
    np.testing.assert_array_equal(matrix(one), [[*LEFT, *RIGHT]])


def test_hemispheres_are_never_confused(tmp_path):
    write(tmp_path, {"lh.gii": gifti(LEFT), "rh.gii": gifti(RIGHT), "x.gii": gifti(RIGHT, "CortexRight")})
    left, right = (read_surfaces({"image": tmp_path / name}) for name in ("lh.gii", "rh.gii"))
    with refused(r"it has 4 vertices \(right\), but the study uses 4 vertices \(left\)"):
        on_grid(right, grid_of(left), "rh.gii", order=1)
    with refused("both as the left and as the right"):
        read_surfaces({"left": tmp_path / "x.gii"})


def test_maps_are_written_in_a_surface_format(tmp_path):
    write(tmp_path, {"a.dscalar.nii": cifti(), "lh.gii": gifti(LEFT)})
    both, left = (Layout(grid=grid_of(read_surfaces({"image": tmp_path / n}))) for n in ("a.dscalar.nii", "lh.gii"))
    assert nib.load(write_map(tmp_path / "t", Map("t", both, np.arange(8.0)))).get_fdata().tolist() == [list(range(8))]
    image = nib.load(write_map(tmp_path / "t", Map("t", left, np.arange(4.0))))
    assert (image.agg_data().tolist(), image.meta["AnatomicalStructurePrimary"]) == ([0, 1, 2, 3], "CortexLeft")


def test_damaged_or_vast_surface_data_is_refused(tmp_path):
    whole = gifti(np.zeros(10**6, np.float32)).to_bytes()
    files = {
        "cut.gii": whole[:500],
        "bomb.gii": whole.replace(b'Dim0="1000000"', b'Dim0="4"'),
        "vast.gii": whole.replace(b'Dim0="1000000"', b'Dim0="4000000000"'),
        "cut.dscalar.nii": cifti().to_bytes()[:-9],
    }
    for name in files:
        with refused(name):
            read_surfaces({"image": write(tmp_path, files) / name})
