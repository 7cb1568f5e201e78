"""The approval sheet, worked out at the site from the study and the computations installed here."""

import json
from collections.abc import Sequence

from computations.opening import opening_steps
from computations.private import stated_privacy
from computations.study import Step, Study
from computations.variables import Variable
from workers.protocol.keys import fingerprint
from workers.protocol.mapping import Supply
from workers.protocol.messages import Proposal
from workers.protocol.sheet import Sheet, StepSheet
from workers.site.gate.runs import visible_per_site
from workers.site.ledger import Cost, Ledger, costs_of
from workers.site.policy import Policy

_WIDE = ("features", "image", "timeseries", "scan", "genotypes")


def approval_sheet(
    proposal: Proposal, study: Study, site: str, budget: str, risks: Sequence[str], exposed: Sequence[str]
) -> Sheet:
    plan = proposal.plan
    return Sheet(
        requester=plan.requester,
        consortium=plan.consortium,
        study=study.name,
        dataset=proposal.mapping.dataset,
        mapping={
            name: _supplied(name, study.variables[name], proposal.mapping.supply(name))
            for name in study.used_variables()
        },
        peers={member.site: fingerprint(member.identity) for member in plan.roster if member.site != site},
        steps=tuple(_step_sheet(step, study) for step in study.steps),
        budget=budget,
        risks=tuple(risks),
        exposed=tuple(exposed),
        notes=(
            "A portal that colludes with all the other sites learns this site's sums.",
            "Any site can spoil the result with false numbers.",
        ),
    )


def budget_words(policy: Policy, ledger: Ledger, run: str, study: Study) -> str:
    if not (costs := costs_of(study)):
        return ""
    cost, limit = Cost.total(costs.values()), policy.allowance(ledger.dataset).epsilon_budget
    left = max(round(limit - ledger.taken(but=run).epsilon - cost.epsilon, 9), 0)
    return f"The run costs ε = {cost.epsilon:g} and δ = {cost.delta:g}. That leaves ε = {left:g} of {limit:g}."


def _supplied(name: str, variable: Variable, supply: Supply) -> str:
    words = supply.source if variable.type in _WIDE else f"column {supply.column or name} of {supply.source}"
    if supply.levels:
        words += f" ({', '.join(f'{value} is {level}' for value, level in supply.levels.items())})"
    if (factor := supply.multiply_by / supply.divide_by) != 1:
        words += f", times {factor:.6g}"
    if variable.valid:
        words += ", only from {:g} to {:g}".format(*variable.valid)
    return words + (f", without {', '.join(supply.missing)}" if supply.missing else "")


def _step_sheet(step: Step, study: Study) -> StepSheet:
    parameters = step.parameters
    site_steps = [*opening_steps(parameters), *step.computation.site_steps(parameters).values()]

    def described(*verbs: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.releases for one in site_steps if one.verb in verbs))

    selection = (
        f"{name} is {' or '.join(wanted)}" if step.variables[name].levels else f"{name} is {' to '.join(wanted)}"
        for name, wanted in parameters.where.items()
    )
    settings = parameters.model_dump(mode="json", exclude_unset=True, exclude={"where", "epsilon", "delta"})
    privacy = "Differentially private, with ε = {epsilon:g} and δ = {delta:g}"
    return StepSheet(
        name=step.name,
        title=step.computation.title,
        variables=tuple(parameters.used_variables()),
        settings=tuple(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()),
        selection=", and ".join(selection),
        privacy=privacy.format(**stated_privacy(parameters)) if parameters.is_private else "",
        totals=described("sum", "count"),
        per_site=(*(one.releases for one in site_steps if one.impersonal), *visible_per_site(step)),
        kept=described("each"),
        max_rounds=step.computation.max_rounds(parameters),
        notes=tuple(_private_notes(step, study) if parameters.is_private else _exact_notes(step)),
    )


def _private_notes(step: Step, study: Study) -> list[str]:
    notes = []
    if made := [name for name in step.parameters.used_variables() if name not in study.variables]:
        notes.append(f"Epsilon does not cover what an earlier step learnt from other people to make {made[0]}.")
    if any(one.verb == "collect" for one in step.computation.site_steps(step.parameters).values()):
        notes.append("What is read per site carries continuous noise, whose proof ignores floating-point rounding.")
    return notes


def _exact_notes(step: Step) -> list[str]:
    parameters, computation = step.parameters, step.computation
    sent = [one for one in computation.site_steps(parameters).values() if one.verb in ("sum", "collect")]
    notes = ["Exact totals are not differentially private."]
    if sent and any(step.variables[name].type in _WIDE for name in parameters.used_variables()):
        notes.append(
            "With more columns, voxels or variants than people, someone who holds a person's scan or genome can tell "
            "that they took part."
        )
    if computation.large_model(parameters):
        notes.append("This is a large model. It and its updates can reveal training records.")
    if any(not one.once for one in sent):
        notes.append(
            "The site checks which step runs, not the numbers sent with it. An aggregator that departs from the "
            "method can choose numbers that single people out."
        )
    return notes
