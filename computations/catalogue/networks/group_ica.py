"""Group spatial ICA of fMRI by temporal concatenation (Calhoun et al., 2001), or guided by a template."""

from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from computations.arrays import Array, Mask
from computations.catalogue.multivariate.eigenvectors import leading_eigenvectors
from computations.catalogue.multivariate.loadings import component_names
from computations.catalogue.networks.ica import runs
from computations.catalogue.networks.ica.back_reconstruction import reconstruct
from computations.catalogue.networks.ica.infomax import independent_sources, standard_rows
from computations.catalogue.networks.ica.source_report import add_maps, peaks, stability_warnings
from computations.catalogue.networks.states.windows import square
from computations.catalogue.statistics.outcomes import among
from computations.contract import computation
from computations.errors import BadInput
from computations.figures import Heatmap
from computations.layout import Layout
from computations.parameters import Attachment, Output, Parameters, Uses
from computations.results import Map, Result, Table
from computations.sites import Sites
from computations.variables import Variable

MAX_COMPONENTS = 200
PCA_ROUNDS = 40
PCA_TOLERANCE = 1e-3


class GroupIca(Parameters):
    images: Annotated[str, Uses("image")] = Field(description="Preprocessed 4-D fMRI in a common space.")
    components: int | None = Field(
        None, ge=2, le=MAX_COMPONENTS, description="How many networks to find: 20 by default, or a template's number."
    )
    mask: Attachment = Field(None, description="The voxels to analyse. By default, those in most people's brain.")
    template: Attachment = Field(None, description="A 4-D image of network maps, which guide each run's own ICA.")
    closeness: float = Field(
        0.8, ge=0.1, le=1, description="How closely a run's map must correlate with its best fit to the template."
    )
    subject_components: int | None = Field(
        None, ge=2, le=1000, description="Principal components kept of each run: half as many again, at least 10 more."
    )
    smoothing: float = Field(6, ge=0, le=50, description="The FWHM of Gaussian smoothing in mm; 0 for smoothed runs.")
    standardise: bool = Field(False, description="Give every voxel of a run the same variance first.")
    restarts: int = Field(10, ge=2, le=100, description="The restarts of Infomax from which stability is judged.")
    output: Output = None

    @model_validator(mode="after")
    def _enough_of_each_run(self) -> Self:
        if self.subject_components is not None and self.subject_components < (self.components or 0):
            raise ValueError("subject_components must be at least components")
        return self

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        series, features = Variable(type="timeseries"), Variable(type="features")
        kinds = {"timecourses": series, "connectivity": features, "spectra": features}
        return {f"{self.output}.{kind}": variable for kind, variable in kinds.items()} if self.output else {}


@computation("group-ica", title="Group ICA", site_steps=[*runs.SITE_STEPS, reconstruct], max_rounds=PCA_ROUNDS + 3)
async def group_ica(sites: Sites, parameters: GroupIca) -> Result:
    """Finds the brain networks that all subjects share. Each one's own maps and time courses stay at the sites."""
    from computations.images import read_mask

    layout, mask = sites.layouts[parameters.images], parameters.mask
    if layout.grid is None:
        raise BadInput(f"{parameters.images}: the images must share a grid; bring them into a common space first")
    template = _read_template(sites, parameters, layout)
    count = (parameters.components or 20) if template is None else len(template)
    if (parameters.subject_components or count) < count:
        raise BadInput(f"subject_components must be at least the number of components, {count}")
    candidates = read_mask(sites.attachment(mask), mask, layout) if mask else np.ones(layout.size, bool)
    sites.status = "reducing each run"
    covered, people = await sites.sum(runs.brain_counts, candidates, count)
    voxels = among(candidates, runs.common_brain(covered, people, sites.thresholds.min_cell))
    if voxels.sum() < 5 * count:
        raise BadInput(
            f"{parameters.images}: only {voxels.sum()} voxels lie in most people's brain, too few for {count} "
            "components. Check the mask, and that the images are in a common space"
        )
    background = np.zeros(layout.size)
    background[voxels] = await sites.sum(runs.brightness_sums)

    async def multiply(vectors: Array, mark: Array) -> tuple[Array, Array]:
        return await sites.sum(runs.pattern_product, vectors, mark, sites.rows)

    names, result = component_names("IC", count), Result()
    if template is None:
        size = int(voxels.sum())
        variance, vectors = await leading_eigenvectors(sites, multiply, size, count, PCA_TOLERANCE, PCA_ROUNDS)
        sources = independent_sources(vectors, variance, parameters.restarts, sites.rng("infomax"))
        maps, quality = sources.maps, {"stability": sources.stability}
        result.warnings += stability_warnings(names, sources.stability)
        sites.status = "reconstructing each run"
        totals = await sites.sum(reconstruct, maps, voxels)
    else:
        guides = _guides(template, voxels, parameters)
        sites.status = "fitting each run to the template"
        totals = await sites.sum(reconstruct, guides, voxels)
        maps = standard_rows(totals["maps"])
        quality = {"template_r": (maps * guides).mean(axis=1)}

    add_maps(result, "components", layout, voxels, maps, background, names)
    result.maps.append(Map("mask", layout, voxels))
    result.tables.append(
        Table("components", "Components", {"component": names} | quality | peaks(layout, voxels, maps))
    )
    correlations = np.tanh(totals["connectivity"] / sites.rows)
    result.files["connectivity.npy"] = square(correlations, np.ones(count, bool), diagonal=1)
    panel, caption = {"": square(correlations, np.ones(count, bool), np.nan)}, "The mean over all runs."
    result.figures.append(Heatmap("Static connectivity", panel, "Correlation", names, names, caption=caption))
    result.methods = _methods(sites, parameters, count, int(voxels.sum()))
    return result


def _read_template(sites: Sites, parameters: GroupIca, layout: Layout) -> Array | None:
    from computations.images import on_grid, read_volume

    if (label := parameters.template) is None or layout.grid is None:
        return None
    maps = on_grid(read_volume(sites.attachment(label), label), layout.grid, label).reshape(layout.size, -1, order="F")
    if not 2 <= maps.shape[1] <= MAX_COMPONENTS:
        raise BadInput(f"template: {label} must hold 2 to {MAX_COMPONENTS} maps, and it holds {maps.shape[1]}")
    if parameters.components not in (None, maps.shape[1]):
        raise BadInput(f"components is {parameters.components}, but {label} holds {maps.shape[1]} maps; leave it out")
    return np.asarray(maps.T)


def _guides(template: Array, voxels: Mask, parameters: GroupIca) -> Array:
    maps = np.nan_to_num(template[:, voxels].astype(float), posinf=0, neginf=0)
    for index in np.flatnonzero(np.ptp(maps, axis=1) == 0):
        raise BadInput(f"template: map {index + 1} of {parameters.template} is flat within the brain")
    return standard_rows(maps)


def _methods(sites: Sites, parameters: GroupIca, count: int, voxels: int) -> str:
    grid = sites.layouts[parameters.images].grid
    scaled = f", smoothed by {parameters.smoothing:g} mm" * bool(parameters.smoothing and grid and not grid.surfaces)
    scaled += ", standardised voxel by voxel" * parameters.standardise
    opening = (
        f"We analysed {sites.rows:,} runs of {parameters.images} ({voxels:,} voxels) from {sites.people:,} people at "
        f"{len(sites.names)} sites. Each run was detrended{scaled} and reduced to its whitened principal components. "
    )
    if parameters.template:
        return opening + (
            f"For each of the {count} maps of {parameters.template}, we found the run's sparsest component that "
            f"correlates at least {parameters.closeness:g} with its best fit to the map, and regressed it on these "
            "for its time courses. Group maps are the means of the runs' maps. Sites released only masked sums."
        )
    return opening + (
        f"The {count} leading principal components of all runs together came from masked sums, and were unmixed "
        f"by Infomax (Picard's algorithm). Stability is a component's mean correlation with its match in "
        f"{parameters.restarts} restarts on resampled voxels. Each run's maps and time courses were reconstructed at "
        "its site by dual regression on the reduced run."
    )
