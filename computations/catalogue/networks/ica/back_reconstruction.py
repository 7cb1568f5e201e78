"""Each run's own maps and time courses, with their connectivity and spectra. All of them stay at the site."""

import itertools
import json
from pathlib import Path

import numpy as np

from computations.arrays import Array, Mask
from computations.catalogue.multivariate.loadings import component_names
from computations.catalogue.networks.ica.constrained import constrained_maps
from computations.catalogue.networks.ica.runs import reduced_runs
from computations.catalogue.networks.states.windows import fisher_z, standard_series
from computations.cohort import Cohort
from computations.contract import site_step
from computations.result_files import file_stem, write_table
from computations.results import Map, Result, Table
from computations.threads import blas_threads

BAND_EDGES = np.linspace(0.01, 0.15, 8)
"""In Hz. The last lies below the Nyquist frequency of repetition times up to 3.3 s."""


def log_spectra(courses: Array, repetition_time: float | None) -> Array:
    """Components × bands: log10 of the mean spectral density of z-scored courses. NaN where it is unknown."""
    spectra = np.full((courses.shape[1], len(BAND_EDGES) - 1), np.nan)
    if repetition_time:
        window, length = np.hanning(len(courses) + 2)[1:-1], max(4 * len(courses), 512)
        power = np.abs(np.fft.rfft(courses * window[:, None], length, axis=0)) ** 2
        density, frequency = 2 * repetition_time * power / (window @ window), np.fft.rfftfreq(length, repetition_time)
        for band, (low, high) in enumerate(itertools.pairwise(BAND_EDGES)):
            if (inside := (frequency >= low) & (frequency < high)).any():
                spectra[:, band] = np.log10(np.maximum(density[inside].mean(axis=0), 1e-12))
    return spectra


def _least_squares(rows: Array) -> Array:
    """The matrix that gives the weights of `rows` in a vector."""
    return np.asarray(np.linalg.pinv((rows @ rows.T).astype(float), 1e-6, hermitian=True).astype(rows.dtype) @ rows)


@site_step.sum("The sums over all runs of their connectivity and, with a template, of their maps", once=True)
@blas_threads(1)
def reconstruct(cohort: Cohort, maps: Array, voxels: Mask) -> dict[str, Array]:
    """Dual regression on each reduced run. With a template, `maps` guide the run's own ICA instead."""
    parameters, names, pairs = cohort.parameters, component_names("IC", len(maps)), np.triu_indices(len(maps), 1)
    maps, map_sum, files, connectivity, spectra = maps.astype(np.float32), np.zeros(maps.shape), {}, [], []
    projection = _least_squares(maps)
    for row, run in enumerate(reduced_runs(cohort)):
        if parameters.template:
            own = constrained_maps(run.patterns, maps, parameters.closeness)
            courses = standard_series(run.courses @ (run.patterns @ _least_squares(own).T))
            map_sum += own
        else:
            courses = standard_series(run.courses @ (run.patterns @ projection.T))
            own = (np.linalg.pinv(courses, 1e-5) @ run.courses).astype(np.float32) @ run.patterns
        files[cohort.subjects[row]] = _write(cohort, row, own, voxels, courses, run.repetition_time)
        connectivity.append(fisher_z((courses.T @ courses / len(courses))[pairs]))
        spectra.append(log_spectra(courses, run.repetition_time).ravel())
        cohort.progress((row + 1) / len(cohort))

    bands = [f"{low:.2f}-{high:.2f}Hz" for low, high in itertools.pairwise(BAND_EDGES)]
    measures = {
        "connectivity": (np.array(connectivity), [f"{names[a]}-{names[b]}" for a, b in zip(*pairs, strict=True)]),
        "spectra": (np.array(spectra), [f"{name}_{band}" for name in names for band in bands]),
    }
    result = Result("Each run's maps and time courses are in the folder subjects. None of this has left the site.")
    for kind, (values, columns) in measures.items():
        table = {"subject": cohort.subjects, **dict(zip(columns, values.T, strict=True))}
        result.tables.append(Table(kind, kind.capitalize(), table))
        if parameters.output:
            cohort.workspace.add_values(f"{parameters.output}.{kind}", cohort.subjects, values, columns)
    if parameters.output:
        cohort.workspace.add_files(f"{parameters.output}.timecourses", files)
    cohort.workspace.keep(result)
    return {"connectivity": np.sum(connectivity, axis=0)} | ({"maps": map_sum} if parameters.template else {})


def _write(cohort: Cohort, row: int, maps: Array, voxels: Mask, courses: Array, repetition_time: float | None) -> Path:
    from computations.images import write_map

    folder = cohort.workspace.results / "subjects"
    folder.mkdir(exist_ok=True)
    # The row keeps two ids apart that differ only in what a file name cannot hold.
    stem = f"{row + 1:04d}_{file_stem(cohort.subjects[row]).replace('.', '-')[:100]}"
    write_map(folder / f"{stem}_maps", Map("maps", cohort.layout(cohort.parameters.images), maps, voxels))
    path = folder / f"{stem}_timecourses.csv"
    write_table(path, Table("", "", dict(zip(component_names("IC", len(maps)), courses.T, strict=True))))
    if repetition_time:
        path.with_suffix(".json").write_text(json.dumps({"RepetitionTime": repetition_time}), encoding="utf-8")
    return path
