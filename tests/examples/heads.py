"""Generated heads: the template's tissues in a skull and scalp, each with its own shape, pose, bias and noise."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from computations.catalogue.preprocessing.template import load_template
from computations.images import write_volume
from workers.simulator.generated import Example

# Grey matter, white matter, fluid and scalp.
BRIGHTNESS = {
    "T1w": (620, 1000, 200, 900),
    "FLAIR": (1000, 850, 150, 600),
    "bold": (1000, 780, 1150, 150),
    "b0": (900, 600, 2000, 200),
}
ATROPHY = {"centre": (-50, -20, -8), "radius": 16, "share": 0.6}
DLMUSE_GREY = [23, 30, 31, 32, 36, 37, 38, 39, 47, 48, *range(55, 61), 71, 72, 73, 75, 76, *range(100, 208)]
DIRECTIONS = np.array(
    [
        [np.sqrt(1 - z * z) * np.cos(2.4 * i), np.sqrt(1 - z * z) * np.sin(2.4 * i), z]
        for i, z in enumerate(np.linspace(0.03, 0.97, 16))
    ]
)


def rigid(shift=(0, 0, 0), degrees=(0, 0, 0), centre=(0, 0, 0)):
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    transform[:3, 3] = np.add(shift, centre) - transform[:3, :3] @ centre
    return transform


@cache
def _anatomy(size):
    """The template is an average, in which tissues mingle. One head has one tissue at a point."""
    template = load_template(None, 3)
    grey, white, cavity = template.grey.data, template.white.data, template.cavity.data
    tissue = np.argmax([grey, white, cavity - grey - white, 1 - cavity], axis=0)
    parts = [*(tissue == which for which in range(3)), np.abs(template.depth.data + 10) < 3.5]
    return template.grey.affine, [ndimage.gaussian_filter(one.astype(np.float32), size / 12) for one in parts]


class Head:
    """`standard` gives, for each voxel, the point of MNI space that it shows."""

    def __init__(self, seed=0, size=6.0, pose=None):
        rng = np.random.default_rng(seed)
        shape = np.ceil(np.array([180, 216, 186]) / size).astype(int)
        self.affine = np.diag([size, size, size, 1.0])
        self.affine[:3, 3] = (0, -18, 8) - size * (shape - 1) / 2
        self.points = np.tensordot(self.affine[:3, :3], np.indices(shape), 1) + self.affine[:3, 3, None, None, None]
        own = rigid(rng.normal(0, 2, 3), rng.normal(0, 3, 3)) @ np.diag([*rng.uniform(1.04, 1.12, 3), 1])
        to_standard = own if pose is None else own @ np.linalg.inv(pose)
        self.standard = np.tensordot(to_standard[:3, :3], self.points, 1) + to_standard[:3, 3, None, None, None]
        self.standard += 1.5 * np.sin(
            np.tensordot(rng.normal(0, 0.03, (3, 3)), self.standard, 1) + rng.normal(size=(3, 1, 1, 1))
        )
        self.bias = np.exp(np.tensordot(rng.normal(0, 0.0012, 3), self.points, 1))
        self.rng = np.random.default_rng([seed, pose is not None])

        affine, parts = _anatomy(size)
        voxels = (self.standard - affine[:3, 3, None, None, None]) / affine[0, 0]
        self.grey, self.white, self.fluid, self.scalp = (ndimage.map_coordinates(one, voxels, order=1) for one in parts)

    def ball(self, centre, radius):
        """A sphere of MNI space, with an edge 4 mm wide."""
        distance = np.linalg.norm(self.standard - np.reshape(centre, (3, 1, 1, 1)), axis=0)
        return np.clip((radius - distance) / 4 + 0.5, 0, 1)

    def atrophy(self, centre, radius, share):
        lost = share * self.ball(centre, radius) * self.grey
        self.grey, self.fluid = self.grey - lost, self.fluid + lost

    def clean(self, contrast):
        return np.tensordot(BRIGHTNESS[contrast], [self.grey, self.white, self.fluid, self.scalp], 1) * self.bias

    def noisy(self, signal, noise=12):
        return np.abs(signal + self.rng.normal(0, noise, signal.shape)).astype(np.int16)

    def image(self, contrast):
        return self.noisy(self.clean(contrast))

    def run(self, volumes):
        return self.noisy(np.repeat(self.clean("bold")[..., None], volumes, 3), 6)

    def diffusion(self, directions):
        """The signal at b = 1000 along each direction. White matter runs from left to right, with an FA of 0.8."""
        along = np.asarray(directions)[:, 0] ** 2
        decay = np.exp(-np.array([0.8 + 0 * along, 0.3 + 1.4 * along, 3 + 0 * along, 1.5 + 0 * along]))
        parts = np.stack([self.grey, self.white, self.fluid, self.scalp], 3) * BRIGHTNESS["b0"]
        return parts @ decay * self.bias[..., None]


def write_series(path, head, signals, directions):
    """One unweighted volume and the weighted ones. FSL flips the first axis of an image stored as these are."""
    write_volume(path, head.noisy(np.concatenate([head.clean("b0")[..., None], signals], 3), 5), head.affine)
    stem = str(path).removesuffix(".nii.gz")
    np.savetxt(f"{stem}.bval", [[0] + [1000] * len(directions)], "%d")
    np.savetxt(f"{stem}.bvec", np.vstack([np.zeros(3), directions * (-1, 1, 1)]).T, "%.6f")


def sparse_study(step, write, heads=2, people=64):
    """A study whose first few people have a scan from `write(path, seed)`. The others' files are damaged.

    The common checks run it many times and concern only what the sites exchange, so few scans are worth their time.
    """

    def scans(folder, rows, ids):
        for row, key in zip(rows, ids, strict=True):
            path = folder / f"{key}.nii.gz"
            write(path, row) if row < heads else path.write_bytes(b"damaged")
        return {"files": "{subject}.nii.gz"}

    return Example(
        variables={"age": {"type": "number"}, "scans": {"type": "image"}},
        steps=[{"name": "prepare", "images": "scans", "output": "prepared", "voxel_size": 12} | step],
        values={"age": np.linspace(20, 80, people), "scans": scans},
    )


def atrophy_study(people, size, voxel_size):
    """Half of the people have lost grey matter in one place. VBM feeds a regression on the group."""
    patient = np.arange(people) % 2 == 1
    heads = [Head(seed, size) for seed in range(people)]
    for head in np.array(heads)[patient]:
        head.atrophy(**ATROPHY)
    return Example(
        variables={"group": {"type": "category", "levels": ["control", "patient"]}, "t1": {"type": "image"}},
        steps=[
            {"name": "vbm", "computation": "vbm", "images": "t1", "output": "vbm", "voxel_size": voxel_size},
            {
                "name": "fit",
                "computation": "regression",
                "outcomes": "vbm.grey_matter",
                "mask_threshold": 0.2,
                "formula": "group + vbm.intracranial_volume",
            },
        ],
        values={"group": np.where(patient, "patient", "control"), "t1": [head.image("T1w") for head in heads]},
        affine=heads[0].affine,
    )
