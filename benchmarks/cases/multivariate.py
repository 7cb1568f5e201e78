"""PCA, CCA, ComBat and MANCOVA. Columns share many factors of falling size, as measures of a brain do."""

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.trial import Peer, Trial, script, within
from computations.images import write_volume
from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head

SHARES = [9, 6, 5]
FACTORS = 100
COVARIATES = {"age": {"type": "number"}, "sex": {"type": "category", "levels": ["male", "female"]}}
NEUROCOMBAT = ("neuroCombat==0.2.12", "nibabel", "pandas")


def factors(rng, people):
    """The variance of the kth is 1/k, so there is no gap after any number of components."""
    return (rng.normal(size=(people, FACTORS)) / np.sqrt(np.arange(1, FACTORS + 1))).astype(np.float32)


def measures(rng, scores, columns):
    signal = scores @ rng.standard_normal((FACTORS, columns), np.float32)
    return signal + 2 * rng.standard_normal(signal.shape, np.float32)


def as_typed(values):
    return (2.5 + 0.1 * values.astype(float)).round(4)


def covariates(rng, people):
    return {"age": rng.uniform(18, 80, people).round(1), "sex": rng.choice(["male", "female"], people)}


def mask_of(head):
    return {"mask.nii.gz": lambda path: write_volume(path, head.brain, head.affine)}


def kept(out, file):
    """A table that each site keeps, for all sites together."""
    return pd.concat(pd.read_csv(path, index_col=0) for path in out.glob(f"sites/*/step/{file}")).sort_index()


def _pca_trial(folder, size, example, kind, solvers):
    def peer(solver, tolerance):
        def agreement(out, printed):
            ours, theirs = kept(out, "scores.csv"), pd.read_csv(folder / "scores.csv", index_col=0).sort_index()
            r = np.abs(ours.corrwith(theirs.set_axis(ours.columns, axis=1)))
            return within("1 − r of the scores", abs(1 - r.min()), tolerance)

        return Peer(f"scikit-learn, {solver}", script("pca_sklearn", kind, solver, 10), agreement)

    return Trial(size, example.write(folder, example.split(SHARES)), [peer(*one) for one in solvers.items()])


def pca_table(folder, rng, large):
    people, columns = (20_000, 400) if large else (600, 150)
    step = {"name": "step", "computation": "pca", "features": "data", "components": 10}
    values = {"data": as_typed(measures(rng, factors(rng, people), columns))}
    example = Example({"data": {"type": "features"}}, [step], values)
    return _pca_trial(folder, f"{people:,} × {columns}, 10 components", example, "table", {"covariance_eigh": 1e-9})


def pca_images(folder, rng, large):
    people, head = 600 if large else 120, Head((61, 73, 61), networks=1)
    rows = 0.5 + 0.02 * measures(rng, factors(rng, people), int(head.brain.sum()))
    step = {"name": "step", "computation": "pca", "features": "data", "components": 10, "mask": "mask.nii.gz"}
    values = {"data": [head.image(row) for row in rows]}
    example = Example({"data": {"type": "image"}}, [step], values, affine=head.affine, attachments=mask_of(head))
    size = f"{people} maps of {rows.shape[1]:,} voxels, 10 components"
    # The randomised solver stops after seven passes, settled or not.
    return _pca_trial(folder, size, example, "images", {"randomized": 1e-2})


def cca(folder, rng, large):
    people, widths = (20_000, (200, 100)) if large else (600, (68, 20))
    scores = factors(rng, people)
    values = {name: as_typed(measures(rng, scores, width)) for name, width in zip("xy", widths, strict=True)}
    step = {"name": "step", "computation": "cca", "x": "x", "y": "y", "components": 5}
    example = Example({name: {"type": "features"} for name in values}, [step], values)

    def agreement(out, printed):
        ours, theirs = (pd.read_csv(place / "correlations.csv").correlation[:5] for place in (out / "step", folder))
        return within("correlations", np.abs(ours - theirs).max(), 1e-9)

    peers = [Peer("statsmodels", script("cca_statsmodels", 5), agreement)]
    return Trial("{:,} × ({} + {})".format(people, *widths), example.write(folder, example.split(SHARES)), peers)


def mancova(folder, rng, large):
    people, columns = (20_000, 300) if large else (600, 68)
    values, scores = covariates(rng, people), factors(rng, people)
    values["diagnosis"] = rng.choice(levels := ["control", "mild", "severe"], people)
    scores[:, :2] += np.column_stack([values["age"] / 50, (values["diagnosis"] == "severe") / 2])
    values["data"] = as_typed(measures(rng, scores, columns))
    variables = COVARIATES | {"diagnosis": {"type": "category", "levels": levels}, "data": {"type": "features"}}
    step = {"name": "step", "computation": "mancova", "outcomes": "data", "formula": "age + sex + diagnosis"}
    example = Example(variables, [step], values)

    def agreement(out, printed):
        ours, theirs = (pd.read_csv(place / "multivariate.csv", index_col=0).f for place in (out / "step", folder))
        return within("Wilks' F", np.abs(ours / theirs - 1).max(skipna=False), 1e-6)

    peers = [Peer("statsmodels", script("mancova_statsmodels"), agreement)]
    return Trial(f"{people:,} × {columns}, 3 terms", example.write(folder, example.split(SHARES)), peers)


def _scanned(folder, rng, people, shape):
    """Each site has its own shift and scale for every column."""
    values, size, site = covariates(rng, people), int(np.prod(shape)), rng.permutation(people) % 3
    data = rng.standard_normal((people, size), np.float32)
    data *= rng.uniform(0.7, 1.3, (3, size)).astype(np.float32)[site]
    data += rng.normal([[-1], [0], [2]], 0.5, (3, size)).astype(np.float32)[site]
    data -= (values["age"] / 20 + (values["sex"] == "male") / 3).astype(np.float32)[:, None]
    values["data"] = as_typed(data) if len(shape) == 1 else (0.5 + 0.05 * data).reshape(people, *shape)
    step = {"name": "step", "computation": "combat", "features": "data", "keep": "age + sex"}
    variables = COVARIATES | {"data": {"type": "features" if len(shape) == 1 else "image"}}
    return Example(variables, [step], values).write(folder, site)


def combat_table(folder, rng, large):
    people, columns = (5000, 1000) if large else (600, 150)

    def agreement(out, printed):
        theirs = pd.read_csv(folder / "harmonised.csv", index_col=0)
        return within("harmonised values", np.abs(kept(out, "harmonised.csv") - theirs).to_numpy().max(), 1e-4)

    peers = [Peer("neuroCombat", script("combat_neurocombat", "table", requirements=NEUROCOMBAT), agreement)]
    return Trial(f"{people:,} × {columns:,}", _scanned(folder, rng, people, (columns,)), peers)


def combat_images(folder, rng, large):
    people = 1000 if large else 90

    def agreement(out, printed):
        some = sorted(out.glob("sites/*/step/harmonised/*"))[:: people // 15]
        errors = [np.abs(nib.load(path).get_fdata() - nib.load(folder / path.name).get_fdata()).max() for path in some]
        return within("harmonised values", np.max(errors), 1e-4)

    command = script("combat_neurocombat", "images", requirements=NEUROCOMBAT)
    peers = [Peer("neuroCombat", command, agreement, target=5 if large else 2)]
    return Trial(f"{people:,} maps of 100,000 voxels", _scanned(folder, rng, people, (50, 50, 40)), peers)


CASES = {
    "pca: table": pca_table,
    "pca: images": pca_images,
    "cca": cca,
    "mancova": mancova,
    "combat: table": combat_table,
    "combat: images": combat_images,
}
