"""What every differentially private step has in common: its budget, its bounds and the size of its noise.

Two datasets are neighbours if one has all rows of one more person. A step's (ε, δ) is turned into
zero-concentrated privacy ρ (Bun and Steinke 2016), which adds up over releases. Each release spends a
share of ρ, so T equal rounds take 1/T each. See `computations.values.noised`.
"""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from computations.arrays import Array
from computations.cohort import Cohort
from computations.errors import BadInput
from computations.sites import Sites
from computations.variables import Variable

DELTA = 1e-6
_EPSILON = Field(ge=1e-3, le=1000, description="The privacy that the step spends. Smaller is more private and noisier.")
Epsilon = Annotated[float, _EPSILON]
OptionalEpsilon = Annotated[float | None, _EPSILON]
Delta = Annotated[float, Field(ge=1e-15, lt=1, description="With epsilon: the chance that its bound fails.")]


def stated_privacy(parameters: Any) -> dict[str, float]:
    """For `Result.privacy`, and what the ledger is debited."""
    return {"epsilon": parameters.epsilon, "delta": getattr(parameters, "delta", DELTA)}


def gaussian_measurement(scale: float) -> Any:
    """OpenDP's exact discrete Gaussian (Canonne, Kamath and Steinke 2020) on vectors of whole numbers."""
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="f64")
    return measurements.make_gaussian(*space, scale=scale)


def epsilon_of(rho: float, delta: float) -> float:
    """What ρ amounts to at this δ, by OpenDP's accountant."""
    from opendp.combinators import make_zCDP_to_approxDP

    return float(make_zCDP_to_approxDP(gaussian_measurement(1.0)).map(math.sqrt(2 * rho)).epsilon(delta))


@lru_cache(maxsize=256)
def concentration(epsilon: float, delta: float) -> float:
    """The largest ρ, to a part in 10,000, that the accountant finds within (ε, δ)."""
    # Its bound (Canonne, Kamath and Steinke 2020) is solved for ρ at each order, since a search by it is slow.
    order = 1 + np.geomspace(1e-4, 1e7, 20_000)
    slack = np.log1p(-1 / order) - np.log(delta * order) / (order - 1)
    rho, cut = float(np.max((epsilon - slack) / order)), 1e-6
    while epsilon_of(rho := rho / (1 + cut), delta) > epsilon:
        cut *= 2
    return rho


def pure_share_left(parameters: Any, spent: float) -> float:
    """The share of ε that a mechanism without δ may take, once a share of ρ is spent."""
    privacy = stated_privacy(parameters)
    return 1 - epsilon_of(spent * concentration(**privacy), privacy["delta"]) / privacy["epsilon"]


def site_noise(parameters: Any, share: float, sites: int, colluders: int) -> float:
    """One site's standard deviation for a sensitivity of 1: the sites that do not collude must reach σ²."""
    return 1 / math.sqrt(2 * share * concentration(**stated_privacy(parameters)) * (sites - colluders))


def noise_sd(sites: Sites, parameters: Any, clip: float, share: float) -> float:
    """The standard deviation of the noise in each entry of a total of `noised` values."""
    count = len(sites.names)
    return clip * math.sqrt(count) * site_noise(parameters, share, count, sites.thresholds.colluders)


def privacy_sentence(sites: Sites, parameters: Any) -> str:
    """For a methods paragraph."""
    return (
        "The step is differentially private for each person (ε = {epsilon:g}, δ = {delta:g}): values were clipped, and "
        "the sites added discrete Gaussian noise before masking, enough to withstand {colluders} of them colluding."
    ).format(**stated_privacy(parameters), colluders=sites.thresholds.colluders)


def require_bounds(names: Iterable[str], variables: Mapping[str, Variable]) -> None:
    """For `Parameters.check`. Categories need none."""
    for name in names:
        if name in variables and not variables[name].levels and variables[name].bounds is None:
            raise BadInput(f"a step with epsilon needs public limits on {name}; declare bounds = [low, high] for it")


def middle_and_reach(variable: Variable) -> tuple[float, float]:
    if variable.bounds is None:
        raise TypeError("require_bounds was not called")
    low, high = variable.bounds
    return (low + high) / 2, (high - low) / 2


def to_unit(values: Array, variable: Variable) -> Array:
    middle, reach = middle_and_reach(variable)
    unit = np.subtract(values, middle, dtype=float)
    unit /= reach
    return np.asarray(np.clip(unit, -1, 1, out=unit))


def within_bounds(cohort: Cohort, name: str) -> Array:
    """Rows × columns of a variable, clipped to its bounds, which are mapped to −1 and 1."""
    return to_unit(cohort.matrix(name), cohort.variables[name])


def visit_weights(cohort: Cohort) -> Array:
    """For each row, a weight such that each person's rows add up to 1."""
    return np.asarray(1 / np.bincount(cohort.person)[cohort.person])
