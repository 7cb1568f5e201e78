"""One t-SNE map for the subjects of all sites, anchored on reference points."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers
from computations.catalogue.multivariate import components, rare_pairs
from computations.catalogue.multivariate.columns import PooledColumns, pool_columns, standardised
from computations.catalogue.networks.embedding import neighbourhoods, placement
from computations.catalogue.networks.embedding.density import merged_bins, smoothed, spread_out
from computations.catalogue.networks.embedding.layout import lay_out
from computations.catalogue.networks.reference_table import read_points
from computations.cohort import Cohort
from computations.contract import SiteStep, computation, site_step
from computations.errors import BadInput
from computations.figures import Heatmap, Plot, Trace
from computations.opening import levels_of
from computations.parameters import Attachment, Output, Parameters, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable

MAX_REFERENCES = 3000
WIDE_DIMENSIONS = 50
PLOTTED_GROUPS = 16


class Tsne(Parameters):
    features: Annotated[str, Uses("features", "image")] = Field(description="What subjects are compared by.")
    colour_by: Annotated[str | None, Uses("category")] = Field(None, description="Show a density for each level.")
    standardise: bool = Field(False, description="Give every column the variance 1 first, as for mixed units.")
    reference: Attachment = Field(
        None, description="A CSV file of public subjects to anchor the map on, with a column for each feature."
    )
    perplexity: float | None = Field(
        None, ge=2, le=100, description="Neighbours of a reference point: 10 by default, or 30 for supplied ones."
    )
    mask: Attachment = Field(None, description="An image that is non-zero at the voxels to analyse.")
    share_points: bool = Field(
        False, description="Send each subject's place, without an id. Every site's policy must allow it."
    )
    output: Output = None

    @property
    def sends_individuals(self) -> bool:
        return self.share_points

    def risks(self) -> list[str]:
        risk = "Each subject's place on the map leaves the site, which hints at their measurements."
        return [risk] * self.share_points

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {self.output: Variable(type="features")} if self.output else {}

    def coordinates(self, cohort: Cohort) -> Array:
        weights, z = cohort.recall("weights"), standardised(cohort, self.features)
        return z * weights if weights.ndim == 1 else z @ weights.T


@site_step.each("The dimensions in which neighbours are found")
def set_dimensions(cohort: Cohort, weights: Array) -> None:
    """A weight for each standardised column, or a matrix that projects them."""
    if cohort.recall("weights") is not None:
        raise BadInput("the dimensions of a map are chosen once", shareable=True)
    cohort.remember("weights", weights)


def _site_steps(parameters: Tsne) -> list[SiteStep[..., Any]]:
    steps: list[Any] = [*components.SITE_STEPS, set_dimensions, placement.remoteness_sums, placement.map_counts]
    steps += () if parameters.reference else neighbourhoods.SITE_STEPS
    return steps + [placement.individual_places] * parameters.share_points


@computation(
    "tsne", title="t-SNE map", site_steps=_site_steps, max_rounds=components.MAX_ROUNDS + neighbourhoods.ROUNDS + 4
)
async def tsne(sites: Sites, parameters: Tsne) -> Result:
    """Draws one map of all sites' subjects. The consortium sees densities, and each site its own subjects."""
    pooled = await pool_columns(sites, parameters.features, parameters.mask)
    weights: Any = np.ones_like(pooled.sd) if parameters.standardise else pooled.sd
    if len(weights) < 2:
        raise BadInput(f"{parameters.features}: a map needs at least 2 columns that vary")
    if len(weights) > components.NARROW and not parameters.reference:
        count = int(np.clip(sites.people // 6, 2, WIDE_DIMENSIONS))
        (pooled,) = await rare_pairs.withhold_rare_pairs(sites, pooled)
        weights = (await components.principal_components(sites, pooled, count, parameters.standardise, 1e-3)).weights
    await sites.each(set_dimensions, weights)

    cell = max(sites.thresholds.min_cell, 2)
    least = max(int(np.clip(sites.people // 40, cell, 2 * cell)), sites.people // 600)
    if parameters.reference:
        references = _supplied(sites, parameters.reference, pooled) * weights
    else:
        references = await neighbourhoods.neighbourhood_means(sites, len(weights), least)
    if len(np.unique(references, axis=0)) < 4:
        raise BadInput("a map needs at least 4 distinct reference points; add people, or supply them as reference")
    perplexity = parameters.perplexity or (30 if parameters.reference else 10)
    positions = lay_out(references, min(perplexity, len(references) / 4))
    bins = spread_out(positions, max(sites.people // least, 2))
    mean, square = np.array(await sites.sum(placement.remoteness_sums, references)) / sites.rows
    usual = float(mean), float(np.sqrt(max(square - mean**2, 1e-12)))
    counts = await sites.sum(placement.map_counts, references, positions, bins, usual)

    groups = levels_of(sites.variables, sites.names)[parameters.colour_by] if parameters.colour_by else ["everyone"]
    result = _densities(sites, groups, counts, bins, positions)
    result.warnings += pooled.warnings()
    if parameters.share_points:
        _add_points(result, groups, np.vstack(list((await sites.collect(placement.individual_places)).values())))
    source = (
        f"from {parameters.reference}" if parameters.reference else f"(pooled means of at least {least} neighbours)"
    )
    reduced = f", reduced to {len(weights)} principal components" * (weights.ndim == 2)
    result.methods = (
        f"We mapped {sites.people:,} people at {len(sites.names)} sites by {parameters.features} ({len(pooled.sd):,} "
        f"{'standardised ' * parameters.standardise}{pooled.unit}{reduced}). We laid out {len(references):,} reference "
        f"points {source} by t-SNE, and each site placed its subjects on this fixed map by the same objective. Counts "
        f"of people over the map were merged until each bin held at least {sites.thresholds.min_cell}."
    )
    return result


def _supplied(sites: Sites, label: str, pooled: PooledColumns) -> Array:
    if not pooled.layout.names:
        raise BadInput(f"reference: {label} can only anchor a map of features, not of images")
    names = np.array(pooled.layout.names)[pooled.columns].tolist()
    return np.asarray((read_points(sites.attachment(label), label, names, MAX_REFERENCES) - pooled.mean) / pooled.sd)


def _densities(sites: Sites, groups: Sequence[str], counts: Integers, bins: Array, positions: Array) -> Result:
    merged = {
        group: merged_bins(bins, row, sites.thresholds.min_cell) for group, row in zip(groups, counts, strict=True)
    }
    places, people = (np.concatenate(part) for part in zip(*merged.values(), strict=True))
    columns = {"group": np.repeat(groups, [len(n) for _, n in merged.values()]), "x": places[:, 0], "y": places[:, 1]}
    result = Result(tables=[Table("density", "People over the map", columns | {"people": people})])
    shown = [(group, where, n) for group, (where, n) in merged.items() if n.size][:PLOTTED_GROUPS]
    if shown:
        panels = {f"{group} ({n.sum():,})": smoothed(where, n, bins) for group, where, n in shown}
        traces = [Trace.through("reference points", positions, "backdrop")]
        area = min(40, 3e4 / people.sum(), 3e3 / people.max())
        traces += [Trace.through(group, where, "points", sizes=area * n) for group, where, n in shown]
        caption = f"A disc's area shows its people, who are at least {sites.thresholds.min_cell}."
        result.figures = [
            Heatmap("Density", panels, "Relative density", caption="The same map in each panel."),
            Plot("Map", traces, "t-SNE 1", "t-SNE 2", square=True, caption=caption),
        ]
    if small := np.array(groups)[sites.thresholds.too_few(counts.sum(axis=1))].tolist():
        result.warnings.append(f"These groups hold too few people to be shown: {', '.join(small)}.")
    return result


def _add_points(result: Result, groups: Sequence[str], rows: Array) -> None:
    rows = rows[np.lexsort(rows.T)]
    names = np.array(groups)[rows[:, 2].astype(int)]
    result.tables.append(Table("points", "Subjects", {"group": names, "x": rows[:, 0], "y": rows[:, 1]}))
    traces = [Trace.through(group, rows[names == group, :2], "points") for group in groups if group in names]
    result.figures.append(Plot("Subjects", traces, "t-SNE 1", "t-SNE 2", square=True))
