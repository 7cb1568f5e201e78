"""Starting centres that are no one's data.

Random markers are drawn from the pooled mean and leading covariance, and sites count the people nearest
to each. k-means++ on the weighted markers then costs no release. Good starts matter more than in a
pooled analysis, because the rule on movers ends a run before it has converged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.networks.clustering.points import people_in, placed, points_of
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.sites import Sites
from computations.threads import blas_threads

POWER_ROUNDS = 3
MARKER_SPREADS = (1, 0.4, 0.2)
"""Each round draws its markers about the crowded ones of the round before, in pooled standard deviations."""
MARKER_SETS = 12
"""Each set is counted apart and is coarse, with about ten people to a marker."""
TILE_VALUES = 2**17


@site_step.sum("The number, the sum and the sum of squares of all points that are clustered")
def point_sums(cohort: Cohort, name: str, correlation: bool) -> tuple[int, Array, float]:
    points = points_of(cohort, name)
    blocks = (placed(block, correlation) for block in points.blocks())
    sums, squares = zip(*((x.sum(axis=0, dtype=float), np.vecdot(x, x).sum(dtype=float)) for x in blocks), strict=True)
    return len(points.person), np.sum(sums, axis=0), float(sum(squares))


@site_step.sum("The sums of products of all points, multiplied by trial directions")
@blas_threads(1)
def point_scatter(cohort: Cohort, name: str, correlation: bool, mean: Array, directions: Array) -> Array:
    cohort.rules.require_model_size(len(directions))
    product = np.zeros_like(directions)
    for block in points_of(cohort, name).blocks():
        x = placed(block, correlation) - mean.astype(block.dtype)
        product += (directions.astype(x.dtype) @ x.T) @ x
    return product


@site_step.count("How many people lie nearest to each of some random markers")
@blas_threads(1)
def marker_counts(cohort: Cohort, name: str, correlation: bool, mean: Array, basis: Array, markers: Array) -> Integers:
    origin, points = mean @ basis.T, points_of(cohort, name)
    blocks = [placed(block, correlation) @ basis.T.astype(block.dtype) - origin for block in points.blocks()]
    x, (sets, size, _) = _with_ones(np.vstack(blocks)), markers.shape
    counts, parts = np.empty((sets, size), int), -(-len(x) * size // TILE_VALUES)
    for row, weights in zip(counts, _scoring(markers), strict=True):
        nearest = np.concatenate([(tile @ weights).argmin(axis=1) for tile in np.array_split(x, parts)])
        row[:] = people_in(points, nearest, size)
    return counts


def _with_ones(x: Array) -> Array:
    return np.column_stack([x, np.ones(len(x))])


def _scoring(centres: Array) -> Array:
    """The matrix that takes points `_with_ones` to their `distance_scores` in one product."""
    return np.concatenate([-2 * centres.mT, np.vecdot(centres, centres)[..., None, :]], axis=-2)


SITE_STEPS = (point_sums, point_scatter, marker_counts)
ROUNDS = 1 + POWER_ROUNDS + len(MARKER_SPREADS)


@dataclass
class Survey:
    """Weighted markers, in the coordinates of `basis` about `mean`."""

    mean: Array
    basis: Array
    markers: Array
    weights: Array

    @blas_threads(1)
    def starts(self, clusters: int, tries: int, rng: np.random.Generator) -> list[Array]:
        """The distinct solutions for the markers, best first."""
        found: dict[str, Array] = {}
        for _ in range(tries):
            centres, cost = self._lloyd(self._spread_out(clusters, rng))
            found.setdefault(f"{cost:.8e}", centres)
        return [self.mean + found[cost] @ self.basis for cost in sorted(found, key=float)]

    def rough_starts(self, clusters: int, count: int, rng: np.random.Generator) -> Array:
        """Markers drawn by weight alone, which avoid the small clusters that k-means++ seeks out."""
        chosen = rng.choice(self.markers, (count, clusters), p=self.weights / self.weights.sum())
        return np.asarray(self.mean + chosen @ self.basis)

    @cached_property
    def _scoring(self) -> Array:
        return _scoring(self.markers)

    def _distances(self, centres: Array) -> Array:
        """Centres × markers."""
        return np.maximum(_with_ones(centres) @ self._scoring + np.vecdot(centres, centres)[:, None], 0)

    def _spread_out(self, clusters: int, rng: np.random.Generator) -> Array:
        """Greedy k-means++: of a few draws by squared distance, take the one that lowers the cost most."""
        chosen = [rng.choice(len(self.markers), p=self.weights / self.weights.sum())]
        nearest = self._distances(self.markers[chosen])[0]
        while len(chosen) < clusters:
            chance = np.cumsum(self.weights * nearest)
            drawn = np.searchsorted(chance, rng.random(4) * chance[-1])
            after = np.minimum(nearest, self._distances(self.markers[drawn]))
            best = int((after @ self.weights).argmin())
            chosen.append(drawn[best])
            nearest = after[best]
        return np.asarray(self.markers[chosen])

    def _lloyd(self, centres: Array) -> tuple[Array, float]:
        markers = np.ascontiguousarray(_with_ones(self.markers).T)
        weighted = (markers * self.weights).T
        for _ in range(30):
            scores = _scoring(centres).T @ markers
            sums = (scores == scores.min(axis=0)).astype(float) @ weighted
            mass = sums[:, -1:]
            previous, centres = centres, np.where(mass > 0, sums[:, :-1] / np.maximum(mass, 1e-9), centres)
            if np.array_equal(previous, centres):
                break
        return centres, float(self.weights @ self._distances(centres).min(axis=0))


async def survey_points(sites: Sites, name: str, clusters: int, correlation: bool, count: int, mean: Array) -> Survey:
    """Enough of the points' shape to start runs with up to `clusters` centres."""
    rng = sites.rng("markers", name)
    product = rng.standard_normal((min(clusters, mean.size), mean.size))
    for _ in range(POWER_ROUNDS):
        basis = _orthonormal(product)
        product = await sites.sum(point_scatter, name, correlation, mean, basis) / count
    variance, axes = np.linalg.eigh(product @ basis.T)
    if not variance[-1] > 1e-24 * float(mean @ mean):
        raise BadInput("there is nothing to cluster: all points are the same", shareable=True)
    # The symmetric root is unique, so the markers do not depend on the signs that LAPACK picks.
    root = (axes * np.sqrt(np.where(variance > 1e-12 * variance[-1], variance, 0))) @ axes.T
    size = int(np.clip(sites.people // 10, 2 * clusters, 20 * clusters))
    survey = Survey(mean, basis, np.zeros((1, len(basis))), np.ones(1))
    for spread in MARKER_SPREADS:
        markers = rng.choice(survey.markers, (MARKER_SETS, size), p=survey.weights / survey.weights.sum())
        markers += spread * rng.standard_normal(markers.shape) @ root
        counts = (await sites.sum(marker_counts, name, correlation, mean, basis, markers)).ravel()
        # A marker that only an outlier is near would start a cluster that can never be released.
        crowded = counts >= sites.thresholds.min_cell
        kept = crowded if crowded.sum() >= 4 * clusters else counts > 0
        survey = Survey(mean, basis, markers.reshape(-1, len(basis))[kept], counts[kept].astype(float))
    return survey


def _orthonormal(rows: Array) -> Array:
    q, r = np.linalg.qr(rows.T)
    return np.asarray((q * np.where(np.diag(r) < 0, -1, 1)).T)
