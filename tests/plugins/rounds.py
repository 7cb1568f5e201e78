"""A computation that is nothing but rounds, each depending on the last. Tests and benchmarks install it."""

import time
from typing import Annotated

import numpy as np

from computations.contract import computation, site_step
from computations.parameters import Parameters, Uses
from computations.results import Result
from computations.sites import Sites
from computations.values import bounded


class Rounds(Parameters):
    x: Annotated[str, Uses("number")] = "x"
    rounds: int = 10
    values: int = 1000
    narrow: bool = False
    """Send a float32 model in the 32-bit ring, as training does."""
    work_seconds: float = 0
    timed: bool = False
    """Report when each round ended, which of course differs on replay."""


@site_step.sum("A generated update")
def update(cohort, model):
    time.sleep(cohort.parameters.work_seconds)
    moved = model * model.dtype.type(0.2) + model.dtype.type(cohort.number("x").mean())
    return bounded(moved, 100, 32) if cohort.parameters.narrow else moved


@computation("rounds", title="Rounds", site_steps=[update], max_rounds=lambda parameters: parameters.rounds)
async def rounds(sites: Sites, parameters: Rounds) -> Result:
    """Sends a model back and forth."""
    ended = []

    async def advance(state):
        total = await sites.sum(update, state["model"])
        state["model"] = total.astype(state["model"].dtype, copy=False) / len(sites.names)
        state["done"] += 1
        state["trace"] += state["done"] * float(state["model"][0])
        ended.append(time.perf_counter())
        return state["done"] == parameters.rounds

    model = np.linspace(-1, 1, parameters.values, dtype=np.float32 if parameters.narrow else float)
    state = await sites.loop(advance, {"model": model, "done": 0, "trace": 0.0})
    files = {"ended.npy": np.array(ended)} if parameters.timed else {}
    return Result(files=files, metrics={"trace": state["trace"], "last": float(state["model"][-1])})
