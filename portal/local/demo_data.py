"""Generated people for the demo: regional volumes and brain-shaped grey-matter maps with planted effects."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from computations.arrays import Array
from workers.simulator.generated import Example

PEOPLE = 150
SHAPE = (40, 48, 38)
AFFINE = np.array([[4.0, 0, 0, -78], [0, 4, 0, -112], [0, 0, 4, -66], [0, 0, 0, 1]])
# Typical volume in mm³, the change for each year of age, and the difference in patients.
REGIONS = {
    "Lateral-Ventricle": (9000, 90, 1500),
    "Thalamus": (7600, -16, 0),
    "Caudate": (3700, -6, 0),
    "Putamen": (5300, -14, 0),
    "Hippocampus": (4100, -8, -320),
    "Amygdala": (1650, -2, -110),
}


def _ellipsoid(centre: tuple[float, float, float], radii: tuple[float, float, float], mirrored: bool = True) -> Array:
    """Each voxel's distance from the centre in radii, with a twin in the other hemisphere."""
    x, y, z = np.tensordot(AFFINE[:3, :3], np.indices(SHAPE), 1) + AFFINE[:3, 3, None, None, None]
    offsets = ((np.abs(x) if mirrored else x) - centre[0], y - centre[1], z - centre[2])
    return np.asarray(np.sqrt(sum((offset / radius) ** 2 for offset, radius in zip(offsets, radii, strict=True))))


def _anatomy(rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """A mean grey-matter map, and where age and illness thin it."""
    folds = gaussian_filter(rng.normal(size=SHAPE), 1.2)
    depth = np.minimum(_ellipsoid((27, -17, 18), (41, 84, 56)), _ellipsoid((43, -12, -16), (23, 48, 24)))
    cortex = (depth < 1) * np.where(depth + 0.9 * (folds + folds[::-1]) > 0.72, 0.75, 0.18)
    cerebellum = 0.7 * (_ellipsoid((22, -64, -40), (30, 27, 20)) < 1)
    nuclei = 0.7 * (_ellipsoid((16, -8, 4), (12, 22, 11)) < 1)
    hippocampus = _ellipsoid((27, -22, -15), (12, 22, 11))
    grey = np.maximum.reduce([cortex, cerebellum, nuclei, 0.75 * (hippocampus < 1)])
    grey *= _ellipsoid((9, -10, 21), (6, 27, 6)) > 1
    frontal = np.exp(-(_ellipsoid((28, 42, 22), (34, 30, 36)) ** 2))
    return gaussian_filter(grey, 0.7), frontal, np.exp(-(hippocampus**2))


def example() -> Example:
    rng = np.random.default_rng(2027)
    age, female, patient = rng.uniform(20, 75, PEOPLE).round(1), rng.random(PEOPLE) < 0.5, rng.random(PEOPLE) < 0.45
    volumes = {
        f"{side}-{region}": (
            size * (1 - 0.05 * female + rng.normal(0, 0.08, PEOPLE)) + yearly * (age - 45) + illness * patient
        )
        for region, (size, yearly, illness) in REGIONS.items()
        for side in ("Left", "Right")
    }
    grey, frontal, hippocampus = _anatomy(rng)
    noise = gaussian_filter(rng.standard_normal((PEOPLE, *SHAPE), np.float32), 1.0, axes=(1, 2, 3))
    maps = [
        (grey * (1 - 0.004 * (years - 45) * frontal - 0.16 * ill * hippocampus + 0.6 * own)).astype(np.float32)
        for years, ill, own in zip(age, patient, noise, strict=True)
    ]
    model: dict[str, Any] = {"computation": "regression", "formula": "age + sex + diagnosis + site"}
    return Example(
        name="Grey matter in ageing and illness (generated data)",
        description=(
            "All of the data is generated. Planted effects: with age, frontal grey matter and the deep nuclei "
            "shrink and the ventricles grow; patients have a smaller hippocampus and amygdala, and larger "
            "ventricles; regional volumes are 5% smaller in women."
        ),
        variables={
            "age": {"type": "number", "unit": "years"},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "diagnosis": {"type": "category", "levels": ["control", "patient"]},
            "volumes": {"type": "features", "unit": "mm3", "columns": list(volumes)},
            "grey_matter": {"type": "image"},
        },
        steps=[
            {"name": "volumes", "outcomes": "volumes", **model},
            {"name": "voxels", "outcomes": "grey_matter", "mask_threshold": 0.1, **model},
        ],
        values={
            "age": age,
            "sex": np.where(female, "female", "male"),
            "diagnosis": np.where(patient, "patient", "control"),
            "volumes": np.column_stack(list(volumes.values())).round(1),
            "grey_matter": maps,
        },
        affine=AFFINE,
    )
