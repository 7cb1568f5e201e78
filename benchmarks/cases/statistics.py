"""Regression on tables and voxels, logistic and mixed models, and derived variables."""

from functools import partial

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.harness import Timing
from benchmarks.trial import Peer, Trial, script, within
from benchmarks.voxel_study import write_voxel_study
from workers.simulator.generated import Example

NUMBER = {"type": "number"}
VARIABLES = {"age": NUMBER, "sex": {"type": "category", "levels": ["female", "male"]}, "icv": NUMBER}


def covariates(rng, people):
    age, icv = rng.uniform(18, 80, people).round(1), rng.normal(1500, 150, people).round(2)
    return {"age": age, "sex": rng.choice(["female", "male"], people), "icv": icv}


def statistics_agree(folder, tolerance, out, printed):
    theirs = pd.read_csv(folder / "pooled.csv").statistic
    return within("statistics", np.abs(pd.read_csv(out / "fit/estimates.csv").statistic - theirs).max(), tolerance)


def table_regression(folder, rng, large):
    people, outcomes = (20_000, 400) if large else (600, 20)
    values = covariates(rng, people)
    values["y"] = (rng.normal(4000, 300, (people, outcomes)) - 9 * values["age"][:, None]).round(1)
    step = {"name": "fit", "computation": "regression", "outcomes": "y", "formula": "age + sex + icv"}
    study = Example(VARIABLES | {"y": {"type": "features"}}, [step], values).write(folder / "data")
    peer = Peer("statsmodels", script("statsmodels_fits", "linear"), partial(statistics_agree, folder, 1e-8), 1)
    return Trial(f"{people:,} × {outcomes}", study, [peer])


def voxel_regression(folder, rng, large):
    people = 300 if large else 45
    study = write_voxel_study(folder / "data", people, rng)

    def agreement(peer, out, printed):
        ours, theirs = (nib.load(file) for file in (out / "voxels/maps/age_t.nii.gz", folder / f"{peer}_age_t.nii.gz"))
        return within("t", np.abs(ours.get_fdata() - theirs.get_fdata()).max(), 1e-5)

    peers = [Peer("a nibabel and numpy script", script("voxels_numpy", "data"), partial(agreement, "numpy"), 1)]
    peers += [Peer("nilearn", script("voxels_nilearn", "data"), partial(agreement, "nilearn"), 20)] * large
    return Trial(f"{people} maps of 235,375 voxels", study, peers)


def logistic(folder, rng, large):
    people = 100_000 if large else 600
    values = covariates(rng, people)
    ill = rng.logistic(size=people) < 0.04 * (values["age"] - 50) + 0.5 * (values["sex"] == "male")
    values["diagnosis"] = np.where(ill, "patient", "control")
    step = {"name": "fit", "computation": "logistic", "outcome": "diagnosis", "formula": "age + sex + icv"}
    variables = VARIABLES | {"diagnosis": {"type": "category", "levels": ["control", "patient"]}}
    study = Example(variables, [step], values).write(folder / "data")
    peer = Peer("statsmodels", script("statsmodels_fits", "logistic"), partial(statistics_agree, folder, 1e-6))
    return Trial(f"{people:,} people", study, [peer])


def mixed(group, folder, rng, large):
    """1,000 rows: people at three sites, or four visits of 250 people who each have a slope of their own."""
    by_site = group == "site"
    outcomes, timed = (10_000 if by_site else 1000) if large else 20, 100 if by_site else 5
    person = np.arange(1000) // (1 if by_site else 4)
    site, years = person % 3, (np.arange(1000) % 4 * rng.uniform(1, 2, 1000)).round(2)
    values = {name: own[person] for name, own in covariates(rng, person[-1] + 1).items()} | {"years": years}
    levels, slopes = rng.normal(size=(2, 1000, outcomes)) * rng.uniform(0.2, 2, outcomes)
    effects = levels[site] if by_site else levels[person] + 0.3 * slopes[person] * years[:, None]
    values["y"] = (10 + effects + rng.normal(size=effects.shape) - 0.02 * values["age"][:, None]).round(4)
    random = "(1 | site)" if by_site else "(1 + years | person)"
    step = {"name": "fit", "computation": "mixed-effects", "outcomes": "y"}
    step["formula"] = f"age + sex + icv + years + {random}"
    example = Example(VARIABLES | {"years": NUMBER, "y": {"type": "features"}}, [step], values, person)
    timed = min(timed, outcomes)

    def agreement(out, printed):
        """statsmodels' optimiser may stop short, so the likelihood tells more than the estimates."""
        theirs = pd.read_csv(folder / "pooled.csv").log_likelihood
        shortfall = theirs - pd.read_csv(out / "fit/fit.csv").log_likelihood[:timed].fillna(-np.inf)
        return within("log likelihood as high or", max(shortfall[np.isfinite(theirs)].max(), 1e-12), 1e-4)

    def scaled(part):
        return Timing(part.seconds + float(part.output) * (outcomes / timed - 1), part.megabytes)

    name = "statsmodels" + f", scaled up from {timed} outcomes" * (timed < outcomes)
    peer = Peer(name, script("statsmodels_fits", "mixed", group, timed), agreement, 100 if large else 2, scaled)
    return Trial(f"1,000 × {outcomes:,}", example.write(folder / "data", site), [peer])


def derive(folder, rng, large):
    people, regions = (20_000, 100) if large else (600, 20)
    names = [f"{side}-region{number}" for number in range(regions) for side in ("Left", "Right")]
    step = {"name": "sides", "computation": "derive", "of": "y", "left_right": True, "divide_by": "icv", "output": "z"}
    values = {"icv": rng.normal(1500, 150, people).round(2), "y": rng.normal(4000, 300, (people, len(names))).round(1)}
    study = Example({"icv": NUMBER, "y": {"type": "features", "columns": names}}, [step], values).write(folder / "data")

    def agreement(out, printed):
        ours = pd.concat(pd.read_csv(path, index_col=0) for path in out.glob("sites/*/sides/derived.csv"))
        return within("values", (ours - pd.read_csv(folder / "pooled.csv", index_col=0)).abs().max(axis=None), 1e-12)

    return Trial(f"{people:,} × {len(names)}", study, [Peer("pandas", script("pandas_derive"), agreement)])


CASES = {
    "regression: table": table_regression,
    "regression: voxels": voxel_regression,
    "logistic": logistic,
    "mixed-effects: sites": partial(mixed, "site"),
    "mixed-effects: visits": partial(mixed, "person_id"),
    "derive": derive,
}
