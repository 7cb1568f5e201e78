"""Head motion within a run of volumes."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.alignment import Movable
from computations.cohort import Volume
from computations.errors import BadInput

PARAMETERS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
HEAD_RADIUS = 50
BLUR, POINTS = 5.0, 20_000


def frames(run: Volume) -> list[Volume]:
    return [Volume(frame, run.affine) for frame in np.moveaxis(run.data, -1, 0)]


def foreground(volume: Volume) -> Mask:
    """The head and the voxels around it, where an image has edges to align."""
    return np.asarray(ndimage.binary_dilation(space.solid(volume.data > volume.data.mean())))


def realign(volumes: Sequence[Volume]) -> list[Array]:
    """Rigid transforms from the first volume's space to each one's."""
    reference = space.blurred(volumes[0], BLUR)
    where = space.at_most(POINTS, foreground(reference))
    # Blurring makes the outermost slices unlike the same tissue further in.
    margin = 2 if min(where.shape) >= 16 else 1
    where &= ndimage.binary_erosion(np.ones_like(where), iterations=margin)
    points = space.voxel_points(reference, where)
    transforms: list[Array] = [np.eye(4)]
    for number, volume in enumerate(volumes[1:], 2):
        found = Movable(space.blurred(volume, BLUR), 3).align(
            points, reference.data[where], transforms[-1], margin=margin
        )
        if found.correlation < 0.3:
            raise BadInput(f"volume {number} of those used is blank, or unlike the first", code="no-brain")
        transforms.append(found.transform)
    return transforms


def parameters(transforms: Sequence[Array], grid: Volume) -> Array:
    """Volumes × 6: how far the grid's centre moved in RAS millimetres, and rotations about x, y, z in radians."""
    centre, stack = np.append(space.centre(grid), 1), np.array(transforms)
    return np.hstack([(stack @ centre - centre)[:, :3], Rotation.from_matrix(stack[:, :3, :3]).as_euler("xyz")])


def framewise_displacement(motion: Array) -> Array:
    """In millimetres, and zero for the first volume (Power et al., 2012)."""
    return np.asarray(np.abs(np.diff(motion, axis=0, prepend=motion[:1])) @ np.repeat([1, HEAD_RADIUS], 3))
