"""Dynamic functional network connectivity: recurring states of sliding-window correlations."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from computations.arrays import Integers, Mask
from computations.catalogue.networks import clustering
from computations.catalogue.networks.clustering import Points, Run
from computations.catalogue.networks.clustering.lloyd import SPARE, lloyd
from computations.catalogue.networks.states import dynamics
from computations.catalogue.networks.states.site_windows import (
    SHORTEST_WINDOW,
    region_counts,
    site_windows,
    usable_regions,
)
from computations.catalogue.networks.states.windows import square
from computations.cohort import Cohort
from computations.contract import computation
from computations.errors import BadInput
from computations.figures import Heatmap, Plot, Trace
from computations.parameters import Output, Parameters, Terms, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable

MAX_REGIONS = 500
USUAL_SECONDS = 44
MOMENTUM = 0.6


class Dfnc(Parameters):
    timeseries: Annotated[str, Uses("timeseries")] = Field(description="Regional series, or ICA time courses.")
    states: int = Field(5, ge=2, le=20, description="How many states to find.")
    window: int | None = Field(None, ge=SHORTEST_WINDOW, le=10_000, description="The window's width in time points.")
    window_seconds: float | None = Field(
        None, gt=0, le=3600, description=f"The width in seconds, for any repetition time; {USUAL_SECONDS} by default."
    )
    taper: float = Field(0.136, ge=0, le=1, description="The σ of the Gaussian taper, as a fraction of the width.")
    stride: int = Field(1, ge=1, le=1000, description="The time points from one window to the next.")
    distance: Literal["euclidean", "correlation"] = Field("euclidean", description="How two windows are compared.")
    formula: Annotated[str | None, Terms()] = Field(
        None, description="Terms on which to test occupancy, dwell time and transitions, such as diagnosis + site."
    )
    restarts: int = Field(10, ge=1, le=50, description="How many starts to try on the exemplars.")
    max_iterations: int = Field(100, ge=1, le=1000, description="The most Lloyd steps in each of the two stages.")
    elbow: int = Field(8, ge=0, le=20, description="Plot the fit of up to this many states; 0 for no plot.")
    output: Output = None

    @model_validator(mode="after")
    def _one_width(self) -> Self:
        if self.window is not None and self.window_seconds is not None:
            raise ValueError("give either window or window_seconds")
        return self

    @property
    def seconds(self) -> float:
        return self.window_seconds or USUAL_SECONDS

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {self.output: Variable(type="features")} if self.output else {}

    def points(self, cohort: Cohort, name: str) -> Points:
        return site_windows(cohort).points[name]


@computation(
    "dfnc",
    title="Dynamic connectivity",
    site_steps=[region_counts, *clustering.SITE_STEPS, *dynamics.SITE_STEPS],
    max_rounds=lambda parameters: 4 + clustering.max_rounds(2 * parameters.max_iterations),
)
async def dfnc(sites: Sites, parameters: Dfnc) -> Result:
    """Finds the recurring states of connectivity, and tests how groups differ in the time that they spend in them."""
    names, correlation = sites.layouts[parameters.timeseries].names, parameters.distance == "correlation"
    if len(names) > MAX_REGIONS:
        raise BadInput(f"{parameters.timeseries} has {len(names):,} regions, but dfnc takes at most {MAX_REGIONS}")
    sites.status = "sliding windows"
    flat, untimed, people = await sites.sum(region_counts)
    regions = usable_regions(flat, people, sites.thresholds.min_cell)
    if regions.sum() < 3:
        raise BadInput(f"{parameters.timeseries}: dfnc needs at least 3 regions that vary for most people")

    elbow = min(parameters.elbow, sites.people // (2 * sites.thresholds.min_cell))
    first = await clustering.cluster(
        sites,
        "exemplars",
        parameters.states,
        correlation=correlation,
        restarts=parameters.restarts,
        max_iterations=parameters.max_iterations,
        elbow=elbow,
        room=SPARE,
    )
    (second,) = await lloyd(
        sites, "windows", [first.best.centres], correlation, parameters.max_iterations, momentum=MOMENTUM
    )
    states = second.largest_first() if second.iterations else first.best
    measured = await dynamics.pool_dynamics(sites, states.centres)

    result = _report(sites, parameters, states, regions, measured, "time points" if untimed else "s")
    result.warnings += _region_warnings(names, flat, regions)
    await first.add_elbow(sites, result, elbow, "states")
    width = f"{parameters.window} time points" if parameters.window else f"{parameters.seconds:g} s"
    result.methods = (
        f"We computed Fisher-transformed correlations among {int(regions.sum())} series of {parameters.timeseries} in "
        f"sliding windows of {width} (Gaussian taper with σ = {parameters.taper:g} of the width, stride "
        f"{parameters.stride}), in {sites.people:,} people at {len(sites.names)} sites. Following Allen et al. (2014), "
        f"{int(first.best.points.sum()):,} exemplars at the maxima of variance across connections were grouped into "
        f"{parameters.states} states by k-means ({parameters.distance} distance, up to {parameters.restarts} starts "
        "drawn from pooled summaries), whose centres started a k-means of all windows, with momentum. It stopped "
        f"after step {second.iterations}, when {second.stopped}. Sites released only masked counts and sums."
    )
    if parameters.formula:
        result.methods += (
            f" Occupancy, dwell time and transitions (per {'60 time points' if untimed else 'minute'}) were "
            f"modelled on {parameters.formula} by ordinary least squares, and p values were adjusted for each term by "
            "the Benjamini-Hochberg method."
        )
    return result


def _report(
    sites: Sites, parameters: Dfnc, states: Run, regions: Mask, measured: dynamics.Dynamics, unit: str
) -> Result:
    result = measured.tests(sites) if parameters.formula else Result()
    if parameters.formula and sites.rows > sites.people:
        result.warnings.append(
            "Some people have several runs, which these tests treat as independent. "
            "Name an output and analyse it with mixed-effects."
        )
    names, count = sites.layouts[parameters.timeseries].names, parameters.states
    numbers = np.arange(1, count + 1)
    matrices = result.files["states.npy"] = square(np.tanh(states.means), regions, diagonal=1)
    mean = measured.spread(measured.moments.mean)
    sd = measured.spread(np.sqrt(measured.moments.squares / (sites.rows - 1)))
    summary: dict[str, Any] = {"state": numbers, "people": states.people, "windows": states.points}
    summary |= {
        "occupancy": mean[:count],
        "occupancy_sd": sd[:count],
        "dwell": mean[count:-1],
        "dwell_sd": sd[count:-1],
    }
    caption = f"Means over subjects. Dwell time is in {unit}, and is zero for a subject who never enters the state."
    result.tables.insert(0, Table("states", "States", summary, caption))
    result.tables.append(Table("regions", "Regions", {"region": names, "used": regions}, "In the order of states.npy."))

    shown = np.where(np.outer(regions, regions) & ~np.eye(len(names), dtype=bool), matrices, np.nan)
    shares = states.points / states.points.sum()
    panels = {f"State {n} ({share:.0%})": matrix for n, share, matrix in zip(numbers, shares, shown, strict=True)}
    labels, ticks = names if len(names) <= 20 else (), [(float(n), str(n)) for n in numbers]
    hidden = sites.thresholds.too_few(measured.changers) | np.eye(count, dtype=bool)
    changers = {"": np.where(hidden, np.nan, 100 * measured.changers / sites.people)}
    result.figures[:0] = [
        Heatmap("States", panels, "Correlation", labels, labels, caption="With each state's share of all windows."),
        Plot("Occupancy", [Trace("", numbers, 100 * mean[:count], "bars")], "State", "Share of time (%)", ticks),
        Plot("Dwell time", [Trace("", numbers, mean[count:-1], "bars")], "State", f"Mean stay ({unit})", ticks),
        Heatmap(
            "Transitions",
            changers,
            "People (%)",
            [f"from {n}" for n in numbers],
            [f"to {n}" for n in numbers],
            caption="Who makes each change of state at least once. Grey cells off the diagonal hold too few to show.",
        ),
    ]
    return result


def _region_warnings(names: tuple[str, ...], flat: Integers, regions: Mask) -> list[str]:
    findings = {
        "not estimable, since they are constant or have gaps for many people; they are 0 in states.npy": ~regions,
        "constant or with gaps for some people, whose correlations with them were taken as 0": regions & (flat > 0),
    }
    return [
        f"Regions {finding}: {', '.join(np.array(names)[which][:10])}{' and others' * int(which.sum() > 10)}."
        for finding, which in findings.items()
        if which.any()
    ]
