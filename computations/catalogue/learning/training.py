"""The one training loop: summed gradients of pooled batches, or local steps with averaged weights."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.learning.adam import adam_state, adam_step
from computations.catalogue.learning.lbfgs import has_converged, lbfgs_state, lbfgs_step
from computations.catalogue.learning.learner import LARGE, Noise, Shapes, penalised
from computations.catalogue.learning.settings import Schedule, Training
from computations.catalogue.learning.shards import Shards, count_people, members, row_keys, update_members
from computations.cohort import Cohort
from computations.contract import SiteStep, site_step
from computations.errors import BadInput
from computations.figures import Plot, Trace
from computations.sites import Sites, State
from computations.values import bounded

_GRADIENT_BOUND = 2.0**16
_CHANGE_BOUND = 64.0


def _within(values: Array, bound: float) -> Array:
    if not -bound <= values.min() <= values.max() <= bound:
        raise BadInput("training diverged. Lower the learning_rate", code="diverged", shareable=True)
    return values


@site_step.sum("The model's gradient and loss, summed over a batch of at least 32 people")
def batch_gradient(cohort: Cohort, weights: Array, batch: Integers, seed: int) -> tuple[Array, float]:
    rows, pooled_rows = update_members(cohort, batch)
    gradient, loss = np.zeros_like(weights), 0.0
    if len(rows):
        gradient, loss = cohort.parameters.learner(cohort).gradient(weights, rows, Noise(row_keys(cohort)[rows], seed))
    return bounded(_within(gradient / pooled_rows, _GRADIENT_BOUND), _GRADIENT_BOUND), loss


@site_step.sum("The change in the model's weights from training on at least 32 people, and the loss")
def local_update(
    cohort: Cohort, weights: Array, shards: Integers, seed: int, settings: dict[str, Any]
) -> tuple[Array, float]:
    """FedAvg (McMahan et al. 2017), or with a proximal term FedProx (Li et al. 2020)."""
    rows, pooled_rows = update_members(cohort, shards)
    schedule, learner, rng = Schedule(**settings), cohort.parameters.learner(cohort), np.random.default_rng(seed)
    own, adam, loss = weights.copy(), adam_state(weights), 0.0
    # A short last batch would have a poor gradient and poor batch statistics, so its rows join the others.
    count = max(1, len(rows) // schedule.batch)
    epochs = range(schedule.local_epochs if len(rows) else 0)
    batches = [batch for _ in epochs for batch in np.array_split(rng.permutation(rows), count)]
    decaying = penalised(learner.shapes)[: own.size]
    for step, batch in enumerate(batches):
        gradient, batch_loss = learner.gradient(own, batch, Noise(row_keys(cohort)[batch], seed, step))
        gradient /= len(batch)
        if schedule.weight_decay:
            gradient += schedule.weight_decay * decaying * own
        if schedule.proximal:
            gradient += schedule.proximal * (own - weights)
        adam_step(own, gradient, adam, schedule.learning_rate)
        loss += batch_loss / schedule.local_epochs
        cohort.progress((step + 1) / len(batches))
    change = _within((own - weights) * (len(rows) / pooled_rows), _CHANGE_BOUND)
    return bounded(change, _CHANGE_BOUND, 32 if change.size >= LARGE else 64), loss


@site_step.sum("The model's loss over the people who decide when training stops")
def validation_loss(cohort: Cohort, weights: Array, shards: Integers) -> float:
    rows = members(cohort, shards)
    return float(cohort.parameters.learner(cohort).loss(weights, rows)) if len(rows) else 0.0


def training_steps(*schedules: Schedule) -> list[SiteStep[..., Any]]:
    updates = {batch_gradient if schedule.strategy == "gradients" else local_update for schedule in schedules}
    stopping = [validation_loss] if any(schedule.patience for schedule in schedules) else []
    return [count_people, *sorted(updates, key=lambda step: step.name), *stopping]


@dataclass(frozen=True)
class Trained:
    weights: Array
    epochs: int
    """How many epochs the weights have had."""
    stopped_early: bool

    def __str__(self) -> str:
        return f"for {self.epochs} epochs" + ", chosen by the loss on validation people" * self.stopped_early


async def train(
    sites: Sites,
    parameters: Training,
    shards: Shards,
    shapes: Shapes,
    weights: Array,
    *,
    phase: str = "",
    among: Integers | None = None,
    schedule: Schedule | None = None,
) -> Trained:
    """Train from `weights`, by default on all shards. `phase` tells the loss curves of one step apart."""
    plan, among = schedule or parameters.schedule, shards.all if among is None else among
    learning, validating = shards.set_aside(among, parameters.validation if plan.patience else 0)
    if shards.people[learning].sum() < sites.thresholds.min_update:
        learning, validating = among, among[:0]
    least = max(plan.batch, sites.thresholds.min_update, -(-shards.people[learning].sum() // plan.most_batches))
    decaying = penalised(shapes)[: weights.size]

    async def sum_gradients(state: State, rng: np.random.Generator) -> float:
        total = 0.0
        for batch in shards.batches(learning, least, rng):
            gradient, loss = await sites.sum(batch_gradient, state["weights"], batch, int(rng.integers(2**62)))
            gradient += plan.weight_decay * decaying * state["weights"]
            adam_step(state["weights"], gradient, state["adam"], *plan.adam_settings(state["epoch"]))
            total += loss
        return total

    async def average_weights(state: State, rng: np.random.Generator) -> float:
        change, loss = await sites.sum(local_update, state["weights"], learning, int(rng.integers(2**62)), asdict(plan))
        state["weights"] += change
        return loss

    def note(name: str, loss: float, over: Integers) -> None:
        sites.curves.setdefault(f"{phase} {name}".strip(), []).append(float(loss / shards.rows[over].sum()))

    def begin_epoch(state: State) -> None:
        state["epoch"] += 1
        sites.status = f"{phase} epoch {state['epoch']} of at most {plan.epochs}".strip()

    async def descend(state: State) -> bool:
        """Every pass has the same seed, so each person keeps their dropout and the objective stands still."""
        begin_epoch(state)
        trial, seed = state["trial"], int(sites.rng("dropout", parameters.seed, phase).integers(2**62))
        gradient, loss = await sites.sum(batch_gradient, trial, learning, seed)
        pull = (plan.weight_decay * decaying * trial).astype(trial.dtype, copy=False)
        objective = float(loss / shards.rows[learning].sum() + pull @ trial / 2)
        if lbfgs_step(state, objective, (gradient + pull).astype(trial.dtype, copy=False)):
            state["loss"] = loss
        note("training loss", state["loss"], learning)
        return has_converged(state) or state["epoch"] >= plan.epochs

    async def epoch(state: State) -> bool:
        begin_epoch(state)
        advance = sum_gradients if plan.strategy == "gradients" else average_weights
        note(
            "training loss", await advance(state, sites.rng("epoch", parameters.seed, phase, state["epoch"])), learning
        )
        if len(validating):
            note("validation loss", loss := await sites.sum(validation_loss, state["weights"], validating), validating)
            if state["best"] is None or loss < state["best_loss"]:
                state.update(best=state["weights"].copy(), best_loss=loss, best_epoch=state["epoch"])
            if state["epoch"] - state["best_epoch"] >= plan.patience:
                return True
        return bool(state["epoch"] >= plan.epochs)

    if plan.optimiser == "L-BFGS":
        end = await sites.loop(descend, {"epoch": 0, **lbfgs_state(weights)})
        sites.status = ""
        return Trained(end["best"], end["epoch"], stopped_early=False)
    adam = adam_state(weights) if plan.strategy == "gradients" else None
    end = await sites.loop(epoch, {"epoch": 0, "weights": weights.copy(), "adam": adam, "best": None})
    sites.status = ""
    if end["best"] is None:
        return Trained(end["weights"], end["epoch"], stopped_early=False)
    return Trained(end["best"], end["best_epoch"], stopped_early=True)


def loss_curves(sites: Sites, axis: str, prefix: str = "") -> Plot:
    traces = [
        Trace(name, np.arange(1, len(losses) + 1), losses, "dashed" if "validation" in name else "line")
        for name, losses in sites.curves.items()
        if name.startswith(prefix)
    ]
    return Plot("Loss during training", traces, "Epoch", axis)
