"""What private steps have spent of each dataset's budget. Epsilons add up, and so do deltas.

A run's cost is set aside when the site accepts it. A step is debited in full with its first noised
reply, and what a run never came to spend is given back when it ends.
"""

import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from computations.private import DELTA, stated_privacy
from computations.study import Study
from workers.protocol.messages import Budget
from workers.site.home import Home
from workers.site.release_log import ReleaseLog
from workers.site.store import Store


class Cost(NamedTuple):
    epsilon: float
    delta: float

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        listed = list(costs)
        return cls(math.fsum(cost.epsilon for cost in listed), math.fsum(cost.delta for cost in listed))


class Entry(NamedTuple):
    time: str
    run: str
    step: str
    cost: Cost
    spent: bool


def costs_of(study: Study) -> dict[str, Cost]:
    return {step.name: Cost(**stated_privacy(step.parameters)) for step in study.steps if step.parameters.is_private}


class Ledger:
    def __init__(self, store: Store, dataset: str) -> None:
        self._store, self.dataset = store, dataset

    def entries(self) -> list[Entry]:
        rows = self._store.query(
            "SELECT time, run, step, epsilon, delta, spent FROM ledger WHERE dataset = ? ORDER BY rowid", self.dataset
        )
        return [Entry(time, run, step, Cost(*cost), bool(spent)) for time, run, step, *cost, spent in rows]

    def spent(self) -> Cost:
        return Cost.total(entry.cost for entry in self.entries() if entry.spent)

    def taken(self, but: str = "") -> Cost:
        """Spent or set aside, by other runs than the one named."""
        return Cost.total(entry.cost for entry in self.entries() if entry.run != but)

    def set_aside(self, run: str, costs: Mapping[str, Cost]) -> None:
        for step, cost in costs.items():
            self._store.query(
                "INSERT INTO ledger (run, step, dataset, epsilon, delta) VALUES (?, ?, ?, ?, ?)",
                *(run, step, self.dataset, *cost),
            )

    def debit(self, run: str, step: str) -> None:
        """Call it in the transaction that stores the reply. A second call changes nothing."""
        self._store.query("UPDATE ledger SET spent = 1 WHERE run = ? AND step = ?", run, step)

    @property
    def hold(self) -> str | None:
        """Why the ledger is not to be believed, until the operator confirms it."""
        return next(
            (row[0] for row in self._store.query("SELECT reason FROM holds WHERE dataset = ?", self.dataset)), None
        )

    def raise_to(self, epsilon: float, source: str) -> None:
        """Debit spending that the ledger has missed. Nothing ever lowers what is spent."""
        with self._store.transaction():
            if (missed := epsilon - self.spent().epsilon) > 1e-9:
                entry = uuid.uuid4().hex
                self.set_aside(entry, {"(correction)": Cost(missed, DELTA)})
                self.debit(entry, "(correction)")
                ReleaseLog(self._store).record("correction", dataset=self.dataset, epsilon=missed, source=source)

    def confirm(self, epsilon: float) -> None:
        """The operator's word on what has been spent in all."""
        with self._store.transaction():
            self.raise_to(epsilon, "the operator")
            self._store.query("DELETE FROM holds WHERE dataset = ?", self.dataset)
            ReleaseLog(self._store).record("confirmation", dataset=self.dataset, spent=self.spent().epsilon)


def catch_up(home: Home, store: Store, published: Sequence[Budget]) -> None:
    """A ledger that is behind what the site once told the portal was rolled back."""
    for budget in published:
        if budget.dataset in home.dataset_names():
            Ledger(store, budget.dataset).raise_to(budget.epsilon_spent, "the portal's record")


def hold_budgets(home: Home, store: Store, reason: str) -> None:
    """Refuse private steps until the operator confirms each ledger."""
    with store.transaction():
        for dataset in home.dataset_names():
            store.query("REPLACE INTO holds VALUES (?, ?)", dataset, reason)
        ReleaseLog(store).record("hold", datasets=home.dataset_names(), reason=reason)


def budgets(home: Home, store: Store) -> tuple[Budget, ...]:
    allowances = {name: home.policy.allowance(name) for name in home.dataset_names()}
    return tuple(
        Budget(
            dataset=name,
            epsilon_limit=allowance.epsilon_budget,
            epsilon_spent=Ledger(store, name).spent().epsilon,
            private_only=allowance.private_only,
        )
        for name, allowance in allowances.items()
    )
