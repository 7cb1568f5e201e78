"""The parameters that every trained model shares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from computations.arrays import Array, Mask
from computations.catalogue.learning.learner import Learner
from computations.cohort import Cohort
from computations.errors import BadInput
from computations.parameters import Holdout, Parameters
from computations.sites import Sites, Thresholds
from computations.variables import Variable

Strategy = Literal["gradients", "fedavg", "fedprox"]
EVERYONE = 2**31
"""The batch that holds all who train."""
_MOST_BATCHES = 256
_VALIDATION = 0.15
_SMALLEST_RELEASED_BATCH = Thresholds().min_update
_DEFAULT = "Each method has its own default."


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    learning_rate: float
    weight_decay: float
    patience: int
    strategy: Strategy = "gradients"
    local_epochs: int = 1
    proximal: float = 0
    most_batches: int = 12
    """Released in an epoch. Each is a round, so a large cohort gets larger batches instead of more."""
    optimiser: Literal["Adam", "annealed Adam", "L-BFGS"] = "Adam"
    """The last two are for a batch of everyone, whose gradient is exact."""

    def adam_settings(self, epoch: int) -> tuple[float, float]:
        """The rate and the momentum. An annealed rate falls towards zero over the second half of the epochs."""
        if self.optimiser == "Adam":
            return self.learning_rate, 0.9
        return self.learning_rate * min(1, 2 * (1 - (epoch - 1) / self.epochs)), 0.5

    @property
    def max_rounds(self) -> int:
        return self.epochs * (1 + (self.most_batches if self.strategy == "gradients" else 1))

    def __str__(self) -> str:
        rate = f"learning rate {self.learning_rate:.3g}, " * (self.optimiser != "L-BFGS")
        optimiser = f"{self.optimiser} ({rate}L2 penalty {self.weight_decay:.3g})"
        if self.batch == EVERYONE:
            return f"{optimiser} on the securely summed gradient of all who train"
        if self.strategy == "gradients":
            return f"{optimiser} on securely summed gradients of pooled batches of at least {self.batch} people"
        average = f"FedProx (μ = {self.proximal:g})" if self.strategy == "fedprox" else "FedAvg"
        return (
            f"{optimiser} on local batches of {self.batch}, with the sites' weights securely averaged by {average} "
            f"after every {f'{self.local_epochs} epochs' if self.local_epochs > 1 else 'epoch'}"
        )


def allowed_cpus(cohort: Cohort) -> int | None:
    return cohort.cached("cpus", lambda: cohort.workspace.resources.cpus)


class Training(Parameters):
    holdout: Holdout | None = Field(
        None, description='The fraction of people held out for testing, or a level such as { split = "validation" }.'
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Chooses the held-out people, the batches and the first weights.")
    strategy: Strategy | None = Field(
        None,
        description="gradients sums the gradient of each batch, and equals pooled training. fedavg and fedprox "
        "train at each site and average the weights, in far fewer rounds. Batches under 32 default to fedavg.",
    )
    epochs: int | None = Field(
        None, ge=1, le=10_000, description=f"The most passes over the data, or rounds of averaging. {_DEFAULT}"
    )
    batch: int | None = Field(
        None, ge=1, le=10**6, description="People in a batch. By default, a perceptron or an RBM takes all who train."
    )
    learning_rate: float | None = Field(None, gt=0, le=1, description=f"The step size of Adam. {_DEFAULT}")
    weight_decay: float | None = Field(None, ge=0, le=100, description=f"The L2 penalty on weights. {_DEFAULT}")
    patience: int | None = Field(
        None,
        ge=0,
        description="Stop after this many epochs without a better validation loss, and keep the best weights. "
        f"0 trains on everyone for all epochs. {_DEFAULT}",
    )
    validation: float = Field(
        _VALIDATION, gt=0, le=0.5, description="The share of training people who decide when to stop."
    )
    local_epochs: int = Field(1, ge=1, le=100, description="Passes at each site between two averages.")
    proximal: float = Field(0.01, gt=0, le=100, description="How strongly fedprox holds a site to the shared weights.")

    @property
    def default_schedule(self) -> Schedule:
        raise NotImplementedError

    def learner(self, cohort: Cohort) -> Learner:
        raise NotImplementedError

    def observations(self, cohort: Cohort) -> Array:
        """Rows × vectors × the inputs that are normalised. A row's vectors share its weight."""
        raise NotImplementedError

    def labelled(self, cohort: Cohort) -> Mask:
        return np.ones(len(cohort), bool)

    def with_settings(self, default: Schedule) -> Schedule:
        names = ("epochs", "batch", "learning_rate", "weight_decay", "patience")
        return replace(default, **{name: getattr(self, name) for name in names if getattr(self, name) is not None})

    @property
    def asks_for_batches(self) -> bool:
        """Whether a setting is given that belongs to Adam on small batches."""
        tuned = self.batch or self.learning_rate or self.patience or self.validation != _VALIDATION
        return bool(tuned) or self.trains_locally

    @property
    def schedule(self) -> Schedule:
        """For small batches. A method that can take everyone at once needs no other site step, and fewer rounds."""
        chosen = self.with_settings(self.default_schedule)
        strategy = self.strategy or ("fedavg" if chosen.batch < _SMALLEST_RELEASED_BATCH else chosen.strategy)
        proximal = self.proximal if strategy == "fedprox" else 0
        chosen = replace(chosen, most_batches=_MOST_BATCHES) if self.batch else chosen
        return replace(chosen, strategy=strategy, local_epochs=self.local_epochs, proximal=proximal)

    @property
    def trains_locally(self) -> bool:
        return self.schedule.strategy != "gradients"

    def testing(self, sites: Sites, held_out: int) -> str:
        """A sentence for the methods."""
        people = sites.thresholds.shown(held_out)
        return f"Scores are those of {people} held-out people, who had no part in fitting or scaling." * bool(held_out)

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if not self.trains_locally and self.schedule.batch < _SMALLEST_RELEASED_BATCH:
            raise BadInput(
                f"batch: a released gradient covers at least {_SMALLEST_RELEASED_BATCH} people. "
                'Use a larger batch, or strategy = "fedavg"'
            )
