"""Generated grey-matter maps on the 2 mm MNI grid, at three sites."""

import os

import nibabel as nib
import numpy as np
from scipy.ndimage import gaussian_filter

from workers.simulator.generated import Example

SHAPE, VOXELS = (91, 109, 91), 235_375
AFFINE = np.array([[-2.0, 0, 0, 90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1]])


def write_voxel_study(folder, people, rng, distinct=300):
    """Beyond `distinct` people, the files are further links to the same maps."""
    centred = (np.indices(SHAPE).T / np.array(SHAPE) - 0.5).T
    depth = np.linalg.norm(centred, axis=0) + 1e-6 * rng.random(SHAPE)
    mask = depth <= np.partition(depth.ravel(), VOXELS - 1)[VOXELS - 1]
    mean = 0.5 + 2 * gaussian_filter(rng.normal(size=SHAPE), 3)[mask]
    age, written = rng.uniform(20, 80, people), {}

    def write_maps(site, rows, ids):
        for row, key in zip(rows, ids, strict=True):
            if row % distinct in written:
                os.link(written[row % distinct], site / f"{key}_grey.nii.gz")
                continue
            volume = np.zeros(SHAPE, np.float32)
            volume[mask] = mean - 0.001 * age[row] + 0.05 * rng.standard_normal(VOXELS, np.float32)
            written[row % distinct] = site / f"{key}_grey.nii.gz"
            nib.Nifti1Image(volume, AFFINE).to_filename(written[row % distinct])
        return {"files": "{subject}_grey.nii.gz"}

    number = {"type": "number"}
    step = {"name": "voxels", "computation": "regression", "outcomes": "grey", "mask": "mask.nii.gz"}
    return Example(
        variables={
            "age": number,
            "sex": {"type": "category", "levels": ["male", "female"]},
            "icv": number,
            "score": number,
            "grey": {"type": "image"},
        },
        steps=[step | {"formula": "age + sex + icv + score"}],
        values={
            "age": age,
            "sex": rng.choice(["male", "female"], people),
            "icv": rng.normal(1500, 150, people),
            "score": rng.normal(100, 15, people),
            "grey": write_maps,
        },
        attachments={"mask.nii.gz": nib.Nifti1Image(mask.astype(np.uint8), AFFINE).to_filename},
        policy={"approval": "standing"},
    ).write(folder)
