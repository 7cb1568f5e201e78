"""What looks wrong in a column of numbers, for the site's own staff. None of it leaves the site."""

import re
from collections.abc import Iterator

import numpy as np

from computations.arrays import Array, Integers
from workers.site.readers.regions import column_key

OUTLIER_DISTANCE = 6
"""In robust standard deviations from the median."""

# A column's key, the range of a plausible median, the usual unit, and the likely one below and above the range.
_EXPECTED = [
    (r"(.*_)?(age|alter)(_(?!.*(mon|day|week|tag)).*)?", (0, 110), "years", ("", "months or days")),
    (r"etiv", (3e5, 3e6), "mm³", ("mL or litres", "")),
    (r"(left|right)_(hippocampus|amygdala|thalamus|putamen|caudate|pallidum)", (200, 2e4), "mm³", ("mL", "")),
    (r"[lr]h_.*_thickness", (0.8, 6), "mm", ("cm", "µm, or a lost decimal mark")),
]


def unit_doubts(name: str, values: Array, declared: str) -> Iterator[str]:
    given = values[~np.isnan(values)]
    if len(given) < 5:
        return
    for pattern, (low, high), usual, (below, above) in _EXPECTED:
        if declared or not re.fullmatch(pattern, column_key(name)):
            continue
        median = float(np.median(given))
        if likely := below if median < low else above if median > high else "":
            yield f"its median is {median:g}, which looks like {likely} rather than {usual}"
        elif (usual == "mm³" and (given < low / 100).any()) or (given > high).mean() > 0.1:
            yield f"some values are far from what is usual in {usual}, so it may mix two units"


def outliers(values: Array) -> Integers:
    """Where values lie far from the rest; for skewed measures, such as ventricles, also in their logarithm."""
    given = values[~np.isnan(values)]
    if len(given) < 10 or 4 * np.sum(given == 0) > len(given):
        return np.array([], int)
    far = _far(values, given)
    if far.any() and given.min() >= 0:
        step = given[given > 0].min()
        far &= _far(np.log(values + step), np.log(given + step))
    return np.flatnonzero(far)


def _far(values: Array, given: Array) -> np.ndarray:
    low, median, high = np.quantile(given, [0.25, 0.5, 0.75])
    return np.asarray((np.abs(values - median) > OUTLIER_DISTANCE * (high - low) / 1.349) & (high > low))
