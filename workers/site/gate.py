"""The release gate. Every rule on what may leave the site is applied here, and nowhere else."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from computations import opening
from computations.arrays import Integers, Mask
from computations.contract import SiteStep
from computations.errors import Problem, Refusal
from computations.sites import Thresholds
from computations.study import Step
from workers.protocol.messages import Plan
from workers.site.policy import Policy
from workers.site.store import Memory

_SENTENCES = {
    "missing-file": "a file of the dataset is missing",
    "unreadable-file": "a file of the dataset cannot be read",
    "unknown-column": "a column that the mapping or study names is not in the dataset",
    "unmapped-level": "the data has a level that is not mapped",
    "not-a-number": "the data has a value that is not a number",
    "duplicate-id": "the dataset has a duplicate id",
    "no-partner": "a table shares no id with the subjects",
    "other-grid": "an image is on another grid than the study's",
    "wrong-source": "the source does not hold the kind of data that the step needs",
    "outside-folder": "a file pattern leads outside the dataset's folder",
}


def admit_run(policy: Policy, plan: Plan) -> None:
    if len({member.identity for member in plan.roster}) < len(plan.roster) or len(set(plan.sites)) < len(plan.roster):
        raise Refusal("peers", "a site or an identity stands twice on the roster")
    if len(plan.roster) < policy.min_sites:
        raise Refusal(
            "min_sites", f"a sum needs at least {policy.min_sites} sites, and the run has {len(plan.roster)}. Add sites"
        )


def public_sentence(problem: Problem) -> str:
    """What the portal may hear of a problem. Paths, ids and values stay in the site's log."""
    if problem.shareable:
        return str(problem)
    sentence = _SENTENCES.get(problem.code, "the step failed at the site")
    return f"{f'{problem.variable}: ' if problem.variable else ''}{sentence}. The site's log has the details"


class Gate:
    """The gate of one step of one run."""

    def __init__(self, policy: Policy, agreed: Thresholds, step: Step, roster: Sequence[str], memory: Memory) -> None:
        self._policy, self._agreed, self._step, self._roster, self._memory = policy, agreed, step, roster, memory
        self._opening = opening.opening_steps(step.parameters)
        self._own = step.computation.site_steps(step.parameters)

    def admit(self, name: str) -> SiteStep[..., Any]:
        """The site step of this name, if it is the computation's own and its turn has come."""
        done = self._memory.get("rounds", 0)
        self._memory.set("rounds", done + 1)
        if done < len(self._opening):
            if name != self._opening[done].name:
                raise Refusal("steps", f"the step must open with {self._opening[done].name}")
            return self._opening[done]
        if name not in self._own:
            raise Refusal("steps", f"only the site steps of {self._step.computation.name} may be asked for")
        if done - len(self._opening) >= (limit := self._step.computation.max_rounds(self._step.parameters)):
            raise Refusal("rounds", f"{self._step.computation.name} declares at most {limit} rounds")
        return self._own[name]

    def require_cohort(self, people: int) -> None:
        if people < self._policy.min_cohort:
            raise Refusal(
                "min_cohort",
                f'step "{self._step.name}" needs at least {self._policy.min_cohort} people at this site after '
                "exclusions. Widen the selection, or leave the site out",
            )

    def learn(self, site_step: str, counts: Any) -> None:
        """Take in counts that the site has added up itself."""
        self._memory.set(f"pooled.{site_step}", counts)
        if site_step == opening.census.name:
            levels = opening.levels_of(self._step.variables, self._roster)
            groups = opening.judged_groups(self._step.parameters, levels, self._step.computation.reweighted)
            names = [" and ".join(column.name for column in group) for group in groups]
            self.require_cells(counts["inside"], names)
            self.require_cells(counts["outside"], [f"those who differ from the rest in {name}" for name in names])
            self.require_model_size(len(opening.columns_of(self._step.parameters, levels)))

    def release(self, site_step: SiteStep[..., Any], value: Any) -> Any:
        """The part of a site step's value that may be sent."""
        if site_step is opening.leverage and not value <= self._policy.max_leverage:
            raise Refusal(
                "max_leverage",
                f"one person has a leverage over {self._policy.max_leverage:g}, so the fit would reveal them. "
                "Simplify the formula, or declare a valid range for the variable with the outlier",
            )
        return None if site_step.verb == "each" else value

    @property
    def min_cell(self) -> int:
        return self._agreed.min_cell

    @property
    def min_update(self) -> int:
        return self._agreed.min_update

    def too_few(self, counts: Integers) -> Mask:
        return self._agreed.too_few(counts)

    def require_cells(self, counts: Integers, names: Sequence[str]) -> None:
        for index in np.flatnonzero(self.too_few(counts)):
            raise Refusal(
                "min_cell",
                f"a group must hold at least {self.min_cell} people over all sites, and this one does not: "
                f"{names[index]}. Merge levels, drop the term, or leave the group out with where",
            )

    def require_model_size(self, terms: int) -> None:
        if self._step.computation.large_model(self._step.parameters):
            return
        if terms * self._policy.people_per_term > self._memory.pooled(opening.census.name)["people"]:
            raise Refusal(
                "people_per_term",
                f"a model of {terms} terms needs at least {terms * self._policy.people_per_term:g} people over all "
                "sites. Use fewer terms or components",
            )

    def require_update(self, people: int) -> None:
        if people < self.min_update:
            raise Refusal(
                "min_update", f"a model update must cover at least {self.min_update} people. Use larger batches"
            )
