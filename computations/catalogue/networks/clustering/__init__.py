"""k-means over all sites, for any coordinator to await.

A computation that uses it lists `SITE_STEPS` among its own, adds `max_rounds(...)` to its rounds, and
gives its parameters a method `points(cohort, name) -> Points`, which runs at the site.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.networks.clustering import lloyd, starts, totals
from computations.catalogue.networks.clustering.lloyd import Run
from computations.catalogue.networks.clustering.points import Points, explained, nearest_centres, points_of
from computations.errors import Refusal
from computations.figures import Plot, Trace
from computations.results import Result, Table
from computations.sites import Sites

__all__ = ["SITE_STEPS", "Clustering", "Points", "Run", "cluster", "max_rounds", "nearest_centres", "points_of"]

SITE_STEPS = (*starts.SITE_STEPS, *totals.SITE_STEPS)
TRIES_PER_RESTART = 4
ROUGH_STARTS = 20
"""Tried only if every better start leads straight to a cluster that cannot be released."""
ELBOW_ITERATIONS = 8


def max_rounds(max_iterations: int = 100) -> int:
    """For one `cluster` and one `Clustering.add_elbow`."""
    iterations = TRIES_PER_RESTART + ROUGH_STARTS + max_iterations + ELBOW_ITERATIONS
    return starts.ROUNDS + lloyd.ROUNDS_PER_ITERATION * iterations + 1


@dataclass
class Clustering:
    name: str
    correlation: bool
    best: Run
    """The restart with the least inertia, its largest cluster first."""
    inertia: float
    scatter: float
    """The inertia of a single cluster."""
    survey: starts.Survey | None

    async def add_elbow(self, sites: Sites, result: Result, largest: int, unit: str = "clusters") -> None:
        """Add the inertia for 1 to `largest` clusters. Call it last, since its totals can stop later runs early."""
        if self.survey is None or largest < 2:
            return
        own = len(self.best.centres)
        sizes = [size for size in range(2, largest + 1) if size != own]
        begun = [self.survey.starts(size, TRIES_PER_RESTART, sites.rng("elbow", size))[0] for size in sizes]
        runs = await lloyd.lloyd(sites, self.name, begun, self.correlation, ELBOW_ITERATIONS, spare=1) if sizes else []
        centres = [run.centres for run in runs]
        blurred: Any = await sites.sum(totals.blurred_inertia, self.name, centres, self.correlation) if sizes else []
        numbers, order = np.unique([1, own, *sizes], return_index=True)
        inertia = np.array([self.scatter, self.inertia, *blurred])[order]
        shown = (inertia <= np.minimum.accumulate(inertia)) | (numbers == own)
        numbers, inertia, share = numbers[shown], inertia[shown], inertia[shown] / inertia[0]
        caption = (
            f"Other numbers of {unit} had one start and at most {ELBOW_ITERATIONS} iterations, and their inertia is "
            "approximate. One that stopped before it did better than a smaller number is left out."
        )
        result.tables.append(Table("elbow", "Elbow", {unit: numbers, "inertia": inertia, "share": share}, caption))
        traces = [Trace("", numbers, 100 * share), Trace("", [own], 100 * share[numbers == own], "points")]
        ticks = [(float(number), str(number)) for number in numbers[:: -(-len(numbers) // 10)]]
        axes = f"Number of {unit}", f"Scatter within {unit} (%)"
        result.figures.append(Plot("Elbow", traces, *axes, ticks, caption="The dot is the number that was asked for."))


async def cluster(
    sites: Sites,
    name: str,
    clusters: int,
    *,
    correlation: bool = False,
    restarts: int = 10,
    max_iterations: int = 100,
    start: Array | None = None,
    elbow: int = 0,
    room: float = 1,
) -> Clustering:
    """Cluster the points called `name`. `elbow` is the largest number that `add_elbow` will be asked for.

    A `room` below 1 stops earlier, so that a later stage can still release totals.
    """
    survey, candidates, rough = None, [] if start is None else [start], []
    if clusters * sites.thresholds.min_cell > sites.people:
        raise _too_many(sites, clusters)
    count, total, squares = await sites.sum(starts.point_sums, name, correlation)
    if start is None:
        survey = await starts.survey_points(sites, name, max(clusters, elbow), correlation, count, total / count)
        candidates = survey.starts(clusters, TRIES_PER_RESTART * restarts, sites.rng("starts", name))
        rough = list(survey.rough_starts(clusters, ROUGH_STARTS, sites.rng("rough", name)))
    for batch in (some[i : i + restarts] for some in (candidates, rough) for i in range(0, len(some), restarts)):
        if runs := [
            run for run in await lloyd.lloyd(sites, name, batch, correlation, max_iterations, room) if run.iterations
        ]:
            best = min(runs, key=lloyd.promise).largest_first()
            scatter = squares - explained(total[None] / count, np.array([count]), correlation)
            return Clustering(name, correlation, best, max(squares - best.explained, 0), scatter, survey)
    raise _too_many(sites, clusters)


def _too_many(sites: Sites, clusters: int) -> Refusal:
    return Refusal(
        "min_cell",
        f"no start gave {clusters} clusters of at least {sites.thresholds.min_cell} people each. Ask for fewer, or "
        "declare valid ranges that leave outliers out",
    )
