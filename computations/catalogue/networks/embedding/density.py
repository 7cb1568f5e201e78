"""How many people of each group lie where on the map, in bins that keep the cell rule."""

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.networks.clustering.points import distance_scores

PIXELS = 160


def spread_out(positions: Array, count: int) -> Array:
    """At most `count` of the positions, each the furthest from those before it."""
    chosen, nearest = [0], np.full(len(positions), np.inf)
    while len(chosen) < min(count, len(positions)):
        nearest = np.minimum(nearest, np.linalg.norm(positions - positions[chosen[-1]], axis=1))
        chosen.append(int(nearest.argmax()))
    return positions[chosen]


def merged_bins(bins: Array, counts: Integers, min_cell: int) -> tuple[Array, Integers]:
    """The smallest bin joins its nearest until each holds `min_cell` people. A smaller group has no bins.

    A merged bin lies at the plain mean of its parts, since a weighted one would give their counts away.
    """
    places, people = bins[counts > 0], counts[counts > 0]
    parts = np.ones(len(people))
    while len(people) > 1 and people.min() < min_cell:
        small, others = int(people.argmin()), np.arange(len(people)) != people.argmin()
        into = int(np.where(others, np.linalg.norm(places - places[small], axis=1), np.inf).argmin())
        places[into] = np.average(places[[into, small]], axis=0, weights=parts[[into, small]])
        people[into] += people[small]
        parts[into] += parts[small]
        places, people, parts = places[others], people[others], parts[others]
    return places[people >= min_cell], people[people >= min_cell]


def smoothed(places: Array, people: Integers, bins: Array) -> Array:
    """A square picture of the bins' people over the whole map, top row first, scaled to a peak of 1."""
    gaps = distance_scores(bins, bins) + (bins**2).sum(axis=1, keepdims=True)
    np.fill_diagonal(gaps, np.inf)
    reach = float(np.ptp(bins, axis=0).max()) / 2
    width = min(max(float(np.sqrt(np.median(gaps.min(axis=1)).clip(0))), reach / 25), reach / 3)
    axes = (bins.min(axis=0) + bins.max(axis=0))[:, None] / 2 + np.linspace(-1, 1, PIXELS) * (reach + 3 * width)
    across, up = np.exp(-0.5 * ((axes[:, None, :] - places.T[:, :, None]) / width) ** 2)
    picture = (up.T * people) @ across
    return np.asarray(picture[::-1] / picture.max())
