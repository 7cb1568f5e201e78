"""Independent sources of a variable with one row a subject, and the loadings that each site keeps."""

from dataclasses import dataclass

from computations.arrays import Array
from computations.catalogue.multivariate import components, rare_pairs
from computations.catalogue.multivariate.columns import PooledColumns
from computations.catalogue.multivariate.loadings import add_loadings, component_names
from computations.catalogue.networks.ica.infomax import Sources, independent_sources
from computations.catalogue.networks.ica.source_report import add_maps, peaks, stability_warnings
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.results import Result, Table
from computations.sites import Sites

COLUMNS_PER_SOURCE = 3


@dataclass
class Principal:
    pooled: PooledColumns
    vectors: Array
    variance: Array
    total_variance: float


def require_columns(pooled: PooledColumns, count: int) -> None:
    if len(pooled.sd) < COLUMNS_PER_SOURCE * count:
        raise BadInput(
            f"components: {count} independent sources need at least {COLUMNS_PER_SOURCE * count} {pooled.unit}, and "
            f"{pooled.name} has {len(pooled.sd)} that are usable"
        )


async def column_components(sites: Sites, pooled: PooledColumns, count: int, standardise: bool = False) -> Principal:
    (pooled,) = await rare_pairs.withhold_rare_pairs(sites, pooled)
    require_columns(pooled, count)
    found = await components.principal_components(sites, pooled, count, standardise, tolerance=1e-7)
    return Principal(pooled, found.loadings, found.variance, float((found.scale**2).sum()))


@dataclass
class SubjectSources:
    principal: Principal
    sources: Sources

    @classmethod
    def of(cls, sites: Sites, principal: Principal, restarts: int) -> "SubjectSources":
        rng = sites.rng("infomax", principal.pooled.name)
        return cls(principal, independent_sources(principal.vectors, principal.variance, restarts, rng))

    def add_to(self, result: Result, file: str, prefix: str) -> None:
        """Add the sources as FILE, and a summary of them."""
        pooled, maps = self.principal.pooled, self.sources.maps
        names = component_names(prefix, len(maps))
        if pooled.layout.names:
            add_loadings(result, pooled, file, file.replace("_", " ").capitalize(), names, maps)
        else:
            add_maps(result, file, pooled.layout, pooled.columns, maps, pooled.background, names)
        explained = (self.sources.mixing**2).sum(axis=0) * maps.shape[1] / self.principal.total_variance
        summary = {"component": names, "explained": explained, "stability": self.sources.stability}
        summary |= peaks(pooled.layout, pooled.columns, maps)
        caption = "Explained is the share of the variance between subjects."
        result.tables.append(Table(f"{file}_summary", f"Sources of {pooled.name}", summary, caption))
        result.warnings += pooled.warnings() + stability_warnings(names, self.sources.stability)


@site_step.each("Each subject's loadings on the sources")
def keep_loadings(cohort: Cohort, parts: list[tuple[str, str, Array]]) -> None:
    """Each part is a variable, the prefix of its sources' names, and its `Sources.mixing`."""
    table: dict[str, Array] = {}
    outputs = list(cohort.parameters.outputs(cohort.variables))
    for index, (variable, prefix, mixing) in enumerate(parts):
        names, loadings = component_names(prefix, len(mixing)), components.scores(cohort, variable) @ mixing
        table |= dict(zip(names, loadings.T, strict=True))
        if outputs:
            cohort.workspace.add_values(outputs[index], cohort.subjects, loadings, names)
    text = "How strongly each subject expresses each pooled source. None of this has left the site."
    cohort.workspace.keep(Result(text, [Table("loadings", "Loadings", {"subject": cohort.subjects, **table})]))


SITE_STEPS = (*components.SITE_STEPS, keep_loadings)
