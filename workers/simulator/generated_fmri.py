"""Generated resting fMRI with planted networks and connectivity states, for tests, benchmarks and the demo."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask

FIELD_OF_VIEW = np.array([160.0, 192.0, 160.0])
CENTRE = np.array([0.0, -18.0, 12.0])


@dataclass
class Head:
    """A brain-shaped mask with networks in it, each a blob in either hemisphere."""

    shape: tuple[int, int, int]
    networks: int
    seed: int = 0

    @cached_property
    def affine(self) -> Array:
        affine = np.diag([*(FIELD_OF_VIEW / self.shape), 1])
        affine[:3, 3] = CENTRE - (FIELD_OF_VIEW - np.diag(affine)[:3]) / 2
        return affine

    @cached_property
    def _places(self) -> Array:
        """Each voxel's position in mm from the centre, with the hemispheres folded onto each other."""
        places = np.moveaxis(np.indices(self.shape), 0, -1) * np.diag(self.affine)[:3] + self.affine[:3, 3] - CENTRE
        places[..., 0] = np.abs(places[..., 0])
        return np.asarray(places)

    @cached_property
    def _depth(self) -> Array:
        """0 at the middle of a hemisphere and 1 at its surface. The front is narrower, and its underside higher."""
        x, y, z = np.moveaxis(self._places, -1, 0)
        radii = 58 - 0.12 * y, 88, np.where(z > -10, 78, 52 - 0.22 * y)
        return np.asarray(np.sqrt(((x - 14) / radii[0]) ** 2 + (y / radii[1]) ** 2 + ((z + 10) / radii[2]) ** 2))

    @cached_property
    def brain(self) -> Mask:
        return self._depth < 1

    @cached_property
    def brightness(self) -> Array:
        """Over the brain's voxels: a bright cortex, darker white matter, and ventricles."""
        ventricles = np.exp(-(((self._places - [12, 0, 2]) / [8, 30, 10]) ** 2).sum(axis=-1))
        return np.asarray(700 + 300 * self._depth**3 - 350 * ventricles)[self.brain]

    @cached_property
    def maps(self) -> Array:
        """Networks × the brain's voxels. Each centre is the cortex furthest from those before it."""
        cortex = self._places[(self._depth > 0.5) & (self._depth < 0.8)]
        centres = [np.random.default_rng(self.seed).choice(cortex)]
        while len(centres) < self.networks:
            centres.append(cortex[np.linalg.norm(cortex[:, None] - centres, axis=2).min(axis=1).argmax()])
        width = 26 / self.networks ** (1 / 3)
        return np.array([np.exp(-(((self._places[self.brain] - c) / width) ** 2).sum(axis=1) / 2) for c in centres])

    def image(self, values: NDArray[Any]) -> NDArray[Any]:
        """A volume from values over the brain's voxels, or one volume for each row of a matrix."""
        image = np.zeros((*self.shape, *values.shape[:-1]), values.dtype, order="F")
        image[self.brain] = values.T
        return image


def state_correlations(regions: int, states: int, seed: int = 0) -> Array:
    """In each state, the regions fall anew into two systems that oppose each other."""
    rng, signs = np.random.default_rng(seed), list[Array]()
    for _ in range(states):
        draws = rng.permuted(np.tile((-1.0) ** np.arange(regions), (50, 1)), axis=1)
        signs.append(draws[np.abs(draws @ np.reshape(signs, (-1, regions)).T).max(axis=1, initial=0).argmin()])
    return np.array([0.6 * np.outer(sign, sign) + 0.4 * np.eye(regions) for sign in signs])


def switching_series(
    correlations: Array, length: int, preference: float, rng: np.random.Generator, stay: int = 50
) -> tuple[Array, Integers]:
    """Time points × regions, and the state at each. The first state is chosen `preference` times as often."""
    odds = np.array([preference, *np.ones(len(correlations) - 1)])
    stays = rng.integers(stay * 3 // 4, stay * 5 // 4 + 1, 2 * length // stay + 2)
    states = np.repeat(rng.choice(len(odds), len(stays), p=odds / odds.sum()), stays)[:length]
    draws = rng.standard_normal((length, correlations.shape[1])) @ np.linalg.cholesky(correlations).transpose(0, 2, 1)
    return draws[states, np.arange(length)], states


@dataclass
class Runs:
    """One 4-D image for each series, made when it is asked for. `noise` is relative to a network's peak."""

    head: Head
    series: list[Array]
    noise: float = 0.5

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, row: int) -> NDArray[np.int16]:
        signal = self.series[row].astype(np.float32) @ self.head.maps.astype(np.float32)
        signal += self.noise * np.random.default_rng([self.head.seed, row]).standard_normal(signal.shape, np.float32)
        return self.head.image(np.rint(self.head.brightness + 20 * signal).astype(np.int16))
