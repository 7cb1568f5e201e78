"""The cell rule for the product of two columns.

With the columns' sums, that product gives the sum of (x − a)(y − b) for a and b in {0, 1}. It is a sum over the people
who differ from a in x and from b in y, and they may be few although each column has many. A *side* is a column with
one of these two values: side 2j + a of the variables' columns, laid side by side.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.multivariate import columns
from computations.catalogue.multivariate.columns import PooledColumns
from computations.catalogue.statistics.crowding import crowded_out
from computations.catalogue.statistics.outcomes import among
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.opening import census
from computations.sites import Sites, Thresholds

MOST_PAIRED = 4000
"""Pairs are counted among at most this many sides, which covers two tables whose whole matrix of products is sent."""
WITHHELD = "withheld: its product with another column could single out too few people"


@site_step.count("For each column, how many people have the value 0, and the value 1")
def usual_counts(cohort: Cohort, names: Sequence[str]) -> Integers:
    if any(cohort.recall(f"paired.{name}") for name in names):
        raise Refusal("steps", "the pairs of a variable's columns are judged once")
    cohort.remember("pairs", {"names": names, "counted": False})
    return np.concatenate([columns.people_at_0_and_1(cohort, name).T.ravel() for name in names])


def _doubtful(usual: Integers, people: int, min_cell: int) -> tuple[Integers, Mask]:
    """The sides whose pairs must be counted or, if those are too many, the columns that are withheld instead.

    Two sides share at least those people who have neither one's value, so most data has no doubtful side.
    """
    spare, worst = people - min_cell, np.maximum(usual[::2], usual[1::2])
    sides = np.flatnonzero(usual > max(spare - worst.max(), 0))
    if len(sides) <= MOST_PAIRED:
        return sides, np.zeros(len(worst), bool)
    return sides[:0], 2 * worst > spare


def _doubtful_here(cohort: Cohort) -> tuple[Integers, Mask]:
    return _doubtful(cohort.pooled(usual_counts), cohort.pooled(census)["people"], cohort.rules.min_cell)


def _by_variable(cohort: Cohort, choice: Mask) -> list[tuple[str, Mask]]:
    names = cohort.recall("pairs")["names"]
    ends = np.cumsum([columns.scaled_columns(cohort, name).sum() for name in names])
    return list(zip(names, np.split(choice, ends[:-1]), strict=True))


@site_step.count("For two columns with many zeros or ones, how many people have another value in both")
def pair_counts(cohort: Cohort) -> Integers:
    cohort.remember("pairs", cohort.recall("pairs") | {"counted": True})
    sides, withheld = _doubtful_here(cohort)
    needed = np.isin(np.arange(len(withheld)), sides // 2)
    values = np.hstack([columns.values_of(cohort, name, part) for name, part in _by_variable(cohort, needed)])
    differs = values[:, (np.cumsum(needed) - 1)[sides // 2]] != sides % 2
    single = np.bincount(cohort.person)[cohort.person] == 1
    shared = _shared(differs[single])
    for person in np.unique(cohort.person[~single]):
        shared += _shared(differs[cohort.person == person]) > 0
    return shared[np.tri(len(sides), k=-1, dtype=bool)].astype(np.int32)


def _shared(differs: Mask) -> Array:
    ones = differs.astype(np.float32)
    return ones.T @ ones


def _withheld(usual: Integers, people: int, shared: Integers | None, thresholds: Thresholds) -> Mask:
    sides, withheld = _doubtful(usual, people, thresholds.min_cell)
    if shared is None:
        return withheld
    rare, column = np.zeros((len(sides), len(sides)), bool), sides // 2
    rare[np.tri(len(sides), k=-1, dtype=bool)] = thresholds.too_few(shared)
    densest_first = np.argsort(usual.reshape(-1, 2).max(axis=1), kind="stable")
    withheld[column[crowded_out(rare, column, densest_first)]] = True
    return withheld


@site_step.each("Which columns are withheld, because their product with another would rest on too few people")
def settle_pairs(cohort: Cohort) -> None:
    usual, pairs = cohort.pooled(usual_counts), cohort.recall("pairs")
    if not pairs or pairs["counted"] != (len(_doubtful_here(cohort)[0]) > 0):
        raise Refusal("counts", "the people whom two sparse columns share must be counted first, and judged once")
    shared = cohort.pooled(pair_counts) if pairs["counted"] else None
    withheld = _withheld(usual, cohort.pooled(census)["people"], shared, Thresholds(min_cell=cohort.rules.min_cell))
    for name, part in _by_variable(cohort, withheld):
        columns.narrow(cohort, name, ~part)
        cohort.remember(f"paired.{name}", pairs["names"])
    cohort.remember("pairs", None)


def require_judged(cohort: Cohort, names: Sequence[str]) -> None:
    """Refuse to multiply these variables' columns with each other, unless all of their pairs were judged."""
    if any(not set(names) <= set(cohort.recall(f"paired.{name}", ())) for name in names):
        raise Refusal("counts", "the people whom two sparse columns share must be counted first")


SITE_STEPS = (usual_counts, pair_counts, settle_pairs)
ROUNDS = len(SITE_STEPS)


async def withhold_rare_pairs(sites: Sites, *variables: PooledColumns) -> list[PooledColumns]:
    """The variables without the columns whose products may not leave. `standardised` then lacks them too."""
    usual = await sites.sum(usual_counts, [variable.name for variable in variables])
    doubtful = _doubtful(usual, sites.people, sites.thresholds.min_cell)[0]
    shared = await sites.sum(pair_counts) if len(doubtful) else None
    await sites.each(settle_pairs)
    withheld = _withheld(usual, sites.people, shared, sites.thresholds)
    parts, judged = np.split(withheld, np.cumsum([len(variable.sd) for variable in variables])[:-1]), []
    for one, part in zip(variables, parts, strict=True):
        if part.all():
            raise Refusal("min_cell", f"{one.name}: all of its {one.unit} are too sparse for their products to be sent")
        notes = one.notes | {WITHHELD: among(one.columns, part)}
        judged.append(
            replace(one, columns=among(one.columns, ~part), mean=one.mean[~part], sd=one.sd[~part], notes=notes)
        )
    return judged
