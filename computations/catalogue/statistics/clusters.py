"""The cluster table and family-wise maps of a voxel regression."""

from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.statistics.estimate_figures import PLOTTED_TERMS, millimetres, rows_of_interest
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.random_fields import RandomField
from computations.catalogue.statistics.smoothness import Smoothness
from computations.figures import Slices
from computations.layout import Grid
from computations.results import Result, Table

_COLUMNS = ("term", "cluster", "voxels", "volume_mm3", "p_fwe_cluster", "peak_t", "p_fwe_peak", "x", "y", "z")
SMOOTH_ENOUGH = 3
"""The FWHM in voxels from which a lattice behaves like a continuous field."""


def find_clusters(t: Array, height: float) -> tuple[Array, int]:
    """Label the voxels beyond ±height. Those of one sign that share a face or an edge are one cluster."""
    from scipy import ndimage

    touching = ndimage.generate_binary_structure(3, 2)
    (above, count), (below, more) = ndimage.label(t > height, touching), ndimage.label(t < -height, touching)
    return np.where(below > 0, below + count, above), count + more


def add_clusters(
    result: Result, estimates: Estimates, grid: Grid, smoothness: Smoothness, forming_p: float, background: Array
) -> None:
    fwhm = smoothness.fwhm
    field = RandomField(grid.volume(estimates.estimable, estimates.columns), fwhm, float(estimates.df))
    found: list[dict[str, Any]] = []
    for place, row in enumerate(rows_of_interest(estimates)):
        term, t = estimates.terms[row], np.nan_to_num(estimates.statistic[row])
        volume, count = find_clusters(grid.volume(t, estimates.columns), field.height(forming_p))
        labels = volume.ravel(order="F")[estimates.columns]
        sizes = np.bincount(labels, minlength=count + 1)[1:]
        # Chance clusters are larger where the noise is smoother, so extent is measured in local resels.
        extents = np.bincount(labels, smoothness.density, count + 1)[1:]
        cluster_p, peak_p = field.cluster_p(extents, forming_p), field.peak_p(t)
        inside = np.flatnonzero(labels)
        inside = inside[np.argsort(-np.abs(t[inside]))]
        peaks = inside[np.unique(labels[inside], return_index=True)[1]]
        order = np.lexsort((-np.abs(t[peaks]), -sizes))
        numbers = np.array([0, *np.argsort(order) + 1], np.int32)[labels]
        voxel_p = np.array([1, *cluster_p])[labels]
        sizes, peaks = sizes[order], peaks[order]
        volumes = sizes * abs(np.linalg.det(grid.affine))
        values = (np.full(count, term), np.arange(1, count + 1), sizes, volumes, cluster_p[order], t[peaks])
        values += (peak_p[peaks], *millimetres(grid, np.flatnonzero(estimates.columns)[peaks]).values())  # type: ignore[assignment]
        found.append(dict(zip(_COLUMNS, values, strict=True)))
        maps = {"p_fwe": peak_p[None], "p_fwe_cluster": voxel_p[None], "clusters": numbers[None]}
        result.maps += estimates.maps_of([term], maps)
        if place < PLOTTED_TERMS and (surviving := int((cluster_p < 0.05).sum())):
            overlay = grid.volume(np.where(voxel_p < 0.05, t, 0), estimates.columns)
            caption = f"Those with a family-wise p below 0.05: {surviving} of {count}."
            result.figures.append(
                Slices(f"{term}: clusters", grid, overlay, grid.volume(background), "t", caption=caption)
            )
    columns = {name: [value for one in found for value in one[name].tolist()] for name in _COLUMNS}
    caption = f"Voxels with |t| above {field.height(forming_p):.2f}, largest cluster first. Peaks are in mm."
    millimetre_fwhm = fwhm * grid.voxel_sizes
    overall = {f"fwhm_{axis}_mm": [size] for axis, size in zip("ijk", millimetre_fwhm, strict=True)}
    overall |= {"voxels": [int(field.mask.sum())], "resels": [field.resels[3]]}
    result.tables += [Table("clusters", "Clusters", columns, caption), Table("smoothness", "Smoothness", overall)]
    result.methods += (
        " Family-wise p values for peaks, and for the extent of clusters formed at a two-sided p below "
        f"{forming_p:g}, came from random field theory, with extents adjusted for local smoothness. The smoothness "
        f"of the residuals was {' × '.join(f'{size:.1f}' for size in millimetre_fwhm)} mm FWHM."
    )
    if fwhm[np.array(grid.shape) > 1].min(initial=np.inf) < SMOOTH_ENOUGH:
        result.warnings.append(
            f"The residuals are smooth over fewer than {SMOOTH_ENOUGH} voxels, where random field theory "
            "approximates cluster sizes poorly. Rely on the peaks, or smooth the images further."
        )
