"""A restricted Boltzmann machine with Gaussian visible and binary hidden units (Hinton 2012)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers, Mask
from computations.catalogue.learning import normalisation
from computations.catalogue.learning.inputs import WideInput, flat_weights, require_size
from computations.catalogue.learning.learner import Noise, Shapes, initial_weights, parts_of
from computations.catalogue.learning.normalisation import Scaling, pool_moments
from computations.catalogue.learning.perceptron import Inputs
from computations.catalogue.learning.settings import Schedule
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


@dataclass(frozen=True)
class Machine:
    """Its loss is the mean squared error of reconstruction, and its gradient that of contrastive divergence.

    Beyond 300 inputs the visible units' variance grows with their number, or the hidden units would saturate.
    """

    shapes: Shapes
    inputs: Inputs

    def _visible(self, weights: Array, rows: Integers) -> Array:
        return (self.inputs(rows) * self._shrinkage).astype(weights.dtype, copy=False)

    @property
    def _shrinkage(self) -> float:
        return math.sqrt(min(1, _REFERENCE_INPUTS / self.shapes["visible.bias"][0]))

    def _hidden(self, weights: Array, visible: Array) -> Array:
        parts = parts_of(weights, self.shapes)
        return np.asarray((1 + np.tanh((visible @ parts["hidden.weight"].T + parts["hidden.bias"]) / 2)) / 2)

    def _reconstruction(self, weights: Array, hidden: Array | Mask) -> Array:
        parts = parts_of(weights, self.shapes)
        return np.asarray(hidden.astype(weights.dtype) @ parts["hidden.weight"] + parts["visible.bias"])

    def _error(self, visible: Array, rebuilt: Array) -> float:
        return float(((visible - rebuilt) ** 2).mean(axis=1).sum()) / self._shrinkage**2

    def gradient(self, weights: Array, rows: Integers, noise: Noise) -> tuple[Array, float]:
        hidden = self._hidden(weights, visible := self._visible(weights, rows))
        rebuilt = self._reconstruction(weights, noise.uniform(0, hidden.shape[1]) < hidden)
        dreamt = self._hidden(weights, rebuilt)
        products = np.vstack([dreamt, -hidden]).T @ np.vstack([rebuilt, visible])
        parts = [products.ravel(), (dreamt - hidden).sum(axis=0), (rebuilt - visible).sum(axis=0)]
        return np.concatenate(parts), self._error(visible, self._reconstruction(weights, hidden))

    def loss(self, weights: Array, rows: Integers) -> float:
        visible = self._visible(weights, rows)
        return self._error(visible, self._reconstruction(weights, self._hidden(weights, visible)))

    def outputs(self, weights: Array, rows: Integers) -> Array:
        return self._hidden(weights, self._visible(weights, rows))


class Rbm(WideInput):
    components: int = Field(50, ge=1, le=2000, description="How many hidden units, and so features, to make.")
    output: Output = None

    @property
    def default_schedule(self) -> Schedule:
        return Schedule(epochs=40, batch=64, learning_rate=2e-3, weight_decay=0.01, patience=0)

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
        matrix, scaling = self.matrix(cohort), Scaling.at(cohort)
        return Machine(self.shapes(cohort.layout(self.features)), lambda rows: scaling(matrix[rows]))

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
    trained = await train(
        sites, parameters, shards, shapes, initial_weights(shapes, sites.rng("weights", parameters.seed))
    )
    await sites.each(keep_units, trained.weights)
    result = Result(
        f"We compressed {parameters.features} ({np.count_nonzero(scaling.gain):,} standardised inputs) to "
        f"{parameters.components} features by a Gaussian-Bernoulli restricted Boltzmann machine. It was trained by "
        f"one-step contrastive divergence in {shards.people.sum():,} people at {len(sites.names)} sites {trained}, "
        f"with {parameters.schedule}.",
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
