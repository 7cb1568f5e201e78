"""The cell rule for outcomes within the groups of a design.

XᵀY holds an outcome's sum in each group, so an outcome that is zero for most people can rest on one
person there although many have it overall.
"""

import numpy as np

from computations.arrays import Integers, Mask
from computations.catalogue.statistics.differing import Differing
from computations.cohort import Cohort
from computations.design import cell_columns, design_matrix
from computations.opening import levels_of
from computations.sites import Thresholds


def cell_members(cohort: Cohort) -> tuple[Mask, Mask]:
    """Groups × rows, reference levels included, and which of the groups lie within one site."""
    formula = cohort.parameters.design_formula
    cells = cell_columns(formula.all_terms, levels_of(cohort.variables, cohort.roster))
    members, of_site = [], []
    for cell, values in zip(cells, design_matrix(cells, len(cohort), cohort.values).T, strict=True):
        # A number may be a category in disguise, coded 0 and 1, 1 and 2, or −1 and 1.
        groups = [values != 0] if cell.is_indicator else [values != 0, values == 0, values == 1, values != 1]
        members += groups
        of_site += [any(factor.variable == "site" for factor, _ in cell.parts)] * len(groups)
    if any(random.group == "site" for random in formula.random):
        members, of_site = [*members, np.ones(len(cohort), bool)], [*of_site, True]
    return np.array(members, bool).reshape(len(of_site), len(cohort)), np.array(of_site, bool)


def design_groups(cohort: Cohort) -> Mask:
    """Groups × rows: those on whom each column of the design is non-zero, reference levels included."""
    formula = cohort.parameters.design_formula
    cells = cell_columns(formula.all_terms if formula else [], levels_of(cohort.variables, cohort.roster))
    return np.asarray(design_matrix(cells, len(cohort), cohort.values).T != 0)


def differing_by_cell(cohort: Cohort, members: Mask, columns: Mask, name: str | None = None) -> Integers:
    """Groups × 2 × `columns`: the people with a value other than 0, and other than 1. It reads the outcomes again."""
    size = int(columns.sum())
    groups = [Differing(size) for _ in members]
    for rows, y in cohort.blocks(name or cohort.parameters.outcomes, columns) if size and groups else ():
        for group, inside in zip(groups, members[:, rows], strict=True):
            group.add(cohort.person[rows][inside], y[inside])
    return np.array([group.counts for group in groups], np.int32).reshape(len(groups), 2, size)


def too_few_in_a_cell(sizes: Integers, by_cell: Integers, thresholds: Thresholds) -> Mask:
    """The columns that the pooled `differing_by_cell` withholds, in groups of these pooled sizes."""
    # The census has refused any real group that is smaller: these are a few who happen to have a 0 or a 1.
    return np.asarray(thresholds.too_few(by_cell[sizes >= thresholds.min_cell]).any(axis=(0, 1)))


def at_risk(differing: Integers, rows: int, people: int, smallest: int, min_cell: int) -> Mask:
    """The columns with enough zeros, or ones, to leave too few people in a group of `smallest`.

    With repeated visits, a person's values may all lie outside a group, and counts of people bound nothing.
    """
    return np.asarray((smallest - (people - differing) < min_cell).any(axis=0) | (rows > people))
