"""Lloyd's algorithm on pooled totals, for several runs in the same rounds.

Every total that leaves narrows what later ones may be, whichever run it belongs to. So the most promising run
goes first, the others join it only while there is room to spare, and a run that may not go on keeps its centres.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.networks.clustering.points import explained
from computations.catalogue.networks.clustering.span import exposure
from computations.catalogue.networks.clustering.totals import cluster_counts, cluster_sums, leverage_counts
from computations.sites import Sites, State

CONVERGED = "nobody moved"
FEW_MOVERS = "the next totals, with the earlier ones, could have singled out too few people"
SMALL_CLUSTER = "the next step would have left a cluster with too few people"
OUTDONE = "other restarts were doing better"
OUT_OF_ITERATIONS = "the limit on iterations was reached"
ROUNDS_PER_ITERATION = 3
SPARE = 0.5


@dataclass
class Run:
    start: Array
    centres: Array
    means: Array
    """The mean of each cluster's points as they were read. With Euclidean distance, the centres."""
    points: Integers
    people: Integers
    """How many points and people are behind each centre."""
    explained: float = 0
    last_move: Array | float = 0
    iterations: int = 0
    stopped: str = ""

    def largest_first(self) -> "Run":
        order = np.argsort(-self.points, kind="stable")
        arrays: dict[str, Any] = {
            name: value[order] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


def promise(run: Run) -> np.float32:
    """Sorts the best run first. Restarts often agree, and rounding must not choose among them."""
    return np.float32(-run.explained)


def _outdone(run: Run, runs: list[Run]) -> bool:
    """From the fourth step on, every second step halves the restarts that go on."""
    rivals = [other for other in runs if len(other.centres) == len(run.centres)]
    better = sum(promise(other) < promise(run) for other in rivals)
    return bool(better * 2 ** max(run.iterations // 2 - 1, 0) >= len(rivals))


async def _choose(sites: Sites, going: list[Run], room: float, spare: float) -> tuple[int, Mask] | None:
    """The trial whose totals may leave, and its runs. Those that may not go on are marked."""
    able = np.array([not run.stopped for run in going])
    if not able.any():
        return None
    alone, rank = np.eye(len(going), dtype=bool)[able], np.cumsum(able)
    together = [able & (rank <= 2**power) for power in range(1, int(rank[-1] - 1).bit_length() + 1)]
    trials, few = np.vstack([alone, *together]), sites.thresholds.min_cell - 1
    exposures = np.array([exposure(ladder, few) for ladder in await sites.sum(leverage_counts, trials)])
    safe = exposures[: len(alone)] <= room
    for index in np.flatnonzero(able)[~safe]:
        going[index].stopped = FEW_MOVERS
    if not safe.any():
        return None
    first = int(safe.argmax())
    fitting = np.flatnonzero(exposures[len(alone) :] <= max(spare, exposures[first]))
    trial = len(alone) + int(fitting[-1]) if len(fitting) else first
    return trial, trials[trial]


async def lloyd(
    sites: Sites,
    name: str,
    starts: list[Array],
    correlation: bool,
    max_iterations: int,
    room: float = 1,
    spare: float = SPARE,
    momentum: float = 0,
) -> list[Run]:
    """One run from each start, the most promising first. A run with no iteration is its start.

    `room` is the exposure that may be reached once any run has taken a step, and `spare` that up to which further
    runs join the best while it goes on. With `momentum`, points go to centres that carry on by that much of their
    last move, so that a slow drift takes fewer releases.
    """

    async def advance(state: State) -> bool:
        runs = [Run(**run) for run in state["runs"]]
        numbers = sorted((n for n, run in enumerate(runs) if not run.stopped), key=lambda n: promise(runs[n]))
        going = [runs[n] for n in numbers]
        state["iteration"] += 1
        sites.status = f"k-means iteration {state['iteration']}, {len(going)} of {len(starts)} runs"
        ahead = [run.centres + momentum * run.last_move for run in going]
        counts = await sites.sum(cluster_counts, name, ahead, np.array(numbers), correlation)
        owner = np.repeat(np.arange(len(going)), [len(run.centres) for run in going])
        points = counts["overlaps"][-len(owner) :].diagonal()
        for index, run in enumerate(going):
            if run.iterations and not counts["moved"][index]:
                run.stopped = CONVERGED
            elif counts["people"][owner == index].min() < sites.thresholds.min_cell:
                run.stopped = SMALL_CLUSTER
        begun = [run for run in runs if run.iterations]
        sharing = room if begun and min(begun, key=promise).stopped else spare
        if choice := await _choose(sites, going, room if begun else 1, sharing):
            trial, chosen = choice
            means = await sites.sum(cluster_sums, trial) / points[chosen[owner], None]
            for index in np.flatnonzero(chosen).tolist():
                run, own = going[index], means[:, owner[chosen[owner]] == index]
                run.last_move = own[0] - run.centres if momentum and run.iterations else 0
                run.centres, run.means = own[0], own[-1]
                run.points, run.people = points[owner == index], counts["people"][owner == index]
                run.explained = explained(run.centres, run.points, correlation)
                run.iterations += 1
        for run in going:
            run.stopped = run.stopped or OUTDONE * _outdone(run, runs)
            run.stopped = run.stopped or OUT_OF_ITERATIONS * (state["iteration"] == max_iterations)
        state["runs"] = [vars(run) for run in runs]
        return all(run.stopped for run in going)

    unstarted = (Run(s, s, s, np.zeros(len(s), int), np.zeros(len(s), int)) for s in starts)
    state = await sites.loop(advance, {"runs": [vars(run) for run in unstarted], "iteration": 0})
    return [Run(**run) for run in state["runs"]]
