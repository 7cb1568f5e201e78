"""Tells a steward whether a mapping would work, without answering questions about people.

Nobody approves a check, and it may be asked any number of times. Ranges and lists of values could be
narrowed until a count moved, so the counts ignore them: only published levels select.
"""

import logging

import numpy as np

from computations.errors import BadInput, Problem
from computations.study import Step, parse_study
from computations.variables import Variable, level_key
from workers.protocol.mapping import Supply
from workers.protocol.messages import Check, Checked, StepCheck
from workers.site.columns import CODES, Unmapped
from workers.site.dictionary import published_levels
from workers.site.gate import admit_check, public_count, public_sentence
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.policy import Policy
from workers.site.readers.numerals import is_numeral
from workers.site.selection import select
from workers.site.supplies import Categories, Supplied

logger = logging.getLogger(__name__)


def check_mapping(home: Home, check: Check) -> Checked:
    try:
        admit_check(policy := home.policy, check)
        study = parse_study(check.study)
        checker = _Checker(home.name, policy, check.mapping.dataset, Holdings(home.dataset(check.mapping.dataset)))
    except Problem as problem:
        return Checked(ticket=check.ticket, problems={"": _sentence(problem)})
    problems, supplies = {}, {}
    for name in study.used_variables():
        try:
            supplies[name] = checker.supply(name, study.variables[name], check.mapping.supply(name))
        except BadInput as error:
            problems[name] = _sentence(error).removeprefix(f"{name}: ")
    steps = []
    for step in study.steps:
        own = [name for name in step.parameters.used_variables() if name in study.variables]
        if problems.keys().isdisjoint(own):
            try:
                steps.append(checker.step(step, {name: supplies[name] for name in own}))
            except BadInput as error:
                problems[error.variable] = _sentence(error).removeprefix(f"{error.variable}: ")
    return Checked(ticket=check.ticket, problems=problems, steps=tuple(steps))


def _sentence(problem: Problem) -> str:
    logger.info("A mapping does not work: %s", problem)
    return public_sentence(problem)[:2000]


class _Checker:
    def __init__(self, site: str, policy: Policy, dataset: str, holdings: Holdings) -> None:
        self._site, self._policy, self._dataset, self._holdings = site, policy, dataset, holdings
        self._private_only = policy.allowance(dataset).private_only

    def supply(self, name: str, variable: Variable, supply: Supply) -> Supplied:
        if variable.type == "category" and self._holdings.kind(supply.source) == "table":
            return self._category(name, variable, supply)
        codes = (*CODES, 99)
        usual = tuple(code for code in supply.missing if not is_numeral(code) or level_key(code) in map(str, codes))
        coarse = supply.model_copy(update={"missing": usual})
        if variable.valid:
            coarse = coarse.model_copy(update={"measured": codes})
        return self._holdings.supply(name, variable.model_copy(update={"valid": None}), coarse)

    def _category(self, name: str, variable: Variable, supply: Supply) -> Supplied:
        tables, header = self._holdings.joined(supply.source), supply.column or name
        joined = next((one for one in tables if one.table.has(header)), tables[0])
        levels = published_levels(self._holdings, joined, joined.table.find(header), self._policy, self._dataset)
        if self._private_only:
            return Categories(np.zeros(len(self._holdings.subjects), int))
        if not levels:
            sentence = "this column has no values that enough people share, so it holds no levels. Choose another"
            raise BadInput(sentence, code="wrong-source", shareable=True)
        try:
            return self._holdings.supply(name, variable, supply)
        except Unmapped as error:
            if not (named := [level for level in levels if level_key(level) in error.levels]):
                raise
            logger.info("A mapping does not work: %s", error)
            sentence = f"""these values are not mapped: "{'", "'.join(named)}". Map them, or list them as missing"""
            raise BadInput(sentence, code=error.code, shareable=True) from None

    def step(self, step: Step, supplies: dict[str, Supplied]) -> StepCheck:
        where = step.parameters.where
        selecting = {name: levels for name, levels in where.items() if isinstance(supplies.get(name), Categories)}
        selection = select(self._holdings, step, supplies, {}, self._site, selecting)
        for name, supplied in supplies.items():
            try:
                supplied.require(selection.rows)
                supplied.layout(selection.rows)
            except BadInput as error:
                error.variable = name
                raise
        people, private = len({self._holdings.persons[row] for row in selection.rows}), step.parameters.is_private

        def counted(count: int) -> str:
            return public_count(self._policy, self._dataset, count, private=private)

        few = people < self._policy.min_cohort and not (private or self._private_only)
        return StepCheck(
            step=step.name,
            usable=counted(people) + " before ranges apply" * (len(selecting) < len(where)),
            # Listing only the reasons that apply would tell none from a few.
            excluded={reason: counted(count) for reason, count in selection.excluded.items()},
            problem=f"fewer than {self._policy.min_cohort} people have all that this step needs" * few,
        )
