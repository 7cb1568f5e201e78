"""The rules on each round of a step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from computations import opening
from computations.arrays import Integers, Mask
from computations.cohort import Cohort
from computations.contract import SiteStep
from computations.errors import Refusal
from computations.sites import Thresholds
from computations.study import Step
from workers.site.gate import noise
from workers.site.policy import Policy
from workers.site.store import Memory


class Gate:
    """The gate of one step of one run."""

    def __init__(self, policy: Policy, agreed: Thresholds, step: Step, roster: Sequence[str], memory: Memory) -> None:
        self._policy, self._agreed, self._step, self._roster, self._memory = policy, agreed, step, roster, memory
        self._opening = opening.opening_steps(step.parameters)
        self._own = step.computation.site_steps(step.parameters)
        self._private = step.parameters.is_private
        # The policy may have changed since these were last judged.
        if memory.get(f"pooled.{opening.census.name}"):
            self._judge_census()
        self.require_leverage(memory.get("leverage", 0))

    def admit(self, name: str) -> SiteStep[..., Any]:
        """The site step of this name, if it is the computation's own and its turn has come."""
        done, computation = self._memory.get("rounds", 0), self._step.computation
        self._memory.set("rounds", done + 1)
        if done < len(self._opening):
            if name != self._opening[done].name:
                raise Refusal("steps", f"the step must open with {self._opening[done].name}")
            return self._opening[done]
        if name not in self._own:
            raise Refusal("steps", f"only the site steps of {computation.name} may be asked for")
        if done - len(self._opening) >= (limit := computation.max_rounds(self._step.parameters)):
            raise Refusal("rounds", f"{computation.name} declares at most {limit} rounds")
        site_step = self._own[name]
        if site_step.once:
            if self._memory.get(f"asked.{name}"):
                raise Refusal("rounds", f"{name} is answered only once in a step")
            self._memory.set(f"asked.{name}", True)
        if site_step.verb == "count" and self._private:
            raise Refusal("noise", "a step with epsilon may send no exact count. Its computation must be corrected")
        if site_step.verb == "collect" and not (self._private or site_step.self_judged):
            self._judge_own_groups()
        return site_step

    def require_cohort(self, people: int, listed: Callable[[], int]) -> None:
        """A private step is judged on the people `listed` in the dataset, whom no selection can probe."""
        least = self._policy.min_cohort
        if self._private and listed() < least:
            raise Refusal(
                "min_cohort", f"a private step needs a dataset of at least {least} people. Leave the site out"
            )
        if not self._private and people < least:
            raise Refusal(
                "min_cohort",
                f'step "{self._step.name}" needs at least {least} people at this site after '
                "exclusions. Widen the selection, or leave the site out",
            )

    def learn(self, site_step: str, total: Any) -> None:
        """Take in a total that the site has added up itself."""
        self._memory.set(f"pooled.{site_step}", total)
        if site_step == opening.census.name:
            self._judge_census()

    def _groups(self) -> list[str]:
        """The names of the groups in the census, `inside` and then `outside`."""
        levels = opening.levels_of(self._step.variables, self._roster)
        groups = opening.census_groups(self._step.parameters, levels, self._step.computation.reweighted)
        names = [" and ".join(column.name for column in group) for group in groups]
        return names + [f"those who differ from the rest in {name}" for name in names]

    def _judge_census(self) -> None:
        counts = self._memory.pooled(opening.census.name)
        self.require_cells(np.append(counts["inside"], counts["outside"]), self._groups())
        for index in np.flatnonzero(self.too_few(counts["split"])):
            raise Refusal(
                "min_cell",
                f"fewer than {self.min_cell} people over all sites are {('trained on', 'held out')[index]}. "
                "Change holdout",
            )
        levels = opening.levels_of(self._step.variables, self._roster)
        self.require_model_size(len(opening.columns_of(self._step.parameters, levels)))

    def _judge_own_groups(self) -> None:
        own = self._memory.get("own_census")
        for index in np.flatnonzero(self.too_few(np.append(own["inside"], own["outside"]))):
            raise Refusal(
                "min_cell",
                f"what is read of one site needs groups of at least {self.min_cell} people at that site, and this one "
                f"is smaller: {self._groups()[index]}. Drop the term, or ask only for totals",
            )

    def release(self, site_step: SiteStep[..., Any], value: Any, cohort: Cohort) -> Any:
        """The part of a site step's value that may be sent."""
        if site_step is opening.leverage:
            self.require_leverage(value)
            self._memory.set("leverage", float(value))
        if site_step is opening.census:
            self._memory.set("own_census", value)
        if site_step.verb == "each":
            return None
        if self.spends(site_step):
            self._memory.set("spent", noise.spend(self._memory.get("spent"), value, site_step.verb, cohort.parameters))
            return noise.add_noise(value, cohort, self._agreed.colluders)
        return value

    def spends(self, site_step: SiteStep[..., Any]) -> bool:
        """Whether the reply is paid for from the ledger."""
        return self._private and site_step.verb != "each" and site_step is not opening.layouts

    @property
    def min_cell(self) -> int:
        return self._agreed.min_cell

    @property
    def min_update(self) -> int:
        return self._agreed.min_update

    @property
    def max_leverage(self) -> float:
        return self._policy.max_leverage

    def too_few(self, counts: Integers) -> Mask:
        return self._agreed.too_few(counts)

    def supports(self, terms: int, people: Integers | int) -> Mask:
        return np.asarray(people) >= terms * self._policy.people_per_term

    def _require_exact(self) -> None:
        if self._private:
            raise Refusal("noise", "a step with epsilon may not depend on a count. Its computation must be corrected")

    def require_cells(self, counts: Integers, names: Sequence[str]) -> None:
        self._require_exact()
        for index in np.flatnonzero(self.too_few(counts)).tolist():
            raise Refusal(
                "min_cell",
                f"a group must hold at least {self.min_cell} people over all sites, and this one does not: "
                f"{names[index]}. Merge levels, drop the term, or leave the group out with where",
            )

    def require_model_size(self, terms: int) -> None:
        self._require_exact()
        if self._step.computation.large_model(self._step.parameters):
            return
        if not self.supports(terms, self._memory.pooled(opening.census.name)["people"]):
            raise Refusal(
                "people_per_term",
                f"a model of {terms} terms needs at least {terms * self._policy.people_per_term:g} people over all "
                "sites. Use fewer terms or components",
            )

    def require_leverage(self, highest: float) -> None:
        if not highest <= self.max_leverage:
            raise Refusal(
                "max_leverage",
                f"one person has a leverage over {self.max_leverage:g}, so the result would reveal them. "
                "Use fewer terms or components, or declare a valid range for the variable with the outlier",
            )

    def require_update(self, people: int) -> None:
        self._require_exact()
        if people < self.min_update:
            raise Refusal(
                "min_update", f"a model update must cover at least {self.min_update} people. Use larger batches"
            )
