"""The family-wise error of voxel inference on generated null data."""

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from benchmarks.harness import SHARED, NotRun, note
from computations.images import read_volume
from workers.simulator.generated import Example
from workers.simulator.simulation import simulate


def main(folder):
    for fwhm in (2, 3.5, 6):
        null_fields(folder / f"null-{fwhm}", f"generated noise of {fwhm} voxels FWHM", smooth_noise(fwhm))
    null_fields(folder / "grey", "real grey-matter maps", *grey_matter())
    null_fields(folder / "lenient", "the same, cluster_p = 0.001", *grey_matter(), steps=10, cluster_p=0.001)


def smooth_noise(fwhm, people=75):
    rng, shape, margin = np.random.default_rng(int(10 * fwhm)), np.array([36, 42, 34]), 10
    noise = rng.normal(size=(people, *shape + 2 * margin))
    sigma, inner = fwhm / np.sqrt(8 * np.log(2)), (slice(None), *[slice(margin, -margin)] * 3)
    inside = (((np.indices(shape).T - (shape - 1) / 2) / (shape / 2)) ** 2).sum(axis=-1).T < 1
    return (inside * (5 + ndimage.gaussian_filter(noise, (0, sigma, sigma, sigma))[inner])).astype(np.float32)


def grey_matter():
    if not (data := SHARED / "grey-matter").exists():
        raise NotRun("the public test data is absent")
    people = pd.concat(pd.read_csv(data / s / "covariates.csv", skipinitialspace=True).assign(site=s) for s in "ABC")
    paths = [data / site / name for site, name in zip(people.site, people.niftifile, strict=True)]
    images = np.stack([read_volume(path, path.name).data for path in paths]).astype(np.float32)
    known = {"age": people.age, "female": people.sex == "F", "control": people.isControl}
    known |= {site: people.site == site for site in "BC"}
    mask = images.mean(axis=0) > 0.2
    cropped = (images * mask)[:, *ndimage.find_objects(mask * 1)[0]]
    return cropped, {name: np.array(values, float) for name, values in known.items()}


def null_fields(folder, label, images, known=(), steps=20, terms=20, **settings):
    """Images regressed on covariates that are noise, beside those `known`. Each such covariate is one family."""
    rng, people, known = np.random.default_rng(1), len(images), dict(known)
    names = np.array([f"x{j}" for j in range(steps * terms)]).reshape(steps, terms)
    step = {"computation": "regression", "outcomes": "maps", "random_field": True, "extra_maps": ["p_holm"]} | settings
    example = Example(
        {str(name): {"type": "number"} for name in (*names.flat, *known)} | {"maps": {"type": "image"}},
        [step | {"name": f"fit{j}", "formula": " + ".join([*own, *known])} for j, own in enumerate(names)],
        {name: rng.normal(size=people) for name in names.flat} | known | {"maps": images},
    )
    simulate(example.write(folder), folder / "out")

    def rate(quantity):
        files = [folder / f"out/fit{j}/maps/{name}_{quantity}.nii.gz" for j, own in enumerate(names) for name in own]
        errors = sum(read_volume(file, file.name).data.min() < 0.05 for file in files)
        low, high = stats.binomtest(int(errors), len(files)).proportion_ci()
        return f"{errors / len(files):.1%} ({low:.1%} to {high:.1%})"

    found = pd.read_csv(folder / "out/fit0/smoothness.csv").iloc[0, :3].mean() / 3
    note(
        f"Family-wise error at 5%, {names.size} null tests, {label} (estimated FWHM {found:.2f})",
        f"peaks {rate('p_fwe')}, clusters {rate('p_fwe_cluster')}, Holm {rate('p_holm')}",
    )
