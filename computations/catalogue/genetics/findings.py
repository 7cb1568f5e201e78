"""The tables and plots of a genome-wide scan."""

import numpy as np
from scipy.special import betaincinv, chdtri

from computations.arrays import Array, Integers, Mask
from computations.catalogue.genetics.alignment import Aligned
from computations.catalogue.genetics.quality import Counts
from computations.figures import Figure, Plot, Trace
from computations.results import Result, Table
from computations.sites import Sites

GENOME_WIDE = 5e-8
STRONGEST = 20
INFLATED = 1.2
_COLUMNS, _ROWS = 500, 120
"""Points that fall into one cell of such a grid are drawn once."""


def genomic_inflation(p: Array) -> float:
    """The median χ² over its expectation."""
    return float(chdtri(1, np.median(p)) / chdtri(1, 0.5))


def _height(p: Array) -> Array:
    return np.asarray(-np.log10(np.maximum(p, 1e-300)))


def _visible(x: Array, y: Array) -> Integers:
    cell = (x / max(x.max(), 1) * _COLUMNS).astype(int) * (_ROWS + 1) + (y / max(y.max(), 8) * _ROWS).astype(int)
    return np.sort(np.unique(cell, return_index=True)[1])


def manhattan(aligned: Aligned, variants: Integers, p: Array) -> Figure:
    chromosomes, names = aligned.chromosomes[variants], aligned.chromosome_names.tolist()
    order = sorted(np.unique(chromosomes), key=lambda code: (not names[code].isdecimal(), names[code].zfill(4)))
    x, y, odd, ticks, start = np.empty(len(p)), _height(p), np.empty(len(p), bool), [], 0.0
    for rank, code in enumerate(order):
        on = chromosomes == code
        positions = aligned.positions[variants[on]]
        x[on], odd[on], length = start + positions - positions.min(), rank % 2, float(np.ptp(positions)) + 1
        ticks.append((start + length / 2, names[code]))
        start += length
    shown = _visible(x, y)
    traces = [Trace("", x[part], y[part], "points") for part in (shown[~odd[shown]], shown[odd[shown]]) if len(part)]
    traces.append(Trace("", [0, start], [-np.log10(GENOME_WIDE)] * 2, "dashed"))
    caption = "The line marks genome-wide significance, p = 5 × 10⁻⁸."
    return Plot("Manhattan plot", traces, "Chromosome", "−log₁₀ p", ticks[:40], caption=caption)


def quantile_plot(p: Array) -> Figure:
    ranks = np.unique(np.geomspace(1, len(p), 600).round().astype(int))
    expected, observed = _height((ranks - 0.5) / len(p)), _height(np.sort(p)[ranks - 1])
    low, high = (_height(betaincinv(ranks, len(p) + 1 - ranks, level)) for level in (0.975, 0.025))
    traces = [
        Trace("No association", expected, expected, "dashed", low, high),
        Trace("Observed", expected, observed, "points"),
    ]
    caption = f"Genomic inflation λ = {genomic_inflation(p):.3f}. The band holds 95% of independent null tests."
    return Plot("QQ plot", traces, "Expected −log₁₀ p", "Observed −log₁₀ p", caption=caption)


def add_findings(
    result: Result,
    sites: Sites,
    aligned: Aligned,
    counts: Counts,
    tested: Integers,
    numbers: dict[str, Array],
    excluded: dict[str, Mask],
) -> None:
    size, p = len(aligned.names), numbers["p"]
    note = np.full(size, "", object)
    for reason, which in excluded.items():
        note[which] = reason
    # Which allele is the rarer is a count too, so an untested variant keeps the order of the alphabet.
    turned = counts.first_is_major & (note == "")
    effect, other = np.where(turned, aligned.alleles[::-1], aligned.alleles)
    columns = {
        "variant": aligned.names,
        "chromosome": aligned.chromosome_names[aligned.chromosomes],
        "position": aligned.positions,
        "effect_allele": effect,
        "other_allele": other,
    }
    for name, values in ({"frequency": (counts.mean[tested] / 2).round(2)} | numbers).items():
        columns[name] = np.full(size, np.nan)
        columns[name][tested] = values
    columns["n"] = np.full(size, sites.rows)
    fates = {f"dropped: {reason}": count for reason, count in aligned.dropped.items()}
    fates |= {reason: int(which.sum()) for reason, which in excluded.items()}
    fates = {reason: count for reason, count in fates.items() if count} | {"tested": len(tested)}
    strongest = tested[np.argsort(-np.abs(numbers["statistic"]).round(6), kind="stable")[:STRONGEST]]
    caption = "Estimates are per copy of the minor allele; for a category they are log odds."
    result.tables[:0] = [
        Table("strongest", "Strongest associations", {name: one[strongest] for name, one in columns.items()}, caption),
        Table("variants", "What became of the variants", {"outcome": list(fates), "variants": list(fates.values())}),
    ]
    result.tables.append(Table("associations", "All associations", columns | {"note": note}, caption))
    if not len(tested):
        result.warnings.append("No variant could be estimated; associations.csv gives the reasons.")
        return
    inflation = genomic_inflation(p)
    summary = {"tested": [len(tested)], "significant": [int((p < GENOME_WIDE).sum())]}
    caption = "Significant is p below 5 × 10⁻⁸."
    result.tables.insert(0, Table("summary", "Summary", summary | {"genomic_inflation": [inflation]}, caption))
    result.figures = [manhattan(aligned, tested, p), quantile_plot(p)]
    if inflation > INFLATED and len(tested) >= 1000:
        result.warnings.append(
            f"Genomic inflation is λ = {inflation:.2f}. The model treats people as unrelated, so relatives or "
            "differences in ancestry make p values too small. Add ancestry components or site, or leave relatives out."
        )
