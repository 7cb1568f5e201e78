"""How well a classifier does on held-out people, overall and in groups. Only counts leave a site."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers, Mask
from computations.catalogue.learning.fairness import add_fairness
from computations.catalogue.learning.scores import class_counts, held_out_result
from computations.catalogue.learning.settings import Training
from computations.catalogue.learning.shards import Role, roles
from computations.cohort import Cohort
from computations.contract import SiteStep, site_step
from computations.errors import BadInput
from computations.parameters import Uses
from computations.results import Result
from computations.sites import Sites
from computations.variables import Variable


class Classifier(Training):
    label: Annotated[str, Uses("category")] = Field(
        description="What to predict. Of two levels, the second is positive."
    )
    fairness: Annotated[tuple[str, ...], Uses("category", "number")] = Field(
        (), max_length=10, description='Also score the groups of these variables, such as ["sex", "age", "site"].'
    )
    bands: dict[str, Annotated[tuple[float, ...], Field(min_length=1, max_length=20)]] = Field(
        {},
        description="Where a number in fairness is cut into groups, such as { age = [50, 70] }. By default 40 and 65.",
    )

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if self.label == "site":
            raise BadInput("label: the site cannot be predicted, since each class would be one site's people")
        if self.fairness and not self.holdout:
            raise BadInput("fairness: groups are scored on held-out people, so give a holdout")
        for name, edges in self.bands.items():
            if name not in self.fairness or name == "site" or variables[name].levels:
                raise BadInput(f"bands: {name} is not a number that fairness names")
            if any(low >= high for low, high in pairwise(edges)):
                raise BadInput(f"bands: the cuts of {name} must rise")

    def may_be_missing(self, site: str) -> set[str]:
        return set(self.fairness) - {self.label, *self.selections()}

    def labelled(self, cohort: Cohort) -> Mask:
        return cohort.category(self.label) >= 0

    def _cuts(self, name: str) -> tuple[float, ...]:
        return self.bands.get(name, (40, 65))

    def group_names(self, name: str, variable: Variable) -> list[str]:
        cuts = self._cuts(name)
        bands = [f"under {cuts[0]:g}", *(f"{a:g} to under {b:g}" for a, b in pairwise(cuts)), f"{cuts[-1]:g} and over"]
        return [*(variable.levels or bands), "not recorded"]

    def groups(self, cohort: Cohort, name: str) -> Integers:
        """Positions in `group_names`, with -1 for its last."""
        if cohort.variables[name].levels:
            return cohort.category(name)
        return np.where(np.isnan(cohort.number(name)), -1, np.digitize(cohort.number(name), self._cuts(name)))

    @property
    def scores_sites(self) -> bool:
        return "site" in self.fairness


@site_step.count("How many of the people who train are in each class", once=True)
def count_classes(cohort: Cohort) -> Integers:
    parameters = cohort.parameters
    classes = np.arange(len(cohort.variables[parameters.label].levels))
    members = (cohort.category(parameters.label)[:, None] == classes) & (roles(cohort) == Role.LABELLED)[:, None]
    return np.asarray(cohort.people(members))


def require_classes(cohort: Cohort) -> None:
    """The gradient of a class's output unit is a sum over its people, so the cell rule judges each class."""
    label = cohort.parameters.label
    names = [f"training people with {label}[{level}]" for level in cohort.variables[label].levels]
    cohort.rules.require_cells(counts := cohort.pooled(count_classes), names)
    if np.count_nonzero(counts) < 2:
        raise BadInput(f"{label}: the people who train must be of at least two classes", shareable=True)


def prediction_columns(probabilities: Array, levels: Sequence[str]) -> dict[str, Any]:
    predicted = ["" if np.isnan(row).any() else levels[row.argmax()] for row in probabilities]
    return {"predicted": predicted} | {f"p[{level}]": p for level, p in zip(levels, probabilities.T, strict=True)}


def scored_people(cohort: Cohort, weights: Array, rows: Integers) -> tuple[Array, Integers]:
    """Each person's probabilities, averaged over their rows with the label of the first, and that first row."""
    labels, classes = cohort.category(cohort.parameters.label), len(cohort.variables[cohort.parameters.label].levels)
    if not len(rows):
        return np.empty((0, classes)), rows
    _, first, person = np.unique(cohort.person[rows], return_index=True, return_inverse=True)
    alike = labels[rows] == labels[rows[first]][person]
    sums = np.zeros((len(first), classes))
    np.add.at(sums, person[alike], cohort.parameters.learner(cohort).outputs(weights, rows[alike]))
    return sums / sums.sum(axis=1, keepdims=True), rows[first]


def _counts_by_group(cohort: Cohort, weights: Array, groupings: Mapping[str, tuple[Integers, int]]) -> dict[str, Any]:
    probabilities, rows = scored_people(cohort, weights, np.flatnonzero(roles(cohort) == Role.HELD_OUT))
    labels = cohort.category(cohort.parameters.label)[rows]
    return {
        name: [class_counts(probabilities[inside], labels[inside]) for inside in group[rows] % size == np.c_[:size]]
        for name, (group, size) in groupings.items()
    }


@site_step.count("How many held-out people have each label, prediction and score, overall and by group", once=True)
def held_out_counts(cohort: Cohort, weights: Array) -> dict[str, Any]:
    parameters: Classifier = cohort.parameters
    groupings = {
        name: (parameters.groups(cohort, name), len(parameters.group_names(name, cohort.variables[name])))
        for name in parameters.fairness
        if name != "site"
    }
    return _counts_by_group(cohort, weights, {"": (np.zeros(len(cohort), int), 1)} | groupings)


@site_step.count("How many held-out people at this very site have each label, prediction and score", once=True)
def held_out_counts_by_site(cohort: Cohort, weights: Array) -> list[dict[str, Integers]]:
    parameters = cohort.parameters
    counts: list[dict[str, Integers]] = _counts_by_group(
        cohort, weights, {"site": (cohort.category("site"), len(cohort.roster))}
    )["site"]
    asked = "site" in parameters.fairness or cohort.site == getattr(parameters, "adapt_to", None)
    return [{name: values * asked for name, values in one.items()} for one in counts]


def evaluation_steps(parameters: Classifier) -> list[SiteStep[..., Any]]:
    by_site: list[SiteStep[..., Any]] = [held_out_counts_by_site] if parameters.scores_sites else []
    return [count_classes, *([held_out_counts, *by_site] if parameters.holdout else [])]


async def evaluate(sites: Sites, parameters: Classifier, weights: Array) -> tuple[Result, dict[str, Any]]:
    """The result so far, and the counts of each site that was scored."""
    if not parameters.holdout:
        return Result(warnings=["Nobody was held out, so the model is untested. Give a holdout to score it."]), {}
    counts = await sites.sum(held_out_counts, weights)
    levels = sites.variables[parameters.label].levels
    result = held_out_result(overall := counts.pop("")[0], levels, sites.thresholds)
    groups = {
        name: list(zip(parameters.group_names(name, sites.variables[name]), counts[name], strict=True))
        for name in counts
    }
    by_site = {}
    if parameters.scores_sites:
        by_site = dict(zip(sites.names, await sites.sum(held_out_counts_by_site, weights), strict=True))
    if "site" in parameters.fairness:
        groups["site"] = list(by_site.items())
    if result.tables:
        add_fairness(result, overall, groups, levels, sites.thresholds)
    return result, by_site
