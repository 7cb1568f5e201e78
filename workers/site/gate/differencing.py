"""Two exact totals can be subtracted. This rule finds runs whose difference would be a few people, or one site.

A dataset's subjects are grouped by the cohorts and splits in which they were released, so that every
sum or difference of past cohorts is made of whole groups.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from computations.errors import Refusal
from computations.opening import held_out_rows
from computations.study import Step
from workers.protocol.keys import canonical, sha256
from workers.protocol.messages import Plan
from workers.protocol.packing import pack, unpack
from workers.site.cohort import SiteCohort
from workers.site.policy import Policy
from workers.site.store import Store

_APART = (
    "a few people at this site apart from the cohorts or splits of other steps or earlier runs. "
    "Subtracting the results could reveal their values, unless other sites differ as well."
)
UNEXAMINED = (
    "Differencing: too many runs were proposed and not approved of late, so the site has not examined this one. "
    f"It may set {_APART}"
)


@dataclass
class Groups:
    subjects: list[str] = field(default_factory=list)
    persons: list[str] = field(default_factory=list)
    group: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def refine(self, cohort: SiteCohort, min_cell: int) -> bool:
        """Take in a release, and say whether it makes a new group of too few people."""
        usable = cohort.recall("usable")
        used = slice(None) if usable is None else usable
        ids = [one if usable is None else list(compress(one, usable)) for one in (cohort.subjects, cohort.person_ids)]
        rows = self._rows(*ids)
        side = np.zeros(len(self.subjects), np.int64)
        side[rows] = 1
        if (held := held_out_rows(cohort)) is not None:
            side[rows] += held[used]
        before = np.pad(self.group, (0, len(side) - len(self.group)), constant_values=-1)
        labels, self.group = np.unique(3 * before + side, return_inverse=True)
        parents, parts = np.unique(labels // 3, return_counts=True)
        new = np.repeat((parts > 1) | (parents < 0), parts)
        return any(self._too_few(index, min_cell) for index in np.flatnonzero(new).tolist())

    def _rows(self, subjects: Sequence[str], persons: Sequence[str]) -> Sequence[int] | slice:
        if not self.subjects:
            self.subjects, self.persons = list(subjects), list(persons)
        if self.subjects == subjects:
            return slice(None)
        row = {subject: index for index, subject in enumerate(self.subjects)}
        for subject, person in zip(subjects, persons, strict=True):
            if row.setdefault(subject, len(row)) == len(self.subjects):
                self.subjects.append(subject)
                self.persons.append(person)
        return [row[subject] for subject in subjects]

    def _too_few(self, index: int, min_cell: int) -> bool:
        people: set[str] = set()
        for row in np.flatnonzero(self.group == index):
            people.add(self.persons[row])
            if len(people) >= min_cell:
                return False
        return True


def is_judged(step: Step) -> bool:
    """Noise protects a private step, and a step that sends only head counts has no measurement to subtract."""
    sent = step.computation.site_steps(step.parameters).values()
    measures = any(one.verb in ("sum", "collect") or one.measured for one in sent)
    return not step.parameters.is_private and (measures or step.parameters.design_formula is not None)


def group_risk(step: Step) -> str:
    return f'Differencing: step "{step.name}" sets, and later steps may set, {_APART}'


def output_risk(step: Step) -> str:
    return f'Differencing: step "{step.name}" uses what an earlier step makes, and may thereby set {_APART}'


def roster_risk(site: str) -> str:
    return (
        f"Differencing: the sites of this run differ from those of an earlier run only by {site}. "
        f"Subtracting the results could reveal the sums of {site} alone."
    )


class History:
    """The exact releases of one dataset, as seen from one run."""

    def __init__(self, store: Store, dataset: str, plan: Plan) -> None:
        self._store, self._dataset, self._roster = store, dataset, " ".join(sorted(plan.sites))
        self._study = sha256(canonical([plan.study, plan.attachments]))

    def groups(self) -> Groups:
        rows = self._store.query("SELECT groups FROM released WHERE dataset = ?", self._dataset)
        if not rows:
            return Groups()
        subjects, persons, group = unpack(rows[0][0])
        return Groups(subjects.split("\0"), persons.split("\0"), group)

    def exposed_sites(self) -> list[str]:
        """Repeating a study on the same sites tells nothing new."""
        earlier = self._store.query("SELECT roster, study FROM rosters WHERE dataset = ?", self._dataset)
        if (self._roster, self._study) in map(tuple, earlier):
            return []
        differences = (set(roster.split()) ^ set(self._roster.split()) for roster, _ in earlier)
        return sorted({site for sites in differences if len(sites) == 1 for site in sites})

    def unforeseen(self) -> list[str]:
        """Risks that stopped an earlier run of this study."""
        rows = self._store.query("SELECT risk FROM unforeseen WHERE dataset = ? AND study = ?", *self._key)
        return [risk for (risk,) in rows]

    @property
    def _key(self) -> tuple[str, str]:
        return self._dataset, self._study

    def admit(
        self, step: Step, steps: Sequence[Step], cohort: SiteCohort, min_cell: int, accepted: Iterable[str]
    ) -> None:
        """Record the cohort that is about to be released, unless it brings a risk that nobody accepted.

        The sheet foresaw the risks, but files may have changed and other runs may have gone first.
        """
        named = set(accepted)
        covering = {UNEXAMINED, output_risk(step), *map(group_risk, steps[: steps.index(step) + 1])}
        with self._store.transaction():
            groups = self.groups()
            risks = [roster_risk(site) for site in self.exposed_sites()]
            if groups.refine(cohort, min_cell) and named.isdisjoint(covering):
                risks.append(group_risk(step))
            if not (risks := [risk for risk in risks if risk not in named]):
                # Two long strings are stored many times faster than two lists.
                content = pack(("\0".join(groups.subjects), "\0".join(groups.persons), groups.group))
                self._store.query("REPLACE INTO released VALUES (?, ?)", self._dataset, content)
                self._store.query("REPLACE INTO rosters VALUES (?, ?, ?)", *self._key, self._roster)
                self._store.query(
                    "DELETE FROM unforeseen WHERE dataset = ? AND study = ? AND risk = ?", *self._key, group_risk(step)
                )
                return
            if group_risk(step) in risks:
                self._store.query("REPLACE INTO unforeseen VALUES (?, ?, ?)", *self._key, group_risk(step))
        raise Refusal("differencing", f"{risks[0]} Start the run again: its sheet will name this, for a fresh approval")


def foreseen_risks(
    groups: Groups, cohorts: Mapping[str, SiteCohort], steps: Sequence[Step], min_cell: int
) -> list[str]:
    """A run's steps are judged together, each against the history and the steps before it.

    Only the first step at fault is named, since the sheet leaves the site before anybody has approved it.
    """
    risks: list[str] = []
    made_by: dict[str, Step] = {}
    for step in steps:
        if step.name in cohorts and is_judged(step):
            compared = bool(groups.subjects)
            if groups.refine(cohorts[step.name], min_cell):
                return [*risks, group_risk(step)]
            if compared and _is_unforeseeable(step, made_by):
                risks.append(output_risk(step))
        made_by |= dict.fromkeys(step.parameters.outputs(step.variables), step)
    return risks


def _is_unforeseeable(step: Step, made_by: Mapping[str, Step]) -> bool:
    """Work on single scans can fail for some people, and values that do not exist yet cannot be selected on."""
    return any(
        name in step.parameters.selections() or not is_judged(made_by[name])
        for name in step.parameters.used_variables()
        if name in made_by
    )


def may_examine(store: Store, policy: Policy) -> bool:
    """Whether a sheet names a risk tells a little about the data, so unapproved proposals are rationed."""
    ((count,),) = store.query(
        "SELECT count(*) FROM runs WHERE examined AND acceptance IS NULL AND received > datetime('now', '-30 days')"
    )
    return bool(count < policy.max_unapproved)
