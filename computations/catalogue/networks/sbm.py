"""Source-based morphometry (Xu et al., 2009): spatial ICA of one structural map a subject."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from computations.catalogue.multivariate import components
from computations.catalogue.multivariate.columns import pool_columns
from computations.catalogue.networks.ica.subject_sources import (
    SITE_STEPS,
    SubjectSources,
    column_components,
    keep_loadings,
)
from computations.contract import computation
from computations.parameters import Attachment, Output, Parameters, Uses
from computations.results import Map, Result
from computations.sites import Sites
from computations.variables import Variable


class Sbm(Parameters):
    images: Annotated[str, Uses("image", "features")] = Field(description="Grey-matter maps in a common space.")
    components: int = Field(ge=2, le=200, description="How many sources to find; at most a third of the people.")
    mask: Attachment = Field(None, description="An image that is non-zero at the voxels to analyse.")
    mask_threshold: float | None = Field(None, description="Analyse the voxels whose pooled mean is above this.")
    restarts: int = Field(10, ge=2, le=100, description="The restarts of Infomax from which stability is judged.")
    output: Output = None

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {self.output: Variable(type="features")} if self.output else {}


@computation("sbm", title="Source-based morphometry", site_steps=SITE_STEPS, max_rounds=components.MAX_ROUNDS + 1)
async def sbm(sites: Sites, parameters: Sbm) -> Result:
    """Finds networks of grey matter that vary together between people. Loadings stay at the sites for later steps."""
    pooled = await pool_columns(sites, parameters.images, parameters.mask, parameters.mask_threshold)
    principal = await column_components(sites, pooled, parameters.components)
    pooled, found = principal.pooled, SubjectSources.of(sites, principal, parameters.restarts)
    await sites.each(keep_loadings, [(parameters.images, "IC", found.sources.mixing)])

    result = Result(maps=[] if pooled.layout.names else [Map("mask", pooled.layout, pooled.columns)])
    found.add_to(result, "components", "IC")
    share = principal.variance.sum() / principal.total_variance
    result.methods = (
        f"We decomposed {parameters.images} ({len(pooled.sd):,} {pooled.unit}) of {sites.people:,} people at "
        f"{len(sites.names)} sites into {len(principal.variance)} spatially independent sources. The principal "
        f"components of all subjects together, which explained {share:.1%} of the variance, were found "
        "from masked sums and unmixed by Infomax (Picard's algorithm). Stability is a source's mean correlation with "
        f"its match in {parameters.restarts} restarts on resampled {pooled.unit}. Sites kept their subjects' loadings."
    )
    return result
