"""The rules on a run as a whole. They depend on no record, and are applied again whenever the policy changes."""

from collections.abc import Mapping

from computations.errors import Refusal
from computations.parameters import Uses
from computations.sites import Thresholds
from computations.study import Step, Study, parse_study
from workers.protocol.messages import Check, Plan
from workers.site.home import Home
from workers.site.ledger import Cost, Ledger
from workers.site.policy import Policy

_SLACK = 1 + 1e-9


def admit_run(policy: Policy, plan: Plan, study: Study, dataset: str) -> None:
    if len({member.identity for member in plan.roster}) < len(plan.roster) or len(set(plan.sites)) < len(plan.roster):
        raise Refusal("peers", "a site or an identity stands twice on the roster. List each once")
    if len(plan.roster) < policy.min_sites:
        raise Refusal(
            "min_sites", f"a sum needs at least {policy.min_sites} sites, and the run has {len(plan.roster)}. Add sites"
        )
    _admit_study(policy, plan.consortium, study, dataset)
    if any(step.parameters.is_private for step in study.steps) and len(plan.roster) <= policy.colluders:
        raise Refusal(
            "colluders",
            f"noise that withstands {policy.colluders} colluding sites needs at least {policy.colluders + 1} sites. "
            "Add sites",
        )


def admit_check(policy: Policy, check: Check) -> None:
    """A mapping is checked only for a study that could run."""
    _admit_study(policy, check.consortium, parse_study(check.study), check.mapping.dataset)


def _admit_study(policy: Policy, consortium: str, study: Study, dataset: str) -> None:
    if not policy.allows_consortium(consortium):
        raise Refusal("consortia", f"this site does not work for {consortium}. Ask it to add the name to its policy")
    for step in study.steps:
        place, exact = f'step "{step.name}"', not step.parameters.is_private
        if not policy.allows_computation(step.computation.name):
            raise Refusal(
                "computations", f"{step.computation.name} may not run here. Drop {place}, or ask the site to allow it"
            )
        if exact and policy.allowance(dataset).private_only:
            raise Refusal("private_only", f"this dataset takes only private steps. Give {place} an epsilon, or drop it")
        if exact and not policy.large_models and step.computation.large_model(step.parameters):
            raise Refusal("large_models", f"{place} fits a large model. Give it an epsilon, or fit a smaller one")
        if not policy.individual_points and getattr(step.parameters, "sends_individuals", False):
            raise Refusal(
                "individual_points",
                f"{place} would send a point for each person. Ask for densities, or for the site's leave",
            )
        if not policy.per_site_output and (visible := visible_per_site(step)):
            raise Refusal(
                "per_site_output",
                f"nothing may be read of this site alone, and {place} would show: {visible[0]}. "
                "Use a method or formula that needs only totals",
            )


def visible_per_site(step: Step) -> list[str]:
    """What a step lets others read of one site, in words, apart from the names of its columns."""
    parameters = step.parameters
    visible = [
        f"{one.releases}, for {'one other site' if one.recipient else 'the aggregator'} to read"
        for one in step.computation.site_steps(parameters).values()
        if one.verb == "collect" and not one.impersonal
    ]
    names = [name for _, _, name in parameters.with_role(Uses)]
    if formula := parameters.design_formula:
        names += [*formula.variables(), *(random.group for random in formula.random)]
    if "site" in names:
        visible.append("This site's own counts and sums, since the step tells sites apart")
    if adapted := getattr(parameters, "adapt_to", None):
        visible.append(f"The counts and held-out scores of {adapted}, to which the model is adapted")
    return list(dict.fromkeys(visible))


def admit_cost(policy: Policy, ledger: Ledger, run: str, costs: Mapping[str, Cost]) -> None:
    """The run fits into what other runs have neither spent nor been promised."""
    if not costs:
        return
    if (reason := ledger.hold) is not None:
        raise Refusal(
            "epsilon_budget",
            f"the site's ledger may be out of date ({reason}). Its operator must run commissure site budget --confirm",
        )
    allowance, taken, cost = policy.allowance(ledger.dataset), ledger.taken(but=run), Cost.total(costs.values())
    for name in Cost._fields:
        limit, used, asked = getattr(allowance, f"{name}_budget"), getattr(taken, name), getattr(cost, name)
        if used + asked > limit * _SLACK:
            raise Refusal(
                f"{name}_budget",
                f"the run costs {name} {asked:g}, and {max(limit - used, 0):g} of the dataset's budget of {limit:g} "
                f"is left. Lower {name}, or ask the site for a larger budget",
            )


def unpinned_peers(home: Home, plan: Plan) -> str:
    """What keeps the roster from being trusted, or nothing."""
    if plan.member(home.name).identity != home.identity.public:
        raise Refusal("peers", "the plan names another key than this site's. Start a new run")
    pinned, revoked = home.peers, home.revoked
    others = [member for member in plan.roster if member.site != home.name]
    for member in others:
        if member.identity in revoked:
            raise Refusal("peers", f"this site has revoked the key of {member.site}, which must make a new one")
    if changed := [m.site for m in others if pinned.get(m.site, m.identity) != m.identity]:
        return f"The keys of {', '.join(changed)} differ from those that the site has pinned"
    if strangers := [m.site for m in others if m.site not in pinned]:
        return f"The site has not pinned the keys of {', '.join(strangers)}"
    return ""


def admit_thresholds(policy: Policy, agreed: Thresholds) -> None:
    if Thresholds.strictest([agreed, policy.thresholds]) != agreed:
        raise Refusal("policy", "the site's policy has become stricter since it accepted the run. Start a new run")
