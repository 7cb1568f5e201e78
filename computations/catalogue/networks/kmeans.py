"""k-means clustering of subjects by their features or images."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from computations.arrays import Array
from computations.catalogue.multivariate import columns
from computations.catalogue.multivariate.loadings import add_loadings, component_names
from computations.catalogue.networks import clustering
from computations.catalogue.networks.clustering import Points
from computations.catalogue.networks.reference_table import read_points
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.errors import BadInput
from computations.parameters import Attachment, Output, Parameters, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable


class KMeans(Parameters):
    features: Annotated[str, Uses("features", "image")] = Field(description="What subjects are compared by.")
    clusters: int = Field(ge=2, le=100, description="How many clusters to find.")
    distance: Literal["euclidean", "correlation"] = Field(
        "euclidean", description="Correlation compares the shape of two subjects' profiles, whatever their level."
    )
    standardise: bool = Field(False, description="Give every column the mean 0 and variance 1 first, for mixed units.")
    restarts: int = Field(10, ge=1, le=50, description="How many starts to try. They share their rounds.")
    max_iterations: int = Field(100, ge=1, le=1000, description="The most Lloyd steps that a start may take.")
    start: Attachment = Field(None, description="A CSV file of starting centres, with a column for each feature.")
    elbow: int = Field(8, ge=0, le=30, description="Plot the fit of up to this many clusters; 0 for no plot.")
    mask: Attachment = Field(None, description="An image that is non-zero at the voxels to analyse.")
    output: Output = None

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {self.output: Variable(type="number")} if self.output else {}

    def scaling(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        """A point is (value − origin) / unit. Euclidean distances lose less to rounding about the mean."""
        centred = self.standardise or self.distance == "euclidean"
        return mean * centred, sd if self.standardise else np.ones_like(sd)

    def points(self, cohort: Cohort, name: str) -> Points:
        chosen, mean, sd = cohort.recall(f"scaling.{name}")
        (origin, unit), values = self.scaling(mean, sd), cohort.matrix(name, chosen)
        values -= origin
        values /= unit
        return Points.of(values, cohort.person)


@site_step.each("Each subject's cluster")
def keep_clusters(cohort: Cohort, centres: Array) -> None:
    parameters = cohort.parameters
    points = clustering.points_of(cohort, parameters.features)
    numbers = clustering.nearest_centres(points, centres, parameters.distance == "correlation") + 1
    if parameters.output:
        cohort.workspace.add_values(parameters.output, cohort.subjects, numbers.astype(float))
    table = Table("clusters", "Clusters", {"subject": cohort.subjects, "cluster": numbers})
    cohort.workspace.keep(Result("The pooled centre nearest to each subject. None of this has left the site.", [table]))


@computation(
    "kmeans",
    title="k-means clustering",
    site_steps=[*columns.SITE_STEPS, *clustering.SITE_STEPS, keep_clusters],
    max_rounds=lambda parameters: columns.ROUNDS + clustering.max_rounds(parameters.max_iterations) + 1,
)
async def kmeans(sites: Sites, parameters: KMeans) -> Result:
    """Groups similar subjects across sites. Who belongs to which cluster stays at the sites."""
    pooled = await columns.pool_columns(sites, parameters.features, parameters.mask, hold=False)
    origin, unit = parameters.scaling(pooled.mean, pooled.sd)
    correlation = parameters.distance == "correlation"
    if correlation and len(unit) < 3:
        raise BadInput(f"distance: a correlation needs at least 3 columns that vary, and there are {len(unit)}")
    elbow = min(parameters.elbow, sites.people // (2 * sites.thresholds.min_cell))
    found = await clustering.cluster(
        sites,
        parameters.features,
        parameters.clusters,
        correlation=correlation,
        restarts=parameters.restarts,
        max_iterations=parameters.max_iterations,
        start=(_supplied_start(sites, parameters, pooled) - origin) / unit if parameters.start else None,
        elbow=elbow,
    )
    best, names = found.best, component_names("cluster_", parameters.clusters)
    await sites.each(keep_clusters, best.centres)

    result = Result(warnings=pooled.warnings())
    caption = "Those behind each centre. A few on the border may be nearer to another centre."
    result.tables.append(Table("clusters", "Clusters", {"cluster": names, "people": best.people}, caption))
    fit: dict[str, Any] = {"inertia": [found.inertia], "iterations": [best.iterations], "stopped_when": [best.stopped]}
    caption = "Inertia is the sum of squared distances of the subjects behind each centre from it."
    result.tables.append(Table("fit", "Fit", fit, caption))
    centres = origin + unit * best.means
    add_loadings(result, pooled, "centres", "Centres", names, centres, plot=False)
    profiles = (centres - pooled.mean) / pooled.sd
    add_loadings(result, pooled, "profiles", "Centres in pooled standard deviations", names, profiles)
    add_loadings(result, pooled, "start", "Starting centres", names, origin + unit * best.start, plot=False)
    await found.add_elbow(sites, result, elbow)
    begun = (
        "supplied centres" if parameters.start else f"up to {parameters.restarts} starts drawn from pooled summaries"
    )
    result.methods = (
        f"We grouped {sites.people:,} people at {len(sites.names)} sites into {parameters.clusters} clusters by "
        f"k-means on {parameters.features} ({len(unit):,} {'standardised ' * parameters.standardise}{pooled.unit}, "
        f"{parameters.distance} distance), from {begun}. Sites released only masked counts and sums of clusters, whose "
        f"totals give the Lloyd steps of a pooled analysis. The best run stopped after step {best.iterations}, when "
        f"{best.stopped}."
    )
    return result


def _supplied_start(sites: Sites, parameters: KMeans, pooled: columns.PooledColumns) -> Array:
    label = parameters.start or ""
    if not pooled.layout.names:
        raise BadInput(f"start: {label} can only start a clustering of features, not of images")
    names = np.array(pooled.layout.names)[pooled.columns].tolist()
    start = read_points(sites.attachment(label), label, names, max_rows=100)
    if len(start) != parameters.clusters:
        raise BadInput(f"start: {label} has {len(start)} centres, but clusters is {parameters.clusters}")
    return start
