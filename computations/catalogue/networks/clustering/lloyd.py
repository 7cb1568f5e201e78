"""Lloyd's algorithm on pooled totals, for several runs in the same rounds.

An iteration is two rounds. Sites first count the people in each new cluster, and the people by whom it
differs from every cluster whose total the step has released, in any run. Totals follow only for runs
in which all of those counts are zero or large enough. The other runs stop with the centres they had.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.networks.clustering.points import Points, points_of, scored_blocks
from computations.catalogue.networks.single_thread import single_thread
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.sites import Sites, State

CONVERGED = "nobody moved"
FEW_MOVERS = "the next totals would have differed from earlier ones by too few people"
SMALL_CLUSTER = "the next step would have left a cluster with too few people, or mostly with one person's points"
OUT_OF_ITERATIONS = "the limit on iterations was reached"
LADDER = np.unique(np.ceil(1.25 ** np.arange(64)).astype(int))
"""Sites say which of these numbers of points one person reaches in a cluster, since a maximum cannot be summed."""


def _by_person(points: Points, members: Integers, clusters: int) -> tuple[Integers, Array]:
    """Clusters × people: how many points each has there, and a signature that is the same only for the same points."""
    ids = np.arange(len(points.person)) if points.ids is None else points.ids
    tags = np.random.default_rng(0).integers(1, 2**32, ids.max() + 1)[ids]
    people = int(points.person.max()) + 1
    cells = (members * people + points.person[:, None]).ravel()
    signatures = np.bincount(cells, np.repeat(tags, members.shape[1]), clusters * people).astype(float)
    return np.bincount(cells, minlength=clusters * people).reshape(-1, people), signatures.reshape(-1, people)


def _people_behind(counts: dict[str, Integers]) -> Integers:
    """A cluster counts as one person's if they may have more than half of its points."""
    most = LADDER[np.count_nonzero(counts["reaching"], axis=1).clip(max=len(LADDER) - 1)] - 1
    return np.where(2 * most > counts["points"], 1, counts["people"])


def _released(cohort: Cohort) -> list[Array]:
    """The signatures of the clusters whose totals have left, one entry a round."""
    count = cohort.recall("lloyd.releases", 0)
    return cohort.cached("lloyd.released", lambda: [cohort.recall(f"lloyd.released.{i}") for i in range(count)])


def _differences(new: Array, known: Array, limit: int) -> Integers:
    """By how many people each two clusters differ. Counting no further than `limit` decides the same."""
    differences = np.full((len(new), len(known)), limit)
    sizes = np.count_nonzero(known, axis=1)
    for row, cluster in zip(differences, new, strict=True):
        near = np.flatnonzero(np.abs(sizes - np.count_nonzero(cluster)) < limit)
        row[near] = np.minimum(np.count_nonzero(known[near] != cluster, axis=1), limit)
    return differences


@site_step.count("How many people each cluster holds, and by how many it differs from each earlier cluster")
@single_thread()
def movers(cohort: Cohort, name: str, runs: list[Array], correlation: bool) -> dict[str, Integers]:
    points = points_of(cohort, name)
    offsets = np.cumsum([0, *map(len, runs)])
    clusters, parts = int(offsets[-1]), []
    sums = np.zeros((1 + correlation, clusters, runs[0].shape[1]))
    for block, x, scores in scored_blocks(points, runs, correlation):
        parts.append(np.column_stack([run.argmin(axis=1) for run in scores]) + offsets[:-1])
        indicator = np.zeros((len(x), clusters), x.dtype)
        np.put_along_axis(indicator, parts[-1], 1, axis=1)
        for total, values in zip(sums, (x, block), strict=False):
            total += indicator.T @ values
    members = np.vstack(parts)
    held, signatures = _by_person(points, members, clusters)
    cohort.remember("lloyd.counted", (signatures, sums, offsets))
    return {
        "points": np.bincount(members.ravel(), minlength=clusters),
        "people": np.count_nonzero(held, axis=1),
        "reaching": (held.max(axis=1)[:, None] >= LADDER).astype(int),
        "differences": _differences(signatures, np.vstack([*_released(cohort), signatures]), cohort.rules.min_cell),
    }


def _against(differences: Integers, clusters: Mask, others: Mask) -> Integers:
    """The differences of some new clusters from all earlier ones, and from `others` among the new."""
    earlier = np.ones(differences.shape[1] - len(others), bool)
    return np.asarray(differences[clusters][:, np.concatenate([earlier, others])])


@site_step.sum("The sum of the points in each cluster")
def cluster_sums(cohort: Cohort, chosen_runs: Mask) -> Array:
    if (counted := cohort.recall("lloyd.counted")) is None:
        raise Refusal("min_cell", "the people in clusters must be counted before each release of their totals")
    (signatures, sums, offsets), counts = counted, cohort.pooled(movers)
    chosen = np.repeat(chosen_runs, np.diff(offsets))
    differences = np.unique(_against(counts["differences"], chosen, chosen))
    cohort.rules.require_cells(_people_behind(counts)[chosen], ["a cluster"] * int(chosen.sum()))
    cohort.rules.require_cells(differences, ["those by whom two clusters differ"] * len(differences))
    released = _released(cohort)
    cohort.remember(f"lloyd.released.{len(released)}", signatures[chosen])
    released.append(signatures[chosen])
    cohort.remember("lloyd.releases", len(released))
    cohort.remember("lloyd.counted", None)
    return np.asarray(sums[:, chosen])


@site_step.sum("The sum over all points of the squared distance to the nearest centre")
@single_thread()
def inertia(cohort: Cohort, name: str, runs: list[Array], correlation: bool) -> Array:
    total = np.zeros(len(runs))
    for _, x, scores in scored_blocks(points_of(cohort, name), runs, correlation):
        total += np.einsum("ij,ij->i", x, x).sum(dtype=float)
        total += [run.min(axis=1).sum() for run in scores]
    return total


SITE_STEPS = (movers, cluster_sums, inertia)


@dataclass
class Run:
    start: Array
    centres: Array
    means: Array
    """The mean of each cluster's points as they were read. With Euclidean distance, the centres."""
    points: Integers
    people: Integers
    """How many points and people are behind each centre."""
    iterations: int = 0
    stopped: str = ""

    def largest_first(self) -> "Run":
        order = np.argsort(-self.points, kind="stable")
        arrays: dict[str, Any] = {
            name: value[order] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


def _choose(sites: Sites, going: list[dict[str, Any]], counts: dict[str, Integers]) -> list[Mask]:
    """Each run's clusters among the new ones. Runs that may not go on are marked; earlier runs have priority."""
    owner = np.repeat(np.arange(len(going)), [len(run["centres"]) for run in going])
    chosen, differences = np.zeros(len(owner), bool), counts["differences"]
    clusters = [owner == index for index in range(len(going))]
    for run, own in zip(going, clusters, strict=True):
        if (_people_behind(counts)[own] < sites.thresholds.min_cell).any():
            run["stopped"] = SMALL_CLUSTER
        elif run["iterations"] and not differences[own, run["released_as"]].any():
            run["stopped"] = CONVERGED
        elif sites.thresholds.too_few(_against(differences, own, chosen | own)).any():
            run["stopped"] = FEW_MOVERS
        else:
            run["released_as"] = differences.shape[1] - len(owner) + int(chosen.sum()) + np.arange(own.sum())
            chosen |= own
    return clusters


async def lloyd(sites: Sites, name: str, starts: list[Array], correlation: bool, max_iterations: int) -> list[Run]:
    """One run from each start, in at most 2 × `max_iterations` rounds. A run with no iteration is its start."""

    async def advance(state: State) -> bool:
        going = [run for run in state["runs"] if not run["stopped"]]
        sites.status = f"k-means iteration {going[0]['iterations'] + 1}, {len(going)} of {len(starts)} runs"
        counts = await sites.sum(movers, name, [run["centres"] for run in going], correlation)
        clusters = _choose(sites, going, counts)
        chosen = np.array([not run["stopped"] for run in going])
        if chosen.any():
            sums = await sites.sum(cluster_sums, chosen)
        for run, own in zip(going, clusters, strict=True):
            if not run["stopped"]:
                totals, sums = sums[:, : own.sum()], sums[:, own.sum() :]
                means = totals / counts["points"][own, None]
                run |= {"centres": means[0], "means": means[-1], "iterations": run["iterations"] + 1}
                run |= {"points": counts["points"][own], "people": counts["people"][own]}
                run["stopped"] = OUT_OF_ITERATIONS if run["iterations"] == max_iterations else ""
        return all(run["stopped"] for run in going)

    unstarted = (Run(s, s, s, np.zeros(len(s), int), np.zeros(len(s), int)) for s in starts)
    state = await sites.loop(advance, {"runs": [vars(run) for run in unstarted]})
    return [Run(**{key: value for key, value in run.items() if key != "released_as"}) for run in state["runs"]]
