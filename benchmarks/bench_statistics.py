"""Mixed models beside statsmodels, and the family-wise error of voxel inference on generated null data."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from benchmarks.harness import COMMISSURE, SHARED, NotRun, Timing, compare, note, time_call, time_process
from computations.images import read_volume
from workers.simulator.generated import Example
from workers.simulator.simulation import Watcher, simulate

OUTCOMES, ROWS, SITES = 10_000, 1000, 10
MODELS = {
    # The random term, visits a person, statsmodels' settings, and how many outcomes it is timed on.
    "site": ("(1 | site)", 1, {"groups": "site"}, 300),
    "person": ("(1 | person)", 4, {"groups": "person"}, 30),
    "slopes": ("(1 + years | person)", 4, {"groups": "person", "re_formula": "~years"}, 15),
}


def main(folder):
    for name in MODELS:
        mixed(folder / name, name)
    for fwhm in (2, 3.5, 6):
        null_fields(folder / f"null-{fwhm}", f"generated noise of {fwhm} voxels FWHM", smooth_noise(fwhm))
    null_fields(folder / "grey", "real grey-matter maps", *grey_matter())
    null_fields(folder / "lenient", "the same, cluster_p = 0.001", *grey_matter(), steps=10, cluster_p=0.001)


def write_mixed_study(folder, name):
    random, visits, *_ = MODELS[name]
    rng, person = np.random.default_rng(0), np.arange(ROWS) // visits
    site, people = person % SITES, ROWS // visits
    frame = pd.DataFrame({"site": site, "person": person, "years": rng.uniform(0, 6, ROWS)})
    frame = frame.assign(age=rng.uniform(18, 80, people)[person], icv=rng.normal(1500, 150, people)[person])
    frame["sex"] = rng.choice(["male", "female"], people)[person]
    groups, spread = frame[MODELS[name][2]["groups"]], rng.uniform(0.1, 2, OUTCOMES)
    y = rng.normal(size=(ROWS, OUTCOMES)) + (rng.normal(size=(groups.max() + 1, OUTCOMES)) * spread)[groups]
    if name == "slopes":
        y += rng.normal(0, 0.3, (people, OUTCOMES))[person] * frame.years.to_numpy()[:, None]
    y = np.round(10 + y - 0.02 * frame.age.to_numpy()[:, None], 4)
    variables = {one: {"type": "number"} for one in ("years", "age", "icv")}
    variables |= {"sex": {"type": "category", "levels": ["female", "male"]}}
    values = {one: frame[one].to_numpy() for one in variables} | {"y": y}
    step = {"name": "fit", "computation": "mixed-effects", "outcomes": "y"}
    steps = [step | {"formula": f"sex + years + age + icv + {random}"}]
    return Example(variables | {"y": {"type": "features"}}, steps, values, person).write(folder, site), frame, y


class AfterReading(Watcher):
    """Notes when the second round starts, by which time the sites have read their tables."""

    start = None

    def progress(self, step, steps, text, fraction):
        if self.start is None and "round 2" in text:
            self.start = time.perf_counter()


def mixed(folder, name):
    import statsmodels.formula.api as smf
    from statsmodels.api import MixedLM

    random, _, settings, timed = MODELS[name]
    study, frame, y = write_mixed_study(folder, name)
    ours = time_process([*COMMISSURE, "simulate", study, "--out", folder / "out"], repeats=1 if name == "slopes" else 3)
    built = smf.mixedlm("y ~ sex + years + age + icv", frame.assign(y=y[:, 0]), **settings)
    with warnings.catch_warnings(action="ignore"):
        part, fits = time_call(
            lambda: [MixedLM(one, built.exog, built.groups, built.exog_re).fit() for one in y.T[:timed]]
        )
    found = pd.read_csv(folder / "out/fit/estimates.csv", index_col=0).loc[[f"y_{j}" for j in range(timed)]]
    likelihood = pd.read_csv(folder / "out/fit/fit.csv", index_col=0)
    gain = likelihood.log_likelihood[[f"y_{j}" for j in range(timed)]] - [fit.llf for fit in fits]
    gain = gain[np.isfinite(gain)]  # statsmodels can report an infinite likelihood at a variance of zero.
    apart = np.abs(found.estimate - np.ravel([fit.fe_params for fit in fits])) / found.se
    compare(
        f"Mixed model {random}, {OUTCOMES:,} outcomes, whole `simulate` process",
        ours,
        f"pooled statsmodels, fits alone, scaled up from {timed}",
        Timing(part.seconds * OUTCOMES / timed),
        f"estimates a median {apart.median():.1g} SE apart; log likelihood higher by {gain.min():.1g} to "
        f"{gain.max():.1g}; {likelihood.log_likelihood.isna().sum()} not converged",
    )
    if name == "site":
        simulate(study, folder / "out", watcher := AfterReading())
        loaded, theirs = Timing(time.perf_counter() - watcher.start), Timing(part.seconds * OUTCOMES / timed)
        compare("The same from tables in memory, through masked rounds, to the report", loaded, "the same", theirs)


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
