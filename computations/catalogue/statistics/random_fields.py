"""Family-wise p values for the peaks and clusters of a smooth t field.

Resels and Euler characteristic densities follow Worsley et al. (1996), and cluster sizes Friston
et al. (1994). Tests are two-sided: both tails count towards the expected number of clusters.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from computations.arrays import Array, Mask

_ROUGHNESS = 4 * math.log(2)


@dataclass
class RandomField:
    mask: Mask
    """The search region, as a volume."""
    fwhm: Array
    """In voxels, along each axis."""
    df: float

    @cached_property
    def resels(self) -> Array:
        """The region's intrinsic volumes of 0 to 3 dimensions, from its points, edges, faces and cubes."""
        subsets = [axes for size in range(4) for axes in itertools.combinations(range(3), size)]
        cells = {}
        for axes in subsets:
            whole = self.mask
            for axis in axes:
                whole = np.delete(whole, 0, axis) & np.delete(whole, -1, axis)
            cells[axes] = int(whole.sum())
        resels = np.zeros(4)
        for axes in subsets:
            count = sum((-1) ** (len(more) - len(axes)) * cells[more] for more in subsets if set(axes) <= set(more))
            resels[len(axes)] += count / self.fwhm[list(axes)].prod()
        return resels

    def expected_clusters(self, t: Array | float) -> Array:
        """The expected Euler characteristic of the set where |T| exceeds `t`."""
        df, k = self.df, _ROUGHNESS / (2 * math.pi)
        decay = np.exp((1 - df) / 2 * np.log1p(np.square(t) / df)) / math.sqrt(2 * math.pi)
        gammas = math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(df / 2)
        densities = (
            stdtr(df, np.negative(t)),
            k**0.5 * decay,
            k * gammas * t * decay,
            k**1.5 * ((df - 1) / df * np.square(t) - 1) * decay,
        )
        # A mask full of holes has a negative Euler characteristic, which must not lower a p value.
        return np.asarray(2 * sum(max(r, 0) * density for r, density in zip(self.resels, densities, strict=True)))

    def peak_p(self, t: Array) -> Array:
        """The lesser of the random field's and Bonferroni's p, since the first is too strict on rough images."""
        height = np.abs(t)
        uncorrected = 2 * stdtr(self.df, -height)
        # The expected Euler characteristic approximates a probability only at heights where it falls.
        field = np.where(height > 2, -np.expm1(-self.expected_clusters(np.maximum(height, 2))), 1)
        return np.asarray(np.clip(np.minimum(field, uncorrected * self.mask.sum()), uncorrected, 1))

    def height(self, p: float) -> float:
        """The |t| with this two-sided uncorrected p."""
        return float(-stdtrit(self.df, p / 2))

    def cluster_p(self, voxels: Array, forming_p: float) -> Array:
        """The chance of any cluster of at least this many voxels, each of the overall smoothness."""
        dimensions = max(int(np.flatnonzero(self.resels > 0).max(initial=0)), 1)
        clusters = float(self.expected_clusters(self.height(forming_p)))
        mean_size = forming_p * self.mask.sum() / clusters
        rate = (math.gamma(dimensions / 2 + 1) / mean_size) ** (2 / dimensions)
        return np.asarray(-np.expm1(-clusters * np.exp(-rate * voxels ** (2 / dimensions))))
