"""A site's part in one Lloyd step: two rounds of counts, and then the totals of clusters that they allow."""

from dataclasses import dataclass, field

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.networks.clustering.points import people_in, points_of, scored_blocks
from computations.catalogue.networks.clustering.span import (
    OUTSIDE,
    Proposal,
    Remainder,
    Span,
    exposure,
    indicators,
    on_ladder,
)
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.threads import blas_threads

BLUR = 0.05


@dataclass
class _Released:
    """All runs whose totals have left in this step: in any iteration, restart or stage."""

    span: Span
    latest: dict[int, Integers] = field(default_factory=dict)
    """The labels of the last run with each number."""
    rounds: int = 0
    counted: Remainder | None = None

    def remainder(self, labels: Integers, sizes: Integers, overlaps: Integers) -> Remainder:
        """Of the clusters that were counted last. It is needed to judge a release, and again to add it."""
        self.counted = self.counted or Remainder(Proposal(self.span, labels, sizes), overlaps)
        return self.counted

    def add(self, runs: Mask, numbers: Integers, labels: Integers, sizes: Integers, overlaps: Integers) -> None:
        self.span = self.remainder(labels, sizes, overlaps).released(np.repeat(runs, sizes))
        self.latest.update(zip(numbers[runs].tolist(), labels[runs], strict=True))
        self.rounds, self.counted = self.rounds + 1, None


def _released(cohort: Cohort, points: int) -> _Released:
    released = cohort.cached("lloyd.released", lambda: _Released(Span.empty(points)))
    while (release := cohort.recall(f"lloyd.release.{released.rounds}")) is not None:
        released.add(*release)
    return released


@site_step.count("How many people each cluster holds, how many points moved, and how many each two clusters share")
@blas_threads(1)
def cluster_counts(
    cohort: Cohort, name: str, runs: list[Array], numbers: Integers, correlation: bool
) -> dict[str, Integers]:
    """`runs` has centres, and `numbers` tells the runs apart from one iteration to the next."""
    points, sizes = points_of(cohort, name), np.array([len(run) for run in runs])
    parts, sums = [], np.zeros((1 + correlation, sizes.sum(), runs[0].shape[1]))
    for block, x, scores in scored_blocks(points, runs, correlation):
        parts.append(np.array([run.argmin(axis=1) for run in scores], np.int16))
        indicator = indicators(parts[-1], sizes).astype(x.dtype)
        for total, values in zip(sums, (x, block), strict=False):
            total += indicator @ values
    own, labels = np.hstack(parts), np.full((len(runs), len(points.whole_person)), OUTSIDE, np.int16)
    labels[:, points.positions] = own
    released = _released(cohort, labels.shape[1])
    released.counted = None
    cohort.remember("lloyd.counted", (name, numbers, labels, sizes))
    cohort.remember("lloyd.sums", sums)
    cohort.remember("lloyd.trials", None)
    earlier = [released.latest.get(number, OUTSIDE) for number in numbers.tolist()]
    return {
        "people": np.concatenate([people_in(points, run, size) for run, size in zip(own, sizes, strict=True)]),
        "moved": np.array([np.count_nonzero(run != before) for run, before in zip(labels, earlier, strict=True)]),
        "overlaps": Proposal(released.span, labels, sizes).overlaps(),
    }


@site_step.count("For some choices of runs, how many people would weigh most in any combination of the totals")
@blas_threads(1)
def leverage_counts(cohort: Cohort, trials: Mask) -> Integers:
    """Trials × rungs. `trials` is trials × the runs that were counted."""
    if (counted := cohort.recall("lloyd.counted")) is None:
        raise _uncounted()
    (name, _, labels, sizes), few = counted, cohort.rules.min_cell - 1
    remainder = _released(cohort, labels.shape[1]).remainder(labels, sizes, cohort.pooled(cluster_counts)["overlaps"])
    person = points_of(cohort, name).whole_person
    cohort.remember("lloyd.trials", trials)
    return np.array([on_ladder(remainder.leverages(np.repeat(runs, sizes), person, few), few) for runs in trials])


@site_step.sum("The sum of the points in each cluster")
def cluster_sums(cohort: Cohort, trial: int) -> Array:
    if (trials := cohort.recall("lloyd.trials")) is None:
        raise _uncounted()
    if exposure(cohort.pooled(leverage_counts)[trial], cohort.rules.min_cell - 1) > 1:
        raise Refusal(
            "min_cell", f"the totals of clusters could combine to a sum over fewer than {cohort.rules.min_cell} people"
        )
    (_, numbers, labels, sizes), overlaps = cohort.recall("lloyd.counted"), cohort.pooled(cluster_counts)["overlaps"]
    release = trials[trial], numbers, labels, sizes, overlaps
    cohort.remember(f"lloyd.release.{_released(cohort, labels.shape[1]).rounds}", release)
    cohort.remember("lloyd.counted", None)
    cohort.remember("lloyd.trials", None)
    return np.asarray(cohort.recall("lloyd.sums")[:, np.repeat(trials[trial], sizes)])


def _uncounted() -> Refusal:
    return Refusal("min_cell", "the people in clusters must be counted before each release of their totals")


@site_step.sum("The sum over all points of the squared distance to the nearest centre, each blurred a little")
@blas_threads(1)
def blurred_inertia(cohort: Cohort, name: str, runs: list[Array], correlation: bool) -> Array:
    """The exact inertia is linear in its clusters' totals, so released ones could cancel all but a few people in it.

    Each squared distance is therefore changed by a factor that swings rapidly with it, and is 1 on average.
    """
    total = np.zeros(len(runs))
    for _, x, scores in scored_blocks(points_of(cohort, name), runs, correlation):
        squares = np.maximum(np.array([run.min(axis=1) for run in scores], float) + np.vecdot(x, x), 1e-300)
        total += np.vecdot(squares, 1 + BLUR * np.sin(1000 * np.log(squares)))
    return total


SITE_STEPS = (cluster_counts, leverage_counts, cluster_sums, blurred_inertia)
