"""The rounds with which every step begins, before its coordinator is heard.

Sites agree on columns, count people, and pool the design. A site runs no other step until it has
seen these in order and its gate has accepted the counts.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.cohort import Cohort
from computations.contract import SiteStep, site_step
from computations.design import Column, Levels, PooledDesign, cell_columns, design_columns, design_matrix
from computations.layout import Layout, agree
from computations.parameters import Parameters
from computations.sites import Sites
from computations.variables import Variable


def levels_of(variables: Mapping[str, Variable], roster: Sequence[str]) -> Levels:
    return {name: variable.levels for name, variable in variables.items() if variable.levels} | {"site": roster}


def columns_of(parameters: Parameters, levels: Levels) -> list[Column]:
    formula = parameters.design_formula
    return design_columns(formula.terms, formula.intercept, levels) if formula else []


def judged_groups(parameters: Parameters, levels: Levels, reweighted: bool) -> list[tuple[Column, ...]]:
    """The cells of a design and, if `reweighted`, their pairs, each as the columns whose product is non-zero on it."""
    formula = parameters.design_formula
    if formula is None:
        return []
    cells = cell_columns([*formula.terms, *(s for random in formula.random for s in random.slopes)], levels)
    pairs = [pair for pair in itertools.combinations(cells, 2) if pair[0].term != pair[1].term] if reweighted else []
    return [*((cell,) for cell in cells), *pairs]


def census_groups(parameters: Parameters, levels: Levels, reweighted: bool) -> list[tuple[Column, ...]]:
    """XᵀX holds the product of every two columns. It is a mere count only of two indicators without weights."""
    reweighted = reweighted or parameters.is_reweighted
    return [
        group
        for group in judged_groups(parameters, levels, reweighted=True)
        if reweighted or len(group) == 1 or not all(column.is_indicator for column in group)
    ]


@site_step.layout("The names of the columns, or the grid of the images, that supply each variable")
def layouts(cohort: Cohort) -> dict[str, Any]:
    return {name: cohort.layout(name).model_dump() for name in cohort.parameters.used_variables()}


@site_step.count("How many people take part, are left out, and fall into each group of the model")
def census(cohort: Cohort, agreed: dict[str, Any], reweighted: bool) -> dict[str, Any]:
    groups = census_groups(cohort.parameters, levels_of(cohort.variables, cohort.roster), reweighted)
    cells = [group[0] for group in groups if len(group) == 1]
    values = design_matrix(cells, len(cohort), cohort.values)
    members, place = values != 0, {cell: index for index, cell in enumerate(cells)}
    first, second = np.array([[place[cell] for cell in pair] for pair in groups[len(cells) :]], int).reshape(-1, 2).T
    # A number that is the same for all but a few singles them out as an indicator would.
    others = [x != (1 if cell.is_indicator else _most_common(x)) for cell, x in zip(cells, values.T, strict=True)]
    in_both, not_in_both = (counts[first, second] for counts in _joint_counts(cohort, members))
    not_in_both *= reweighted or cohort.parameters.is_reweighted
    held = held_out_rows(cohort)
    return {
        "rows": len(cohort),
        "people": cohort.people(),
        "excluded": dict(cohort.excluded),
        "inside": np.append(_counts(cohort, list(members.T)), in_both),
        "outside": np.append(_counts(cohort, others), not_in_both),
        "split": _counts(cohort, [] if held is None else [~held, held]),
    }


def held_out_rows(cohort: Cohort) -> Mask | None:
    """The split that the step's `holdout` and `seed` declare, if it has one."""
    if (holdout := getattr(cohort.parameters, "holdout", None)) is None:
        return None
    seed = getattr(cohort.parameters, "seed", 0)
    return cohort.cached("opening.held_out", lambda: cohort.held_out(holdout, seed))


def _joint_counts(cohort: Cohort, members: Mask) -> tuple[Integers, Integers]:
    """For every two columns, the people with a row in both, and those with a row that is not."""
    if len(cohort) == cohort.people():
        ones = members.astype(float)
        both = (ones.T @ ones).astype(np.int64)
        return both, len(cohort) - both
    both, rest = np.zeros((2, members.shape[1], members.shape[1]), np.int64)
    for index, column in enumerate(members.T):
        together = members & column[:, None]
        both[index], rest[index] = cohort.people(together), cohort.people(~together)
    return both, rest


def _most_common(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _counts(cohort: Cohort, groups: list[Any]) -> Integers:
    return np.array([cohort.people(members) for members in groups], dtype=np.int64)


@site_step.common_sum("The sum of each term of the model")
def design_sums(cohort: Cohort) -> Array:
    return np.asarray(cohort.design().sum(axis=0))


@site_step.common_sum("Sums of squares and products of the model's terms")
def design_scatter(cohort: Cohort) -> Array:
    mean = cohort.pooled(design_sums) / cohort.pooled(census)["rows"]
    centred = (cohort.design() - mean) / _magnitude(mean)
    return np.asarray((centred.T @ centred)[np.triu_indices(len(mean))])


def _magnitude(mean: Array) -> Array:
    """A power of two that keeps the squares of terms such as icv^2 within the ring."""
    return np.asarray(2.0 ** np.floor(np.log2(np.maximum(np.abs(mean), 1))))


def from_triangle(triangle: Array, size: int) -> Array:
    """The symmetric matrix with these entries at `np.triu_indices`."""
    matrix, upper = np.empty((size, size)), ~np.tri(size, k=-1, dtype=bool)
    matrix[upper] = matrix.T[upper] = triangle
    return matrix


def _pooled_design(columns: list[Column], rows: int, sums: Array, triangle: Array) -> PooledDesign:
    mean = sums / rows
    scatter = from_triangle(triangle, len(mean)) * np.outer(_magnitude(mean), _magnitude(mean))
    return PooledDesign(columns, rows, mean, scatter)


def pooled_design(cohort: Cohort) -> PooledDesign:
    """`sites.design`, as this site has added it up itself."""

    def build() -> PooledDesign:
        columns = columns_of(cohort.parameters, levels_of(cohort.variables, cohort.roster))
        rows = cohort.pooled(census)["rows"]
        return _pooled_design(columns, rows, cohort.pooled(design_sums), cohort.pooled(design_scatter))

    return cohort.cached("opening.design", build)


@site_step.each("A check that no single person decides the fit")
def leverage(cohort: Cohort) -> Any:
    """It takes no arguments, with which the centre could pass the check or probe for a person."""
    design = pooled_design(cohort)
    z = (cohort.design() - design.centre) / design.scale
    return np.einsum("ij,ij->i", z @ np.linalg.pinv(design.gram, 1e-12, hermitian=True), z).max()


def opening_steps(parameters: Parameters) -> list[SiteStep[..., Any]]:
    if parameters.is_private:
        return [layouts, settle]
    if parameters.design_formula is None:
        return [layouts, census]
    return [layouts, census, design_sums, design_scatter, leverage]


@site_step.each("The columns that all sites agreed on")
def settle(cohort: Cohort, agreed: dict[str, Any]) -> None:
    """A private step takes the layouts without a census, since exact counts are not private."""


async def open_step(sites: Sites, parameters: Parameters, reweighted: bool) -> None:
    offered = await sites.collect(layouts)
    for name in parameters.used_variables():
        by_site = {site: Layout.model_validate(offered[site][name]) for site in sites.names}
        sites.layouts[name], warnings = agree(name, by_site)
        sites.warnings += warnings
    agreed = {name: layout.model_dump() for name, layout in sites.layouts.items()}
    if parameters.is_private:
        await sites.each(settle, agreed=agreed)
        return

    counts = await sites.sum(census, agreed=agreed, reweighted=reweighted)
    sites.rows, sites.people, sites.excluded = counts["rows"], counts["people"], counts["excluded"]
    if columns := columns_of(parameters, levels_of(sites.variables, sites.names)):
        sums, triangle = await sites.sum(design_sums), await sites.sum(design_scatter)
        sites.pooled_design = _pooled_design(columns, sites.rows, sums, triangle)
        if not parameters.is_penalised:
            sites.pooled_design.require_full_rank()
        await sites.each(leverage)
