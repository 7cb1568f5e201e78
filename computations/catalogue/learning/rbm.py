"""A restricted Boltzmann machine with Gaussian visible and binary hidden units (Hinton 2012)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers
from computations.catalogue.learning import normalisation
from computations.catalogue.learning.inputs import WideInput, flat_weights, require_size
from computations.catalogue.learning.learner import Noise, Shapes, initial_weights, parts_of
from computations.catalogue.learning.normalisation import Scaling, pool_moments
from computations.catalogue.learning.perceptron import Inputs
from computations.catalogue.learning.settings import EVERYONE, Schedule
from computations.catalogue.learning.shards import make_shards
from computations.catalogue.learning.training import loss_curves, train, training_steps
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.layout import Layout
from computations.parameters import Output
from computations.results import Result, Table
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable

_REFERENCE_INPUTS = 300


def _shrinkage(inputs: int) -> float:
    """The visible units are the standardised inputs times this."""
    return math.sqrt(min(1, _REFERENCE_INPUTS / inputs))


def _logistic(values: Array) -> Array:
    return np.asarray((1 + np.tanh(values / 2)) / 2)


@dataclass(frozen=True)
class Machine:
    """Its loss is the mean squared error of reconstruction, and its gradient that of contrastive divergence.

    Beyond 300 inputs the visible units' variance grows with their number, or the hidden units would saturate.
    """

    shapes: Shapes
    inputs: Inputs

    def _upward(self, weights: Array, rows: Integers) -> tuple[Array, Array]:
        """The inputs, and what the visible units add to each hidden one."""
        inputs = self.inputs(rows).astype(weights.dtype, copy=False)
        return inputs, inputs @ parts_of(weights, self.shapes)["hidden.weight"].T * _shrinkage(inputs.shape[1])

    def gradient(self, weights: Array, rows: Integers, noise: Noise) -> tuple[Array, float]:
        """Reconstructions are linear in the hidden units, so they are never made: only their products are needed."""
        matrix, hidden_bias, bias = parts_of(weights, self.shapes).values()
        (inputs, drive), shrinkage = self._upward(weights, rows), _shrinkage(len(bias))
        overlap, offset, visible_sum = matrix @ matrix.T, matrix @ bias, inputs.sum(axis=0) * shrinkage
        hidden = _logistic(drive + hidden_bias)
        sampled = (noise.uniform(0, len(matrix)) < hidden).astype(weights.dtype)
        dreamt = _logistic(sampled @ overlap + offset + hidden_bias)
        products = dreamt.T @ sampled @ matrix
        products += np.outer(dreamt.sum(axis=0), bias)
        products -= (shrinkage * hidden).T @ inputs
        rebuilt_sum = sampled.sum(axis=0) @ matrix + len(rows) * bias
        gradient = np.concatenate([products.ravel(), (dreamt - hidden).sum(axis=0), rebuilt_sum - visible_sum])
        squares = np.vdot(inputs, inputs) * shrinkage**2 + (len(rows) * bias - 2 * visible_sum) @ bias
        squares += np.vdot(hidden @ overlap + 2 * (offset - drive), hidden)
        return gradient, float(squares) / len(bias) / shrinkage**2

    def loss(self, weights: Array, rows: Integers) -> float:
        return self.gradient(weights, rows, Noise(np.zeros(len(rows), np.uint64), 0))[1]

    def outputs(self, weights: Array, rows: Integers) -> Array:
        return _logistic(self._upward(weights, rows)[1] + parts_of(weights, self.shapes)["hidden.bias"])


class Rbm(WideInput):
    components: int = Field(50, ge=1, le=2000, description="How many hidden units, and so features, to make.")
    output: Output = None

    @property
    def default_schedule(self) -> Schedule:
        return Schedule(epochs=40, batch=64, learning_rate=2e-3, weight_decay=0.01, patience=0)

    def schedule_for(self, layout: Layout) -> Schedule:
        if self.asks_for_batches:
            return self.schedule
        rate = 0.025 * _shrinkage(math.prod(self.coarse_shape(layout)))
        return self.with_settings(Schedule(30, EVERYONE, rate, 0.01, patience=0, optimiser="annealed Adam"))

    @property
    def unit_names(self) -> list[str]:
        return [f"unit_{number}" for number in range(1, self.components + 1)]

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {self.output: Variable(type="features", bounds=(0, 1))} if self.output else {}

    def shapes(self, layout: Layout) -> Shapes:
        inputs = math.prod(self.coarse_shape(layout))
        return require_size(
            {"hidden.weight": (self.components, inputs), "hidden.bias": (self.components,), "visible.bias": (inputs,)}
        )

    def learner(self, cohort: Cohort) -> Machine:
        shapes = self.shapes(cohort.layout(self.features))
        return Machine(shapes, self.inputs(cohort, shapes, Scaling.at(cohort)))

    def table(self, subjects: Sequence[str], units: Array) -> Table:
        return Table(
            "features", "Hidden units", {"subject": subjects, **dict(zip(self.unit_names, units.T, strict=True))}
        )


@site_step.each("Each subject's hidden units")
def keep_units(cohort: Cohort, weights: Array) -> None:
    parameters = cohort.parameters
    units = parameters.learner(cohort).outputs(weights, np.arange(len(cohort)))
    if parameters.output:
        cohort.workspace.add_values(parameters.output, cohort.subjects, units, parameters.unit_names)
    methods = "The probability that each hidden unit is on. None of this has left the site."
    cohort.workspace.keep(Result(methods, [parameters.table(cohort.subjects, units)]))


@computation(
    "rbm",
    title="Restricted Boltzmann machine",
    site_steps=lambda parameters: [*training_steps(parameters.schedule), *normalisation.SITE_STEPS, keep_units],
    max_rounds=lambda parameters: 5 + parameters.schedule.max_rounds,
    large_model=True,
    depends_on_sites=lambda parameters: parameters.trains_locally,
)
async def rbm(sites: Sites, parameters: Rbm) -> Result:
    """Compresses features or images into a few features between 0 and 1, which stay at the sites."""
    layout = sites.layouts[parameters.features]
    shapes, shards = parameters.shapes(layout), await make_shards(sites)
    (moments,) = await pool_moments(sites, [shards.all])
    scaling = await Scaling.of(moments, parameters.evenness(layout)).share(sites)
    start, schedule = initial_weights(shapes, sites.rng("weights", parameters.seed)), parameters.schedule_for(layout)
    trained = await train(sites, parameters, shards, shapes, start, schedule=schedule)
    await sites.each(keep_units, trained.weights)
    result = Result(
        f"We compressed {parameters.features} ({np.count_nonzero(scaling.gain):,} standardised inputs) to "
        f"{parameters.components} features by a Gaussian-Bernoulli restricted Boltzmann machine. It was trained by "
        f"one-step contrastive divergence in {shards.people.sum():,} people at {len(sites.names)} sites {trained}, "
        f"with {schedule}.",
        figures=[loss_curves(sites, "Mean squared error of reconstruction")],
        metrics={"training_error": sites.curves["training loss"][trained.epochs - 1]},
    )
    arrays, settings = (
        parts_of(trained.weights, shapes) | scaling.arrays,
        {"parameters": parameters.model_dump(mode="json")},
    )
    return SavedModel.of(sites, "rbm", [parameters.features], arrays, settings).attach_to(result)


def predict(model: SavedModel, new: NewData) -> Result:
    parameters = Rbm.parse(model.settings["parameters"], "the model")
    layout = model.layouts[parameters.features]
    inputs = Scaling.saved_in(model)(parameters.coarsened(new.matrix(parameters.features), layout))
    machine = Machine(parameters.shapes(layout), inputs.__getitem__)
    units = machine.outputs(flat_weights(model.arrays, machine.shapes), np.arange(len(new)))
    return Result(tables=[parameters.table(new.subjects, units)])
