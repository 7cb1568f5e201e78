"""The cell rule for ridge's sums of products in each fold.

With the inputs' sums, the product of x and y gives the sum of (x − a)(y − b), for a and b in {0, 1}. Those who differ
from a in x and from b in y may be few, although each input alone has many. A *side* is an input with one such value.
"""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Integers, Mask
from computations.catalogue.learning.normalisation import count_inputs, people_marked, withheld_inputs
from computations.catalogue.learning.shards import members, own_shards
from computations.catalogue.statistics.crowding import crowded_out
from computations.cohort import Cohort
from computations.contract import site_step
from computations.sites import Sites, Thresholds


@dataclass(frozen=True)
class Sides:
    """Those whose pairs must be counted. Most data has none."""

    value: Integers
    column: Integers
    people: Integers
    is_indicator: Mask

    @classmethod
    def of(cls, counts: Integers, people: Integers, min_cell: int) -> "Sides":
        """From the total of `count_inputs` and each fold's people. Sides of n and m people share n + m − all."""
        everyone, differing = people[:, None, None], counts[:, :2]
        partial = (differing > 0) & (differing < everyone) & ~withheld_inputs(counts, min_cell)
        fewest = np.where(partial, differing, everyone).min(axis=(1, 2), keepdims=True)
        value, column = np.nonzero((partial & (differing + fewest - everyone < min_cell)).any(axis=0))
        is_indicator = (differing.sum(axis=1) == people[:, None]).all(axis=0)
        return cls(value, column, differing.sum(axis=0)[value, column], is_indicator[column])

    def withheld(self, shared: Integers, min_cell: int) -> Integers:
        """The inputs that are crowded out in some fold. The product of two indicators is a mere count."""
        rare = np.zeros((len(self.column),) * 2, bool)
        rare[np.triu_indices(len(rare), 1)] = Thresholds(min_cell=min_cell).too_few(shared).any(axis=0)
        rare &= ~np.outer(self.is_indicator, self.is_indicator)
        return self.column[crowded_out(rare, self.column, self.column[np.argsort(-self.people, kind="stable")])]


def _own_sides(cohort: Cohort) -> Sides:
    people = np.array([own_shards(cohort)[0].people[fold].sum() for fold in cohort.recall("moment_groups")])
    return Sides.of(cohort.pooled(count_inputs), people, cohort.rules.min_cell)


@site_step.count("For two inputs with many zeros or ones, how many people of each fold have another value in both")
def count_shared(cohort: Cohort) -> Integers:
    sides, counts = _own_sides(cohort), []
    for rows in (members(cohort, fold) for fold in cohort.recall("moment_groups")):
        differs = cohort.parameters.observations(cohort)[rows, 0][:, sides.column] != sides.value
        pairs = [
            people_marked(cohort, rows, differs[:, one + 1 :] & differs[:, [one]]) for one in range(len(differs.T))
        ]
        counts.append(np.concatenate(pairs))
    return np.array(counts)


def own_verdict(cohort: Cohort) -> Integers:
    """The inputs whose products may not leave, by counts that this site has added up itself."""
    sides = _own_sides(cohort)
    return sides.withheld(cohort.pooled(count_shared), cohort.rules.min_cell) if len(sides.column) else sides.column


async def pooled_verdict(sites: Sites, counts: Integers, people: Integers) -> Integers:
    sides = Sides.of(counts, people, min_cell := sites.thresholds.min_cell)
    return sides.withheld(await sites.sum(count_shared), min_cell) if len(sides.column) else sides.column
