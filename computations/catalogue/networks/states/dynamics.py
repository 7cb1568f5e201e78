"""How each subject moves among the states, and group tests of it. The measures stay at the site."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.networks.clustering import nearest_centres
from computations.catalogue.networks.states.site_windows import site_windows
from computations.catalogue.statistics.least_squares import least_squares
from computations.catalogue.statistics.outcome_cells import design_groups
from computations.catalogue.statistics.outcomes import Moments, releasable
from computations.cohort import Cohort
from computations.contract import site_step
from computations.layout import Layout
from computations.results import Result, Table
from computations.sites import Sites, Thresholds


def measure_names(states: int) -> list[str]:
    return [f"{kind}_{state + 1}" for kind in ("occupancy", "dwell") for state in range(states)] + ["transitions"]


def measure(labels: Integers, states: int, interval: float) -> tuple[Array, Integers]:
    """The values of `measure_names`, and the changes of state as from × to. A state never entered has no dwell."""
    changed = np.flatnonzero(np.diff(labels))
    changes = np.bincount(labels[changed] * states + labels[changed + 1], minlength=states**2).reshape(states, states)
    windows = np.bincount(labels, minlength=states)
    visits = changes.sum(axis=0) + (np.arange(states) == labels[0])
    rate = 60 * len(changed) / (interval * max(len(labels) - 1, 1))
    return np.concatenate([windows / len(labels), interval * windows / np.maximum(visits, 1), [rate]]), changes


@site_step.count("How many people enter each state, in all and in each group, and how many change state", once=True)
def state_counts(cohort: Cohort, centres: Array) -> tuple[Integers, Integers]:
    windows, states = site_windows(cohort), len(centres)
    labels = nearest_centres(windows.points["windows"], centres, cohort.parameters.distance == "correlation")
    courses = np.split(labels, windows.ends[:-1])
    measured = [measure(course, states, interval) for course, interval in zip(courses, windows.intervals, strict=True)]
    measures, changes = (np.array(part) for part in zip(*measured, strict=True))
    cohort.remember("measures", measures)
    _keep(cohort, measures, changes, courses)
    differing = np.array([cohort.people(measures != 0), cohort.people(measures != 1), np.zeros(measures.shape[1], int)])
    by_group = [cohort.people(group[:, None] & (measures != 0)) for group in design_groups(cohort)]
    return np.vstack([differing, *by_group]), cohort.people(changes.reshape(len(cohort), -1) > 0).reshape(
        states, states
    )


def _keep(cohort: Cohort, measures: Array, changes: Integers, courses: list[Integers]) -> None:
    states = changes.shape[1]
    names = measure_names(states)
    if cohort.parameters.output:
        cohort.workspace.add_values(cohort.parameters.output, cohort.subjects, measures, names)
    pairs = {f"{a + 1}_to_{b + 1}": changes[:, a, b] for a in range(states) for b in range(states) if a != b}
    sequences = np.zeros((len(courses), max(map(len, courses))), np.int8)
    for sequence, course in zip(sequences, courses, strict=True):
        sequence[: len(course)] = course + 1
    tables = [
        Table("dynamics", "Dynamics", {"subject": cohort.subjects, **dict(zip(names, measures.T, strict=True))}),
        Table("transitions", "Changes of state", {"subject": cohort.subjects, **pairs}),
    ]
    text = (
        "This site's subjects in the pooled states. sequences.npy has the state of each window, with a row for each "
        "row of the tables and 0 after a series ends. None of this has left the site."
    )
    cohort.workspace.keep(Result(text, tables, files={"sequences.npy": sequences}))


def releasable_measures(differing: Integers, thresholds: Thresholds) -> Mask:
    """Occupancies add up to 1, so one that is withheld takes the rarest of the others with it."""
    allowed = releasable(differing, thresholds)
    occupancies = allowed[: len(allowed) // 2]
    entered = differing[0, : len(occupancies)]
    if not occupancies.all():
        occupancies[np.where(occupancies & (entered > 0), entered, np.inf).argmin()] = False
    return allowed


def _released(cohort: Cohort) -> Array:
    allowed = releasable_measures(cohort.pooled(state_counts)[0], Thresholds(min_cell=cohort.rules.min_cell))
    return np.asarray(cohort.recall("measures")[:, allowed])


@site_step.sum("The sums of occupancy, dwell time and transitions", once=True)
def measure_sums(cohort: Cohort) -> Array:
    return np.asarray(_released(cohort).sum(axis=0))


@site_step.sum("Sums of squares of these measures, and of their products with the model's terms", once=True)
def measure_products(cohort: Cohort, mean: Array, design_mean: Array, scale: Array) -> tuple[Array, Array]:
    centred = _released(cohort) - mean
    return ((cohort.design() - design_mean) / scale).T @ centred, (centred**2).sum(axis=0)


SITE_STEPS = (state_counts, measure_sums, measure_products)


@dataclass
class Dynamics:
    names: list[str]
    released: Mask
    moments: Moments
    changers: Integers
    """From × to: how many people make this change of state."""

    def spread(self, values: Array) -> Array:
        full = np.full(len(self.names), np.nan)
        full[self.released] = values
        return full

    def tests(self, sites: Sites) -> Result:
        from computations.catalogue.statistics.estimates import Estimates

        fit = least_squares(sites.design, self.moments)
        notes = {
            "withheld: it would single out too few people": ~self.released,
            "not estimable: the same for everyone": self.spread(self.moments.varies.astype(float)) == 0,
        }
        layout = Layout(names=tuple(self.names))
        terms = sites.design.names
        estimates = Estimates(layout, self.released, terms, fit.estimate, fit.se, fit.df, sites.rows, notes)
        return estimates.result(np.empty(0))


async def pool_dynamics(sites: Sites, centres: Array) -> Dynamics:
    differing, changers = await sites.sum(state_counts, centres)
    mean = await sites.sum(measure_sums) / sites.rows
    design_mean, scale = (sites.design.mean, sites.design.scale) if sites.pooled_design else (np.empty(0), np.empty(0))
    products, squares = await sites.sum(measure_products, mean, design_mean, scale)
    moments = Moments(sites.rows, mean, products * scale[:, None], squares)
    return Dynamics(measure_names(len(centres)), releasable_measures(differing, sites.thresholds), moments, changers)
