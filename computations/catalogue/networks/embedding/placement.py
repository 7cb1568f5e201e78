"""A site's subjects on the shared map. The site keeps their places, and names its outliers."""

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.networks.clustering.points import distance_scores
from computations.catalogue.networks.embedding.layout import place
from computations.catalogue.networks.embedding.neighbourhoods import coordinates
from computations.cohort import Cohort
from computations.contract import site_step
from computations.figures import Plot, Trace
from computations.opening import levels_of
from computations.results import Result, Table

OUTLIER_Z = 3
NAMED_OUTLIERS = 30


def _remoteness(cohort: Cohort, references: Array) -> Array:
    """The log of each row's distance to its nearest reference point."""
    x = coordinates(cohort)
    distance = np.linalg.norm(x - references[distance_scores(x, references).argmin(axis=1)], axis=1)
    return np.asarray(np.log(distance + 0.01 * references.std()))


@site_step.sum("The sum, and sum of squares, of the log distances to the nearest reference point", once=True)
def remoteness_sums(cohort: Cohort, references: Array) -> tuple[float, float]:
    values = _remoteness(cohort, references)
    return float(values.sum()), float(values @ values)


def _groups(cohort: Cohort) -> tuple[Integers, list[str]]:
    if (name := cohort.parameters.colour_by) is None:
        return np.zeros(len(cohort), int), ["everyone"]
    return cohort.category(name), list(levels_of(cohort.variables, cohort.roster)[name])


@site_step.count("How many people of each group lie in each part of the map", once=True)
def map_counts(
    cohort: Cohort, references: Array, positions: Array, bins: Array, usual: tuple[float, float]
) -> Integers:
    """Groups × bins. `usual` is the pooled mean and standard deviation of the remoteness."""
    places, (group, levels) = place(coordinates(cohort), references, positions), _groups(cohort)
    cohort.remember("places", places)
    _keep(cohort, places, positions, (_remoteness(cohort, references) - usual[0]) / usual[1])
    # Someone with several visits counts once in a group, at the first.
    first = np.unique(cohort.person * len(levels) + group, return_index=True)[1]
    cells = group[first] * len(bins) + distance_scores(places[first], bins).argmin(axis=1)
    return np.bincount(cells, minlength=len(levels) * len(bins)).reshape(len(levels), len(bins))


@site_step.collect("Each subject's place on the map and their group, without an id", once=True)
def individual_places(cohort: Cohort) -> Array:
    """Rows of x, y and group, sorted so that their order says nothing."""
    rows = np.column_stack([cohort.recall("places"), _groups(cohort)[0]])
    return np.asarray(rows[np.lexsort(rows.T)])


def _keep(cohort: Cohort, places: Array, positions: Array, z: Array) -> None:
    (group, levels), subjects, outlier = _groups(cohort), np.array(cohort.subjects), z > OUTLIER_Z
    if cohort.parameters.output:
        cohort.workspace.add_values(cohort.parameters.output, cohort.subjects, places, ["x", "y"])
    columns = {"subject": subjects, "x": places[:, 0], "y": places[:, 1], "group": np.array(levels)[group]}
    caption = "Remoteness is the z score, among all sites' subjects, of the log distance to the nearest reference."
    table = Table("embedding", "Places", columns | {"remoteness": z, "outlier": outlier}, caption)
    worst = np.argsort(-z)[: min(int(outlier.sum()), NAMED_OUTLIERS)]
    traces = [Trace.through(levels[code], places[group == code], "points") for code in np.unique(group)]
    traces.insert(0, Trace.through("reference points", positions, "backdrop"))
    if worst.size:
        traces.append(Trace.through("outliers", places[worst], "points", names=subjects[worst].tolist()))
    figure = Plot("This site on the shared map", traces, "t-SNE 1", "t-SNE 2", square=True)
    result = Result("This site's subjects on the shared map.", [table], figures=[figure])
    if worst.size:
        others = " and others" * int(outlier.sum() > worst.size)
        result.warnings.append(f"Unlike anyone else, so worth a look: {', '.join(subjects[worst])}{others}.")
    cohort.workspace.keep(result)
