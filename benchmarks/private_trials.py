"""Runs a private step thousands of times, for audits and accuracy studies.

The coordinator, the site steps and the gate's clipping, accounting and noise are the real ones. Files,
masks and signatures, which change no total, are left out.
"""

from dataclasses import dataclass

import numpy as np

from computations.layout import Layout
from computations.sites import Call, Sites, Thresholds
from computations.study import parse_study
from computations.values import Bounded
from workers.protocol.packing import flatten, leaves, rebuild
from workers.site.gate import noise


class HeldCohort:
    """The part of a cohort that private steps use, over arrays. `held` marks the rows that are held out."""

    def __init__(self, site, roster, step, values):
        self.site, self.roster, self.parameters, self.variables = site, roster, step.parameters, step.variables
        self._values, self._cache, self.spent = values, {}, None
        self.person = np.arange(len(next(iter(values.values()))))

    def __len__(self):
        return len(self.person)

    def values(self, name):
        return self._values[name]

    category = values

    def matrix(self, name):
        return np.column_stack([self._values[name]])

    def held_out(self, holdout, seed=0):
        return self._values["held"]

    def cached(self, key, compute):
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def answer(self, call, colluders):
        value = call.step(self, *call.args, **call.kwargs)
        self.spent = noise.spend(self.spent, value, call.step.verb, self.parameters)
        return noise.add_noise(value, self, colluders)


def private_step(variables, /, **settings):
    return parse_study({"name": "trial", "variables": variables, "steps": [{"name": "trial", **settings}]}).steps[0]


def added(replies):
    arrays = [[leaf.values if isinstance(leaf, Bounded) else leaf for leaf in leaves(reply)] for reply in replies]
    totals = iter([sum(parts) for parts in zip(*arrays, strict=True)])
    return rebuild(flatten(replies[0], lambda leaf: None), lambda leaf: next(totals))


@dataclass
class Trial:
    """`data` has each site's values by variable. A site alone withstands no colluder, and adds all of the noise."""

    step: object
    data: dict

    def run(self, coordinator=None):
        names, colluders = list(self.data), min(1, len(self.data) - 1)
        cohorts = [HeldCohort(name, names, self.step, values) for name, values in self.data.items()]
        sites = Sites(names, self.step.variables, Thresholds(colluders=colluders), 0, None)
        for name in self.step.parameters.used_variables():
            sites.layouts[name] = Layout(names=[f"{name}_{j}" for j in range(cohorts[0].matrix(name).shape[1])])
        coroutine, total = (coordinator or self.step.computation.coordinator)(sites, self.step.parameters), None
        try:
            while True:
                asked, total = coroutine.send(total), None
                if isinstance(asked, Call):
                    replies = [cohort.answer(asked, colluders) for cohort in cohorts]
                    total = added(replies) if asked.step.verb == "sum" else dict(zip(names, replies, strict=True))
        except StopIteration as stop:
            return stop.value
