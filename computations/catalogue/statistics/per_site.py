"""Each site's own estimate of chosen terms, released on its own counts, and their meta-analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.adjustment import false_discovery
from computations.catalogue.statistics.contrasts import Hypotheses
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.outcome_cells import at_risk, cell_members, differing_by_cell
from computations.catalogue.statistics.outcomes import among, local_moments, released_columns, released_moments
from computations.catalogue.statistics.own_fit import fit_alone, local_design
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import cell_columns, design_matrix
from computations.errors import BadInput, Refusal
from computations.figures import Intervals
from computations.formula import term_name
from computations.opening import levels_of
from computations.results import Result, Table
from computations.sites import Sites

PLOTTED_OUTCOMES = 4
_Z = float(ndtri(0.975))


def chosen_rows(wanted: Sequence[str], hypotheses: Hypotheses) -> list[int]:
    """The rows of the hypotheses that `per_site` names: by column, by term or by t contrast."""
    terms = [column.term for column in hypotheses.columns] + hypotheses.names[len(hypotheses.columns) :]
    for name in wanted:
        if name not in (*terms, *hypotheses.names) or "site" in name.partition("[")[0].split(":"):
            offered = ", ".join(term for term in dict.fromkeys(terms) if "site" not in term.split(":"))
            raise BadInput(
                f'per_site: "{name}" is not a term or t contrast that a site can estimate; there are {offered}'
            )
    return [row for row, pair in enumerate(zip(terms, hypotheses.names, strict=True)) if set(pair) & set(wanted)]


@site_step.count("For each outcome, how many sites have too few people in it for an estimate of their own", once=True)
def sites_withholding(cohort: Cohort, chosen: Mask) -> Integers:
    cohort.remember("per_site.chosen", chosen)
    columns, members, people = released_columns(cohort, chosen), cell_members(cohort)[0], cohort.people()
    differing, sizes = local_moments(cohort)[1][:, columns[cohort.recall("candidates")]], cohort.people(members.T)
    # A group that is itself too small here gets no estimate of its own.
    judged, failing = sizes >= cohort.rules.min_cell, np.asarray(cohort.rules.too_few(differing).any(axis=0))
    doubtful = at_risk(differing, len(cohort), people, sizes[judged].min(initial=people), cohort.rules.min_cell)
    by_cell = differing_by_cell(cohort, members[judged], among(columns, doubtful))
    failing[doubtful] |= cohort.rules.too_few(by_cell).any(axis=(0, 1))
    return failing.astype(np.int64)


@site_step.collect(
    "This site's own estimate and standard error of the terms in per_site, and its number of rows",
    once=True,
    self_judged=True,
)
def site_estimates(cohort: Cohort) -> tuple[Array, Array, int]:
    design, parameters = local_design(cohort), cohort.parameters
    hypotheses = parameters.hypotheses(cohort.variables, cohort.roster)
    weights = hypotheses.weights[chosen_rows(parameters.per_site, hypotheses)]
    inverse, target = np.linalg.pinv(design.gram, 1e-10, hermitian=True), weights @ design.to_original
    estimable = np.linalg.norm(target - target @ inverse @ design.gram, axis=1) < 1e-6 * np.linalg.norm(target, axis=1)
    influence = target[estimable] @ inverse @ design.standardise(cohort.design()).T
    keep, fit = fit_alone(cohort, released_moments(cohort, cohort.recall("per_site.chosen")))
    used = {column.term for column, weight in zip(design.columns, weights[estimable].T, strict=True) if weight.any()}
    _require_own_counts(cohort, used, int(keep.sum()), influence)

    weights = weights[:, keep]
    estimate = weights @ fit.estimate
    se = np.sqrt(np.outer(np.einsum("ij,jk,ik->i", weights, fit.unscaled, weights), fit.variance))
    # Withheld at one site means withheld at all, or the pooled fit less the others would give it away.
    hidden = ~estimable[:, None] | (cohort.pooled(sites_withholding) > 0)
    estimate[hidden] = se[hidden] = np.nan
    return estimate, se, len(cohort)


def _require_own_counts(cohort: Cohort, used: set[str], size: int, influence: Array) -> None:
    terms = [term for term in cohort.parameters.design_formula.terms if term_name(term) in used]
    cells = cell_columns(terms, levels_of(cohort.variables, cohort.roster))
    for cell, values in zip(cells, design_matrix(cells, len(cohort), cohort.values).T, strict=True):
        if cohort.rules.too_few(
            np.array([cohort.people(values != 0), cohort.people(values != np.median(values))])
        ).any():
            message = f"per_site judges each site on its own people, and here too few are or are not in {cell.name}"
            raise Refusal("min_cell", f"{message}. Leave the term out of per_site, or the site out of the run")
    if used and not cohort.rules.supports(size, cohort.people()):
        message = f"this site has too few people for a model of {size} terms of its own"
        raise Refusal("people_per_term", f"{message}. Use fewer terms, or leave out per_site")
    if used:
        cohort.rules.require_leverage(float((influence**2 / (influence**2).sum(axis=1, keepdims=True)).max()))


SITE_STEPS = (sites_withholding, site_estimates)


def meta_analysis(estimate: Array, se: Array) -> dict[str, Array]:
    """Random effects by DerSimonian and Laird (1986), over the first axis. NaN marks an absent site."""
    with np.errstate(invalid="ignore", divide="ignore"):
        present = np.isfinite(estimate) & (se > 0)
        count = np.where(present.sum(axis=0) > 1, present.sum(axis=0), np.nan)
        y, w = np.where(present, estimate, 0), np.where(present, se**-2.0, 0)
        q = (w * (y - (w * y).sum(axis=0) / w.sum(axis=0)) ** 2).sum(axis=0) + 0 * count
        tau2 = np.maximum(q - (count - 1), 0) / (w.sum(axis=0) - (w**2).sum(axis=0) / w.sum(axis=0))
        w = w / (1 + w * tau2)
        mean, error = (w * y).sum(axis=0) / w.sum(axis=0), w.sum(axis=0) ** -0.5
        p, i_squared = 2 * ndtr(-np.abs(mean / error)), np.maximum(1 - (count - 1) / q, 0)
    return {
        "estimate": mean,
        "se": error,
        "ci_low": mean - _Z * error,
        "ci_high": mean + _Z * error,
        "p": p,
        "p_fdr": np.array([false_discovery(row) for row in p]),
        "tau_squared": tau2,
        "i_squared": i_squared,
        "q": q,
        "q_p": chdtrc(count - 1, q),
        "sites": count,
    }


@dataclass
class _BySite:
    """Sites × terms × outcomes."""

    sites: Sequence[str]
    estimate: Array
    se: Array
    meta: dict[str, Array]


async def add_per_site(sites: Sites, result: Result, pooled: Estimates, chosen: Mask, rows: list[int]) -> None:
    withheld = await sites.sum(sites_withholding, chosen) > 0
    replies = await sites.collect(site_estimates)
    estimate, se, n = (np.array([replies[site][part] for site in sites.names]) for part in range(3))
    by_site, terms = _BySite(sites.names, estimate, se, meta_analysis(estimate, se)), [pooled.terms[r] for r in rows]
    result.methods += (
        f" Each site also released its own least squares estimate of {', '.join(terms)}, and we combined these "
        "in a DerSimonian-Laird random-effects meta-analysis."
    )
    if withheld.any():
        result.warnings.append(
            f"Per-site estimates of {int(withheld.sum()):,} {pooled.unit} are withheld: too few people."
        )
    labels = {"site": [site for site in sites.names for _ in terms], "term": terms * len(sites.names)}
    numbers = {"estimate": np.vstack(list(estimate)), "se": np.vstack(list(se))}
    if not pooled.layout.names:
        result.maps += pooled.maps_of([f"{t}_at_{s}" for s, t in zip(*labels.values(), strict=True)], numbers)
        kept = ("estimate", "se", "p", "p_fdr", "i_squared")
        result.maps += pooled.maps_of([f"{term}_meta" for term in terms], {name: by_site.meta[name] for name in kept})
        return
    own = pooled.long(labels, numbers)
    own |= {"n": np.tile(np.repeat(n, len(terms)), pooled.layout.size), "note": own.pop("note")}
    combined = pooled.long({"term": terms}, by_site.meta)
    for table, reason in ((own, "at this site alone"), (combined, "at two sites or more")):
        empty, hidden = np.isnan(table["estimate"]) & (table["note"] == ""), pooled.spread(withheld.astype(float)) == 1
        table["note"][empty] = f"not estimable {reason}"
        table["note"][empty & np.repeat(hidden, len(empty) // len(hidden))] = "withheld: too few people at a site"
    result.tables += [Table("meta_analysis", "Meta-analysis", combined), Table("site_estimates", "By site", own)]
    for place, row in enumerate(rows):
        strongest = np.argsort(by_site.meta["p"][place])[:PLOTTED_OUTCOMES]
        shown = strongest[np.isfinite(by_site.meta["p"][place, strongest])]
        result.figures += [_forest(by_site, pooled, place, row, outcome) for outcome in np.sort(shown)]


def _forest(by_site: _BySite, pooled: Estimates, place: int, row: int, outcome: int) -> Intervals:
    meta = {name: values[place, outcome] for name, values in by_site.meta.items()}
    present = np.flatnonzero(np.isfinite(by_site.se[:, place, outcome]))
    centre = np.array([*by_site.estimate[present, place, outcome], meta["estimate"], pooled.estimate[row, outcome]])
    reach = np.array([*_Z * by_site.se[present, place, outcome], _Z * meta["se"], pooled.margin[row, outcome]])
    name = pooled.layout.names[np.flatnonzero(pooled.columns)[outcome]]
    return Intervals(
        f"{name}: {pooled.terms[row]} by site",
        [*(by_site.sites[site] for site in present.tolist()), "Random effects", "Pooled"],
        centre,
        centre - reach,
        centre + reach,
        "Estimate",
        np.arange(len(centre)) >= len(present),
        caption=f"95% intervals. I² = {meta['i_squared']:.0%}; test of heterogeneity p = {meta['q_p']:.2g}.",
    )
