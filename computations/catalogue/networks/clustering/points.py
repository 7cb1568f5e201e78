"""What a site clusters, and the geometry that sites and coordinator share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers
from computations.cohort import Cohort
from computations.threads import blas_threads


@dataclass(frozen=True)
class Points:
    """A site's points. A person may have many, as with the windows of a time series."""

    blocks: Callable[[], Iterable[Array]]
    """Yields points × columns, a part at a time and always in the same order."""
    person: Integers
    """For each point, its person as `cohort.person` numbers them."""
    part_of: tuple["Points", Integers] | None = None
    """Where one step clusters a subset of its points too: the whole, and each point's position in it."""

    @property
    def whole_person(self) -> Integers:
        return self.part_of[0].person if self.part_of else self.person

    @property
    def positions(self) -> Integers | slice:
        return self.part_of[1] if self.part_of else slice(None)

    @classmethod
    def of(cls, values: Array, person: Integers) -> "Points":
        return cls(lambda: [values], person)


def points_of(cohort: Cohort, name: str) -> Points:
    """The parameters of a computation that clusters supply its points, through their method `points`."""
    return cohort.cached(f"points.{name}", lambda: cohort.parameters.points(cohort, name))


def people_in(points: Points, labels: Integers, groups: int) -> Integers:
    """How many people have a point with each label."""
    people = int(points.person.max()) + 1
    if people < len(labels):
        labels = np.flatnonzero(np.bincount(points.person * groups + labels)) % groups
    return np.bincount(labels, minlength=groups)


def placed(values: Array, correlation: bool) -> Array:
    """Rows as the distance sees them. Between centred rows of unit length, |x − y|² is 2(1 − r)."""
    if not correlation:
        return values
    centred = values - values.mean(axis=1, keepdims=True)
    length = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    centred /= np.where(length > 0, length, 1)[:, None]
    return np.asarray(centred)


def distance_scores(x: Array, centres: Array) -> Array:
    """Points × centres: the squared distance less the point's own squared length."""
    scores: Array = x @ (-2 * centres.T)
    scores += np.vecdot(centres, centres)
    return scores


def explained(means: Array, points: Integers, correlation: bool) -> float:
    """The sum of the points' squared lengths less the inertia, for clusters with these means and sizes."""
    centres = placed(means, correlation)
    return float(points @ np.vecdot(centres, 2 * means - centres))


def scored_blocks(
    points: Points, runs: Sequence[Array], correlation: bool
) -> Iterator[tuple[Array, Array, list[Array]]]:
    """Each block as read and as placed, with its `distance_scores` to the centres of each run."""
    centres = placed(np.vstack(runs), correlation)
    lengths, ends = np.einsum("ij,ij->i", centres, centres), np.cumsum([len(run) for run in runs])
    for block in points.blocks():
        x = placed(block, correlation)
        centres = centres.astype(x.dtype, copy=False)
        scores = lengths - 2 * (x @ centres.T)
        yield block, x, [scores[:, end - len(run) : end] for run, end in zip(runs, ends, strict=True)]


@blas_threads(1)
def nearest_centres(points: Points, centres: Array, correlation: bool = False) -> Integers:
    """For each point, the position of its nearest centre."""
    return np.concatenate([scores[0].argmin(axis=1) for _, _, scores in scored_blocks(points, [centres], correlation)])
