"""Restricted maximum likelihood by Newton's method, for many outcomes at once (Bates et al. 2015).

The coefficients and the residual variance are profiled out, which leaves a deviance in the few
parameters of Λ. Its derivatives are differences, so all that is asked of the data is `Reduction`.
"""

import math
from collections.abc import Awaitable, Callable
from enum import IntEnum

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.contrasts import Hypotheses
from computations.catalogue.statistics.differences import SPACING, gradient, hessian, stencil
from computations.catalogue.statistics.groups import eliminate
from computations.catalogue.statistics.variance_space import VarianceSpace
from computations.sites import Sites, State

MAX_ITERATIONS = 60
_USUAL_ITERATIONS = 25
MAX_BATCHES = 50
MAX_ROUNDS = MAX_ITERATIONS * (MAX_BATCHES + 1)
_FLAT = 1e-4
"""Curvature below this is indistinguishable from none."""
_LEAST_VARIANCE = 1e-7

Reduction = Callable[[Array, Integers], Awaitable[tuple[Array, Array]]]
"""`Groups.reduction`, over all sites."""


class Status(IntEnum):
    SEARCHING = 0
    CONVERGED = 1
    STALLED = 2
    NO_RESIDUAL = 3
    CONFOUNDED = 4
    """Standard errors depend on a variance of which the likelihood says nothing."""


class Reml:
    """Fits outcomes that are least squares residuals, scaled to a sum of squares of `df`."""

    def __init__(
        self, sites: Sites, hypotheses: Hypotheses, space: VarianceSpace, reduction: Reduction, batch_values: int
    ) -> None:
        self._space, self._stencil = space, stencil(space.dimensions)[:, :, None]
        self._sites, self._hypotheses, self._reduction, self._batch_values = sites, hypotheses, reduction, batch_values
        self._terms = len(sites.design.columns)
        self.df = sites.rows - self._terms
        self._plain = np.pad(sites.design.gram, (0, 1))
        self._plain[-1, -1] = self.df

    async def fit(self, outcomes: int) -> State:
        """`estimate`, `covariance` and `df` follow the hypotheses, and `df` ends with those of the F tests."""
        hypotheses = self._hypotheses
        sizes = {"estimate": len(hypotheses.weights), "covariance": len(hypotheses.pairs[0])}
        sizes["df"] = len(hypotheses.single) + len(hypotheses.joint)
        state = {name: np.full((size, outcomes), np.nan) for name, size in sizes.items()} | {
            "point": self._space.start(outcomes),
            "step": np.zeros((self._space.dimensions, outcomes)),
            "deviance": np.full(outcomes, np.inf),
            "variance": np.full(outcomes, np.nan),
            "flat": np.zeros(outcomes, bool),
            "iterations": np.zeros(outcomes, np.int32),
            "status": np.zeros(outcomes, np.int8),
        }
        return await self._sites.loop(self._advance, state) if outcomes else state

    async def _advance(self, state: State) -> bool:
        count, total = state["step"].shape
        size = max(self._batch_values // (self._stencil.shape[1] * self._plain.size), math.ceil(total / MAX_BATCHES))
        searching = np.flatnonzero(state["status"] == Status.SEARCHING)
        self._sites.status = f"{total - len(searching):,} of {total:,} outcomes fitted"
        batch = searching[:size]
        trial = self._space.move(state["point"][..., batch], state["step"][:, batch])
        log_determinant, taken = await self._reduction(self._space.factors(trial, self._stencil), batch)

        products = self._plain[:, :, None, None] - taken
        with np.errstate(invalid="ignore", divide="ignore"):
            of_design, residual = eliminate(products.copy(), self._terms)
            variance = residual[0, 0] / self.df
            deviance = log_determinant + of_design + self.df * (1 + np.log(2 * np.pi * variance))
        usable = np.isfinite(deviance).all(axis=0) & (variance[0] > _LEAST_VARIANCE)
        deviance[:, ~usable] = 0
        # The less variance the random effects leave, the more digits the subtraction above has lost.
        noise = 1e-15 * self._sites.rows / np.where(usable, variance[0], 1)
        better = usable & (deviance[0] <= state["deviance"][batch] + 1e-9 + 10 * noise)
        # A long search is one that wanders along a ridge, where nothing that matters is left to gain.
        wandering = state["iterations"][batch] >= _USUAL_ITERATIONS
        flat = np.where(wandering, 100 * _FLAT, _FLAT) + noise / SPACING**2
        step, inverse, decrement = _newton_step(deviance, count, flat[:, None])
        done = better & (decrement < 3 * noise + np.where(wandering, 1e-6, 1e-12))

        state["point"][..., batch[better]] = trial[..., better]
        state["deviance"][batch[better]] = deviance[0, better]
        state["step"][:, batch] = np.where(better, step, state["step"][:, batch] / 3)
        state["iterations"][batch] += 1
        state["status"][batch[state["iterations"][batch] == MAX_ITERATIONS]] = Status.STALLED
        state["status"][batch[variance[0] <= _LEAST_VARIANCE]] = Status.NO_RESIDUAL
        if done.any():
            state["flat"][batch[done]] = np.einsum("mii->m", inverse[done]) > 0.99 / flat[done]
            self._conclude(state, batch[done], products[..., done], variance[:, done], inverse[done])
        return not (state["status"] == Status.SEARCHING).any()

    def _conclude(self, state: State, outcomes: Integers, products: Array, variance: Array, inverse: Array) -> None:
        hypotheses, transform = self._hypotheses, self._sites.design.to_original
        unscaled = np.linalg.inv(np.moveaxis(products[:-1, :-1], (0, 1), (2, 3)))
        beta = np.einsum("mij,jm->im", unscaled[0], products[:-1, -1, 0])
        covariance = np.array([hypotheses.covariance(one, transform) for one in unscaled]) * variance[:, None]
        df = [self._satterthwaite(covariance[:, : len(hypotheses.single)], inverse)]
        for name in hypotheses.joint:
            blocks = hypotheses.block(name, covariance.swapaxes(0, 1))
            axes = np.linalg.eigh(blocks[0])[1]
            df.append(_joint_df(self._satterthwaite(np.einsum("mia,pmij,mja->pam", axes, blocks, axes), inverse)))
        found = {"estimate": hypotheses.weights @ transform @ beta, "covariance": covariance[0], "df": np.vstack(df)}
        confounded = df[0].min(axis=0) < 0.05
        for name, values in (found | {"variance": variance[0]}).items():
            state[name][..., outcomes] = np.where(confounded, np.nan, values)
        state["status"][outcomes] = np.where(confounded, Status.CONFOUNDED, Status.CONVERGED)

    def _satterthwaite(self, variances: Array, inverse: Array) -> Array:
        """2 / Var(log v), from the variances v of contrasts, as points × contrasts × outcomes.

        Measured from its profiled value, log σ² is independent of Λ and has the variance 2 / df.
        """
        slope = gradient(np.log(variances), inverse.shape[1])
        return np.asarray(1 / (1 / self.df + np.einsum("icm,mij,jcm->cm", slope, inverse, slope)))


def _newton_step(deviance: Array, count: int, flat: Array) -> tuple[Array, Array, Array]:
    """A step downhill of at most 1, the inverse Hessian, and the decrease that is left, from points × outcomes."""
    curvature, axes = np.linalg.eigh(hessian(deviance, count))
    slope = np.einsum("mia,im->ma", axes, gradient(deviance, count))
    size = np.maximum(np.abs(curvature), flat)
    # A variance of zero is always a stationary point, so a saddle there has to be left on purpose.
    saddle: Mask = curvature < -flat
    along = -np.copysign(np.maximum(np.abs(slope) / size, 0.2 * saddle), slope)
    step = np.einsum("mia,ma->im", axes, along)
    inverse = np.einsum("mia,ma,mja->mij", axes, 1 / size, axes)
    decrement = np.where(saddle.any(axis=1), np.inf, (slope**2 / size).sum(axis=1))
    return step / np.maximum(np.abs(step).max(axis=0), 1), inverse, decrement


def _joint_df(df: Array) -> Array:
    """The denominator's degrees of freedom of an F test, from those of its axes (Fai and Cornelius 1996)."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (df / (df - 2)).sum(axis=0)
        return np.where((df > 2).all(axis=0), 2 * mean / (mean - len(df)), df.min(axis=0))
