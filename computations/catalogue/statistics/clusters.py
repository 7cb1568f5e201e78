"""The cluster table and family-wise maps of a voxel regression."""

from collections import defaultdict
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.estimate_figures import PLOTTED_TERMS, millimetres, rows_of_interest
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.random_fields import RandomField
from computations.catalogue.statistics.smoothness import Smoothness
from computations.figures import Slices
from computations.layout import Grid
from computations.results import Map, Result, Table

CLUSTER_P = 0.0001
"""Stricter than the customary 0.001, at which the long-range correlation of real images makes false clusters."""
SMOOTH_ENOUGH = 3
"""The FWHM in voxels from which a lattice behaves like a continuous field."""


def find_clusters(t: Array, height: float) -> Integers:
    """Label the voxels beyond ±height. Those of one sign that share a face or an edge are one cluster."""
    from scipy import ndimage

    touching = ndimage.generate_binary_structure(3, 2)
    (above, count), (below, _) = ndimage.label(t > height, touching), ndimage.label(t < -height, touching)
    return np.where(below > 0, below + count, above)


def _ranked_clusters(t: Array, columns: Mask, grid: Grid, height: float) -> tuple[Integers, Integers]:
    """For each voxel its cluster, numbered from 1 by falling size, and for each cluster its peak."""
    labels = find_clusters(grid.volume(t, columns), height).ravel(order="F")[columns]
    inside = np.flatnonzero(labels)
    inside = inside[np.argsort(-np.abs(t[inside]))]
    _, first, sizes = np.unique(labels[inside], return_index=True, return_counts=True)
    order = np.lexsort((first, -sizes))
    return np.array([0, *np.argsort(order) + 1], np.int32)[labels], inside[first[order]]


def add_clusters(
    result: Result, estimates: Estimates, grid: Grid, smoothness: Smoothness, forming_p: float, background: Array
) -> None:
    fwhm = smoothness.fwhm
    field = RandomField(grid.volume(estimates.estimable, estimates.columns), fwhm, float(estimates.df))
    columns: dict[str, list[Any]] = defaultdict(list, term=[])
    for place, row in enumerate(rows_of_interest(estimates)):
        term, t = estimates.terms[row], np.nan_to_num(estimates.statistic[row])
        numbers, peaks = _ranked_clusters(t, estimates.columns, grid, field.height(forming_p))
        sizes, peak_p = np.bincount(numbers)[1:], field.peak_p(t)
        # Chance clusters are larger where the noise is smoother, and count for less there. None counts for more,
        # since fitting a chance effect roughens the residuals under it.
        extents = np.minimum(np.bincount(numbers, smoothness.density)[1:], sizes, dtype=float)
        cluster_p = field.cluster_p(extents, forming_p)
        own = {"term": [term] * len(peaks), "cluster": numbers[peaks], "voxels": sizes}
        own |= {"volume_mm3": sizes * abs(np.linalg.det(grid.affine)), "p_fwe_cluster": cluster_p}
        own |= {"peak_t": t[peaks], "p_fwe_peak": peak_p[peaks]}
        for name, values in {**own, **millimetres(grid, np.flatnonzero(estimates.columns)[peaks])}.items():
            columns[name] += np.asarray(values).tolist()
        voxel_p = np.array([1, *cluster_p], float)[numbers]
        result.maps += estimates.maps_of([term], {"p_fwe": peak_p[None], "p_fwe_cluster": voxel_p[None]})
        result.maps.append(Map(f"{term}_clusters", estimates.layout, numbers, estimates.columns))
        if place < PLOTTED_TERMS and (surviving := int((cluster_p < 0.05).sum())):
            overlay = grid.volume(np.where(voxel_p < 0.05, t, 0), estimates.columns)
            caption = f"Those with a family-wise p below 0.05: {surviving} of {len(peaks)}."
            result.figures.append(
                Slices(f"{term}: clusters", grid, overlay, grid.volume(background), "t", caption=caption)
            )
    caption = f"Voxels with |t| above {field.height(forming_p):.2f}, largest cluster first. Peaks are in mm."
    millimetre_fwhm = fwhm * grid.voxel_sizes
    overall = {f"fwhm_{axis}_mm": [size] for axis, size in zip("ijk", millimetre_fwhm, strict=True)}
    overall |= {"voxels": [int(field.mask.sum())], "resels": [field.resels[3]]}
    result.tables += [Table("clusters", "Clusters", columns, caption), Table("smoothness", "Smoothness", overall)]
    result.methods += (
        " Family-wise p values for peaks, and for the extent of clusters formed at a two-sided p below "
        f"{forming_p:g}, came from random field theory, with extents discounted in smooth regions. The smoothness "
        f"of the residuals was {' × '.join(f'{size:.1f}' for size in millimetre_fwhm)} mm FWHM."
    )
    if forming_p > CLUSTER_P:
        result.warnings.append(
            f"With cluster_p above {CLUSTER_P:g}, real images can give more false clusters than their p values say."
        )
    if fwhm[np.array(grid.shape) > 1].min(initial=np.inf) < SMOOTH_ENOUGH:
        result.warnings.append(
            f"The residuals are smooth over fewer than {SMOOTH_ENOUGH} voxels, where random field theory "
            "approximates cluster sizes poorly. Rely on the peaks, or smooth the images further."
        )
