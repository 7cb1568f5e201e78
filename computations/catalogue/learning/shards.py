"""Who is in which released sum.

A keyed hash puts each training person into a bucket. From the pooled counts, every site merges the
buckets into the same shards of at least a cell each. Batches, folds and the validation set are
unions of shards, so two totals differ by nobody or by at least a cell, however they are combined.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Integers, Mask
from computations.cohort import Cohort
from computations.contract import site_step
from computations.opening import census, held_out_rows
from computations.sites import Sites

BUCKETS = 1024
_BUCKET_SEED = 2**31
"""A multiple is added to the step's seed, so that buckets are independent of the held-out split."""


class Role(IntEnum):
    LABELLED = 0
    PSEUDO_LABELLED = 1
    UNLABELLED = 2
    HELD_OUT = 3
    IGNORED = 4


_ROLE_NAMES = ("training", "pseudo-labelled", "unlabelled", "held out", "not used")
_SHARDED = (Role.LABELLED, Role.PSEUDO_LABELLED)


def held_out(cohort: Cohort) -> Mask:
    held = held_out_rows(cohort)
    return np.zeros(len(cohort), bool) if held is None else held


def roles(cohort: Cohort) -> Integers:
    """A person has one role, apart from rows that are ignored."""
    usable = cohort.recall("usable", np.ones(len(cohort), bool))
    labelled, held = cohort.parameters.labelled(cohort) & usable, held_out(cohort)
    spare = usable & ~held & ~np.isin(cohort.person, cohort.person[labelled])
    guessed = cohort.recall("pseudo_labels", np.full(len(cohort), -1)) >= 0
    return np.select(
        [labelled & held, labelled, spare & guessed, spare],
        [Role.HELD_OUT, Role.LABELLED, Role.PSEUDO_LABELLED, Role.UNLABELLED],
        Role.IGNORED,
    )


def role_names(cohort: Cohort) -> list[str]:
    return [_ROLE_NAMES[role] for role in roles(cohort)]


def row_keys(cohort: Cohort) -> NDArray[np.uint64]:
    """The person's keyed hash in the upper 48 bits, and the number of the visit below.

    The hash changes with the number who train. Otherwise the people by whom two runs differ, enough in all, would be
    spread over the same folds and batches, a few in each.
    """

    def keys() -> NDArray[np.uint64]:
        order = np.argsort(cohort.person, kind="stable")
        visit = np.empty(len(cohort), np.uint64)
        visit[order] = np.arange(len(cohort)) - np.searchsorted(cohort.person[order], cohort.person[order])
        counts = cohort.pooled(census)
        training = int(counts["split"][0] if len(counts["split"]) else counts["people"])
        hashes = (cohort.draw(cohort.parameters.seed + _BUCKET_SEED * (1 + training)) * 2**48).astype(np.uint64)
        return np.asarray(hashes << np.uint64(16) | visit)

    return cohort.cached("row_keys", keys)


def _buckets(cohort: Cohort) -> Integers:
    return (row_keys(cohort) // np.uint64(2**64 // BUCKETS)).astype(int)


@site_step.count("How many people are held out, and how many train in each of 1,024 random groups")
def count_people(cohort: Cohort) -> dict[str, Any]:
    cohort.remember("countings", cohort.recall("countings", 0) + 1)
    role, bucket = roles(cohort), _buckets(cohort)
    rows = [np.flatnonzero(role == one) for one in _SHARDED]
    firsts = [members[np.unique(cohort.person[members], return_index=True)[1]] for members in rows]
    return {
        "rows": np.stack([np.bincount(bucket[members], minlength=BUCKETS) for members in rows]),
        "people": np.stack([np.bincount(bucket[members], minlength=BUCKETS) for members in firsts]),
        "unlabelled": cohort.people(role == Role.UNLABELLED),
        "held_out": cohort.people(role == Role.HELD_OUT),
    }


def cut(sizes: Integers, least: int) -> Integers:
    """Number consecutive runs of items whose sizes add up to `least`. A short last run joins the one before."""
    runs, run, held = np.empty(len(sizes), int), 0, 0
    for index, size in enumerate(sizes.tolist()):
        runs[index], held = run, held + size
        if held >= least:
            run, held = run + 1, 0
    return np.minimum(runs, max(run - 1, 0))


@dataclass(frozen=True)
class Shards:
    of_bucket: Integers
    """Labelled and pseudo-labelled × buckets. -1 where there are too few people for a shard."""
    people: Integers
    rows: Integers
    unlabelled: int
    held_out: int

    @classmethod
    def of(cls, counts: dict[str, Any], min_cell: int) -> "Shards":
        of_bucket = np.full(counts["people"].shape, -1)
        for kind, people in enumerate(counts["people"]):
            if people.sum() >= min_cell:
                of_bucket[kind] = of_bucket.max() + 1 + cut(people, min_cell)
        used = of_bucket >= 0
        people, rows = (np.bincount(of_bucket[used], counts[name][used]).astype(int) for name in ("people", "rows"))
        return cls(of_bucket, people, rows, counts["unlabelled"], counts["held_out"])

    @property
    def all(self) -> Integers:
        return np.arange(len(self.people))

    def batches(self, shards: Integers, least: int, rng: np.random.Generator) -> list[Integers]:
        shuffled = rng.permutation(shards)
        return np.split(shuffled, np.flatnonzero(np.diff(cut(self.people[shuffled], least))) + 1)

    def set_aside(self, shards: Integers, share: float) -> tuple[Integers, Integers]:
        """The rest, and about `share` of the labelled people, who stay the same when pseudo-labels are added."""
        labelled = shards[shards <= self.of_bucket[Role.LABELLED].max()]
        chosen = labelled[: round(share * len(labelled))]
        return np.setdiff1d(shards, chosen), chosen


async def make_shards(sites: Sites) -> Shards:
    return Shards.of(await sites.sum(count_people), sites.thresholds.min_cell)


def own_shards(cohort: Cohort) -> tuple[Shards, Integers]:
    """The shards as this site works them out, and the shard of each of its rows, or -1."""

    def assign() -> tuple[Shards, Integers]:
        shards, role = Shards.of(cohort.pooled(count_people), cohort.rules.min_cell), roles(cohort)
        sharded = np.isin(role, _SHARDED)
        return shards, np.where(sharded, shards.of_bucket[role * sharded, _buckets(cohort)], -1)

    return cohort.cached(f"shards.{cohort.recall('countings')}", assign)


def members(cohort: Cohort, chosen: Integers) -> Integers:
    """This site's rows in the chosen shards."""
    shard = own_shards(cohort)[1]
    return np.flatnonzero((shard >= 0) & np.isin(shard, chosen))


def update_members(cohort: Cohort, chosen: Integers) -> tuple[Integers, int]:
    """`members` for a model update, which the gate must allow, with the pooled number of rows."""
    shards = own_shards(cohort)[0]
    inside = np.isin(shards.all, chosen)
    cohort.rules.require_update(int(shards.people[inside].sum()))
    return members(cohort, chosen), int(shards.rows[inside].sum())
