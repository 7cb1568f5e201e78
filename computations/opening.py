"""The rounds with which every step begins, before its coordinator is heard.

Sites agree on columns, count people, and pool the design. A site runs no other step until it has
seen these in order and its gate has accepted the counts.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from computations.arrays import Array, Integers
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
    """The groups that the cell rule judges, each as the columns whose product is non-zero on it."""
    formula = parameters.design_formula
    if formula is None:
        return []
    cells = cell_columns([*formula.terms, *(s for random in formula.random for s in random.slopes)], levels)
    pairs = [pair for pair in itertools.combinations(cells, 2) if pair[0].term != pair[1].term] if reweighted else []
    return [*((cell,) for cell in cells), *pairs]


@site_step.collect("The names of the columns, or the grid of the images, that supply each variable")
def layouts(cohort: Cohort) -> dict[str, Any]:
    return {name: cohort.layout(name).model_dump() for name in cohort.parameters.used_variables()}


@site_step.count("How many people take part, are left out, and fall into each group of the model")
def census(cohort: Cohort, agreed: dict[str, Any], reweighted: bool) -> dict[str, Any]:
    groups = judged_groups(cohort.parameters, levels_of(cohort.variables, cohort.roster), reweighted)
    cells = [group[0] for group in groups if len(group) == 1]
    value = dict(zip(cells, design_matrix(cells, len(cohort), cohort.values).T, strict=True))
    inside = [np.logical_and.reduce([value[cell] != 0 for cell in group]) for group in groups]
    # A number that is the same for all but a few singles them out as an indicator would.
    outside = [
        ~members if len(group) > 1 or group[0].is_indicator else value[group[0]] != _most_common(value[group[0]])
        for group, members in zip(groups, inside, strict=True)
    ]
    return {
        "rows": len(cohort),
        "people": cohort.people(),
        "excluded": dict(cohort.excluded),
        "inside": _counts(cohort, inside),
        "outside": _counts(cohort, outside),
    }


def _most_common(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _counts(cohort: Cohort, groups: list[Any]) -> Integers:
    return np.array([cohort.people(members) for members in groups], dtype=np.int64)


@site_step.sum("The sum of each term of the model")
def design_sums(cohort: Cohort) -> Array:
    return np.asarray(cohort.design().sum(axis=0))


@site_step.sum("Sums of squares and products of the model's terms")
def design_scatter(cohort: Cohort, mean: Array) -> Array:
    centred = (cohort.design() - mean) / _magnitude(mean)
    return centred.T @ centred


def _magnitude(mean: Array) -> Array:
    """A power of two that keeps the squares of terms such as icv^2 within the ring."""
    return np.asarray(2.0 ** np.floor(np.log2(np.maximum(np.abs(mean), 1))))


@site_step.each("A check that no single person decides the fit")
def leverage(cohort: Cohort, centre: Array, scale: Array, inverse: Array) -> Any:
    z = (cohort.design() - centre) / scale
    return np.einsum("ij,ij->i", z @ inverse, z).max()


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
        mean = await sites.sum(design_sums) / sites.rows
        scatter = await sites.sum(design_scatter, mean) * np.outer(_magnitude(mean), _magnitude(mean))
        sites.pooled_design = design = PooledDesign(columns, sites.rows, mean, scatter)
        if not parameters.is_penalised:
            design.require_full_rank()
        await sites.each(leverage, design.centre, design.scale, np.linalg.pinv(design.gram, 1e-12, hermitian=True))
