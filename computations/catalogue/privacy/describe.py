"""A paper's Table 1: counts, means, standard deviations and quantiles by group, exact or private."""

from typing import Any

from computations.catalogue.privacy import exact_summaries, private_summaries
from computations.catalogue.privacy.described import Describe
from computations.catalogue.privacy.table_one import tabulate
from computations.contract import SiteStep, computation
from computations.private import privacy_sentence, stated_privacy
from computations.results import Result
from computations.sites import Sites


def _site_steps(parameters: Describe) -> tuple[SiteStep[..., Any], ...]:
    return private_summaries.SITE_STEPS if parameters.is_private else exact_summaries.SITE_STEPS


@computation(
    "describe",
    title="Description of the sample",
    site_steps=_site_steps,
    max_rounds=lambda parameters: len(_site_steps(parameters)),
    depends_on_sites=lambda parameters: "site" in (parameters.by, *parameters.variables),
)
async def describe(sites: Sites, parameters: Describe) -> Result:
    """Counts, means, standard deviations, quartiles and histograms by group: a paper's Table 1."""
    private = parameters.is_private
    summarise = private_summaries.private_description if private else exact_summaries.exact_description
    described = await summarise(sites, parameters)
    units = {name: sites.variables[name].unit for name in described.numbers}
    result = tabulate(described, parameters.variables, units, private)
    subject = f"We described {', '.join(parameters.variables)}{f' by {parameters.by}' if parameters.by else ''} in"
    if private:
        result.privacy = stated_privacy(parameters)
        result.methods = (
            f"{subject} the people with complete data at {len(sites.names)} sites. "
            f"{privacy_sentence(sites, parameters)} "
            f"Quartiles were interpolated in histograms of {private_summaries.BINS} bins between the declared bounds."
        )
        return result
    result.methods = (
        f"{subject} {sites.people:,} people with complete data at {len(sites.names)} sites. Sites released only "
        "masked counts and sums, whose totals give the pooled means and standard deviations. Quartiles were "
        f"interpolated in histograms, with bins merged until each held at least {sites.thresholds.min_cell} people."
    )
    if sites.rows > sites.people:
        result.warnings.append(f"Counts and means are over the {sites.rows:,} visits of {sites.people:,} people.")
    return result
