"""A site's windows: which regions enter, and the windows and exemplars that k-means sees."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from computations.arrays import Integers, Mask
from computations.catalogue.networks.clustering import Points
from computations.catalogue.networks.spool import Spool
from computations.catalogue.networks.states.windows import exemplars, varying, window_connectivity
from computations.cohort import Cohort, Series
from computations.contract import site_step
from computations.errors import BadInput
from computations.threads import blas_threads

SHORTEST_WINDOW = 5
PASS_BYTES = 2**21
"""k-means reads the windows of several subjects at a time, up to this size."""


def _width(cohort: Cohort, row: int, series: Series) -> int:
    parameters = cohort.parameters
    name, width = parameters.timeseries, parameters.window
    if width is None:
        if not series.repetition_time:
            message = f"{name}: window_seconds needs a repetition time; give repetition_time in the mapping"
            raise BadInput(message, shareable=True)
        width = round(parameters.seconds / series.repetition_time)
    if width < SHORTEST_WINDOW:
        message = f"window_seconds: {parameters.seconds:g} s is fewer than {SHORTEST_WINDOW} time points of {name}"
        raise BadInput(message, shareable=True)
    if width > len(series.values):
        raise BadInput(
            f"{name}: {cohort.subjects[row]} has {len(series.values)} time points, fewer than the window's {width}. "
            "Shorten the window, or leave the subject out",
            variable=name,
        )
    return int(width)


@site_step.count(
    "How many people have a constant series in each region, and how many lack a repetition time", once=True
)
def region_counts(cohort: Cohort) -> tuple[Integers, int, int]:
    flat, untimed = [], []
    for row in range(len(cohort)):
        series = cohort.series(cohort.parameters.timeseries, row)
        _width(cohort, row, series)
        flat.append(~varying(series.values))
        untimed.append(not series.repetition_time)
    return cohort.people(np.array(flat)), cohort.people(np.array(untimed)), cohort.people()


def usable_regions(flat: Integers, people: int, min_cell: int) -> Mask:
    """Regions that vary for a clear majority, so that any two of them vary together for `min_cell` people."""
    return np.asarray(people - 2 * flat >= min_cell)


@dataclass
class SiteWindows:
    points: dict[str, Points]
    ends: Integers
    """For each subject, the position after its last window."""
    intervals: list[float]
    """For each subject, the time from one window to the next: in seconds if everyone has a repetition time."""


def site_windows(cohort: Cohort) -> SiteWindows:
    return cohort.cached("windows", lambda: _slide(cohort))


@blas_threads(1)
def _slide(cohort: Cohort) -> SiteWindows:
    parameters, (flat, untimed, people) = cohort.parameters, cohort.pooled(region_counts)
    regions = usable_regions(flat, people, cohort.rules.min_cell)
    windows, peaks = Spool(cohort.workspace.scratch / "windows"), Spool(cohort.workspace.scratch / "exemplars")
    ends, ids, intervals = [0], [], []
    for row in range(len(cohort)):
        series = cohort.series(parameters.timeseries, row, regions)
        width = _width(cohort, row, series)
        blocks = list(window_connectivity(series.values, width, parameters.taper, parameters.stride))
        for block in blocks:
            windows.append(block)
        z = np.vstack(blocks) if len(blocks) > 1 else blocks[0]
        chosen = exemplars(np.einsum("ij,ij->i", z, z) / z.shape[1] - z.mean(axis=1) ** 2)
        peaks.append(z[chosen])
        ids.append(ends[-1] + chosen)
        ends.append(ends[-1] + len(z))
        intervals.append(parameters.stride * (1.0 if untimed else series.repetition_time))
        cohort.progress((row + 1) / len(cohort))
    person, positions = np.repeat(cohort.person, np.diff(ends)), np.concatenate(ids)
    whole = Points(partial(windows.joined, PASS_BYTES), person)
    points = {
        "windows": whole,
        "exemplars": Points(partial(peaks.joined, PASS_BYTES), person[positions], (whole, positions)),
    }
    return SiteWindows(points, np.array(ends[1:]), intervals)
