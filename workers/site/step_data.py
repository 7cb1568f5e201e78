"""The data of one step of a run: for the step itself, and in advance for the approval sheet."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from computations.errors import BadInput
from computations.layout import Layout
from computations.study import Step, Study
from workers.protocol.messages import Proposal
from workers.site.cohort import SiteCohort
from workers.site.foreseen import set_aside
from workers.site.gate import Gate
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.store import Memory, Store
from workers.site.supplies import Numbers, Supplied
from workers.site.workspace import SiteWorkspace


class StepData:
    def __init__(
        self,
        home: Home,
        proposal: Proposal,
        study: Study,
        step: Step,
        holdings: Holdings,
        stand_ins: Mapping[str, Supplied] | None = None,
    ) -> None:
        """`stand_ins` take the place of what earlier steps have not made yet."""
        self._home, self._plan, self._step, self._holdings = home, proposal.plan, step, holdings
        self._workspace = workspace = SiteWorkspace(home, proposal.plan, step)
        self._supplies = {
            name: holdings.supply(name, step.variables[name], proposal.mapping.supply(name), workspace.attachment)
            if name in study.variables
            else stand_ins[name]
            if stand_ins is not None
            else workspace.output(name, step.variables[name], holdings.subjects)
            for name in step.parameters.used_variables()
        }

    def cohort(self, gate: Gate, memory: Memory, unseal: Callable[[Any], Any]) -> SiteCohort:
        return SiteCohort(
            site=self._home.name,
            roster=self._plan.sites,
            step=self._step,
            holdings=self._holdings,
            supplies=self._supplies,
            layouts={name: Layout.model_validate(one) for name, one in memory.get("layouts", {}).items()},
            rules=gate,
            workspace=self._workspace,
            memory=memory,
            split_key=self._home.split_key,
            unseal=unseal,
        )


def foreseen_cohorts(home: Home, store: Store, proposal: Proposal, study: Study) -> dict[str, SiteCohort]:
    """Each step's cohort if every earlier step succeeds for everybody. A step that cannot run has none."""
    cohorts: dict[str, SiteCohort] = {}
    stand_ins: dict[str, Supplied] = {}
    policy = home.policy
    try:
        holdings = Holdings(home.dataset(proposal.mapping.dataset))
        for step in study.steps:
            where = {name: wanted for name, wanted in step.parameters.where.items() if name in study.variables}
            known = Step(
                step.name, step.computation, step.parameters.model_copy(update={"where": where}), step.variables
            )
            memory = Memory(store, proposal.run, step.name)
            gate = Gate(policy, policy.thresholds, known, proposal.plan.sites, memory)
            cohort = StepData(home, proposal, study, known, holdings, stand_ins).cohort(
                gate, memory, lambda parcel: None
            )
            if not step.parameters.is_private and cohort.people() < policy.min_cohort:
                break
            cohorts[step.name] = cohort
            if outputs := step.parameters.outputs(step.variables):
                members = set(cohort.subjects)
                made = np.array([[0.0 if subject in members else np.nan] for subject in holdings.subjects])
                stand_ins |= {name: Numbers(made, Layout(names=(name,), keys=(name,))) for name in outputs}
        set_aside(home, proposal.run, holdings)
    except BadInput:
        # The run will meet the same fault and report it. If it is mended first, the gate judges the real cohort.
        pass
    return cohorts
