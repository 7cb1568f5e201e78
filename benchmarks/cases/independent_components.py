"""Group ICA, source-based morphometry and parallel ICA, each scored on how well it finds what was planted."""

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.cases.multivariate import SHARES, as_typed, mask_of
from benchmarks.trial import Peer, Trial, at_least, script, within
from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head, Runs


class FloatRuns(Runs):
    """Preprocessed runs are not whole numbers."""

    def __getitem__(self, row):
        return super().__getitem__(row) * np.float32(1.0137)


def recovery(file, head):
    """The median correlation of a planted map with its own partner among those in the file."""
    found = nib.load(file).get_fdata()[head.brain].T
    r = np.abs(np.corrcoef(head.maps, found)[: head.networks, head.networks :])
    return np.median(r[linear_sum_assignment(-r)])


def _recovers(head, folder, file="components.nii.gz", margin=0.02):
    def agreement(out, printed):
        scores = recovery(out / "step/maps" / file, head), recovery(folder / file, head)
        return at_least("median r with the planted maps", *scores, margin)

    return agreement


def fmri_study(folder, rng, head, runs, volumes, components, noise=1.5):
    series = list(rng.standard_normal((runs, volumes, head.networks)))
    step = {"name": "step", "computation": "group-ica", "images": "rest", "components": components}
    steps, values = [step | {"mask": "mask.nii.gz"}], {"rest": FloatRuns(head, series, noise)}
    example = Example({"rest": {"type": "image"}}, steps, values, affine=head.affine, attachments=mask_of(head))
    example.policy = {} if runs >= 30 else {"min_cohort": 5}
    return example.write(folder)


def group_ica(folder, rng, large):
    shape, volumes, count = ((40, 48, 40), 120, 20) if large else ((27, 32, 27), 80, 10)
    head = Head(shape, count, int(rng.integers(2**31)))
    peers = [Peer("nilearn CanICA", script("group_ica_canica", count), _recovers(head, folder))]
    size = "30 runs of {}×{}×{}×{}, {} components".format(*shape, volumes, count)
    return Trial(size, fmri_study(folder, rng, head, 30, volumes, count), peers)


def _grey_matter(rng, loadings):
    head = Head((61, 73, 61), loadings.shape[1], int(rng.integers(2**31)))
    rows = 0.5 + 0.05 * loadings.astype(np.float32) @ head.maps.astype(np.float32)
    rows += 0.03 * rng.standard_normal(rows.shape, np.float32)
    return head, [head.image(row) for row in rows]


def sbm(folder, rng, large):
    people, count = (600, 20) if large else (120, 10)
    head, images = _grey_matter(rng, rng.normal(size=(people, count)))
    step = {"name": "step", "computation": "sbm", "images": "grey", "components": count, "mask": "mask.nii.gz"}
    variables, values = {"grey": {"type": "image"}}, {"grey": images}
    example = Example(variables, [step], values, affine=head.affine, attachments=mask_of(head))
    peers = [Peer("scikit-learn FastICA, one start", script("ica_sklearn", "sbm", count), _recovers(head, folder))]
    size = f"{people} maps of {head.brain.sum():,} voxels, {count} sources"
    return Trial(size, example.write(folder, example.split(SHARES)), peers)


def parallel_ica(folder, rng, large):
    people, columns, count = (500, 5000, 10) if large else (120, 400, 5)
    x, y = rng.normal(size=(2, people, count))
    y[:, 0] = 0.8 * x[:, 0] + 0.6 * y[:, 0]
    head, images = _grey_matter(rng, x)
    profiles = rng.laplace(size=(count, columns)) * (rng.random((count, columns)) < 0.2)
    values = {"grey": images, "markers": as_typed(y @ profiles + rng.normal(size=(people, columns)))}
    step = {"name": "step", "computation": "parallel-ica", "x": "grey", "y": "markers", "components": count}
    variables, steps = {"grey": {"type": "image"}, "markers": {"type": "features"}}, [step | {"x_mask": "mask.nii.gz"}]
    example = Example(variables, steps, values, affine=head.affine, attachments=mask_of(head))

    def agreement(out, printed):
        ours, theirs = (
            pd.read_csv(place / "correlations.csv").uncoupled.abs().max() for place in (out / "step", folder)
        )
        maps = _recovers(head, folder, "x_components.nii.gz")(out, printed)
        return f"{maps}; {within('the strongest link', abs(ours - theirs), 0.1)}"

    peers = [Peer("scikit-learn FastICA of each, one start", script("ica_sklearn", "parallel", count), agreement)]
    size = f"{people} people, {head.brain.sum():,} voxels and {columns:,} features, {count} sources each"
    return Trial(size, example.write(folder, example.split(SHARES)), peers)


CASES = {"group-ica": group_ica, "sbm": sbm, "parallel-ica": parallel_ica}
