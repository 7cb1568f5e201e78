"""A classifier on features or 3-D images."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers
from computations.catalogue.learning import normalisation, private_training
from computations.catalogue.learning.evaluation import (
    Classifier,
    count_classes,
    evaluate,
    evaluation_steps,
    prediction_columns,
    require_classes,
)
from computations.catalogue.learning.inputs import NetworkInput, flat_weights
from computations.catalogue.learning.learner import Network, initial_weights, parts_of
from computations.catalogue.learning.normalisation import Scaling, pool_moments
from computations.catalogue.learning.private_training import (
    evaluate_privately,
    scale_privately,
    train_privately,
)
from computations.catalogue.learning.settings import EVERYONE, Schedule, allowed_cpus
from computations.catalogue.learning.shards import make_shards, role_names
from computations.catalogue.learning.training import loss_curves, train, training_steps
from computations.cohort import Cohort
from computations.contract import SiteStep, computation, site_step
from computations.errors import BadInput
from computations.private import DELTA, Delta, OptionalEpsilon, privacy_sentence, require_bounds, stated_privacy
from computations.results import Result, Table
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable


class NeuralNetwork(Classifier, NetworkInput):
    epsilon: OptionalEpsilon = None
    delta: Delta = DELTA
    clip: float = Field(1, gt=0, le=1000, description="With epsilon: the greatest length of one person's gradient.")

    @property
    def default_schedule(self) -> Schedule:
        if self.is_private:
            return Schedule(epochs=30, batch=EVERYONE, learning_rate=0.03, weight_decay=0.01, patience=0)
        return Schedule(epochs=100, batch=64, learning_rate=2e-3, weight_decay=0.03, patience=10)

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if self.is_private:
            require_bounds([self.features], variables)
            for name in ("batch", "patience", "fairness"):
                if getattr(self, name):
                    raise BadInput(f"{name} does not apply with epsilon, where each step uses everyone who trains")
            if self.trains_locally:
                raise BadInput('strategy: with epsilon, only "gradients" is private')

    def scaled(self, inputs: Array, variable: Variable, scaling: Scaling) -> Array:
        """A private step's inputs stay small whatever scaling the centre sends, so that nobody's can overflow."""
        if not (self.is_private and variable.bounds):
            return scaling(inputs)
        return np.asarray(np.clip(np.nan_to_num(scaling(np.clip(inputs, *variable.bounds))), -100, 100))

    def learner(self, cohort: Cohort) -> Network:
        if not self.is_private:
            require_classes(cohort)
        layout, classes = cohort.layout(self.features), len(cohort.variables[self.label].levels)
        scaling = Scaling(*np.reshape(cohort.recall("scaling"), (2, self.matrix(cohort).shape[1])))
        scale = partial(self.scaled, variable=cohort.variables[self.features], scaling=scaling)
        inputs = self.inputs(cohort, self.shapes(layout, classes), scale)
        return self.network(layout, classes, inputs, cohort.category(self.label), allowed_cpus(cohort))


def _predictions(subjects: Sequence[str], probabilities: Array, levels: Sequence[str], **more: Any) -> Table:
    return Table(
        "predictions", "Predictions", {"subject": subjects, **more, **prediction_columns(probabilities, levels)}
    )


@site_step.each("Each subject's predicted class and probabilities")
def keep_predictions(cohort: Cohort, weights: Array) -> None:
    parameters = cohort.parameters
    network = parameters.learner(cohort)
    weights = private_training.tamed(weights, network.shapes) if parameters.is_private else weights
    if len(cohort):
        probabilities = network.outputs(weights, np.arange(len(cohort)))
        levels = cohort.variables[parameters.label].levels
        truth = [levels[label] for label in cohort.category(parameters.label)]
        table = _predictions(cohort.subjects, probabilities, levels, role=role_names(cohort), label=truth)
        cohort.workspace.keep(Result("The shared network's predictions. None of this has left the site.", [table]))


def _spread(classes: Integers) -> float:
    """The standard deviation of a class's indicator, against that of an even split in two."""
    shares = classes[classes > 0] / classes.sum()
    return float(2 * np.sqrt(np.mean(shares * (1 - shares))))


def _site_steps(parameters: NeuralNetwork) -> list[SiteStep[..., Any]]:
    if parameters.is_private:
        return [*private_training.SITE_STEPS, keep_predictions]
    training = training_steps(parameters.schedule)
    return [*training, *normalisation.SITE_STEPS, *evaluation_steps(parameters), keep_predictions]


@computation(
    "neural-network",
    title="Neural network",
    site_steps=_site_steps,
    max_rounds=lambda parameters: (
        12 + (parameters.schedule.epochs if parameters.is_private else parameters.schedule.max_rounds)
    ),
    large_model=True,
    depends_on_sites=lambda parameters: parameters.trains_locally,
)
async def neural_network(sites: Sites, parameters: NeuralNetwork) -> Result:
    """Trains a classifier on features, or a 3-D convolutional network on images."""
    layout, levels = sites.layouts[parameters.features], sites.variables[parameters.label].levels
    shapes = parameters.shapes(layout, len(levels))
    start = initial_weights(shapes, sites.rng("weights", parameters.seed))
    if parameters.is_private:
        scaling, people, share = await scale_privately(sites, parameters)
        trained = await train_privately(sites, parameters, shapes, start, people, share)
        result = await evaluate_privately(sites, parameters, trained.weights)
        result.privacy = stated_privacy(parameters)
        training = (
            f"by {trained.epochs} full-batch steps of DP-SGD with Adam, clipping each person's gradient to a length "
            f"of {parameters.clip:g}. {privacy_sentence(sites, parameters)}"
        )
    else:
        shards = await make_shards(sites)
        classes = await sites.sum(count_classes)
        (moments,) = await pool_moments(sites, [shards.all])
        scaling = await Scaling.of(moments, parameters.evenness(layout)).share(sites)
        schedule = parameters.schedule_for(layout, shards.people.sum(), _spread(classes))
        trained = await train(sites, parameters, shards, shapes, start, schedule=schedule)
        result, _ = await evaluate(sites, parameters, trained.weights)
        result.figures.append(loss_curves(sites, "Cross-entropy"))
        training = (
            f"in {shards.people.sum():,} people {trained}, with {schedule}. Inputs were standardised by "
            f"the pooled training moments. {parameters.testing(sites, shards.held_out)}"
        )
    await sites.each(keep_predictions, trained.weights)
    result.methods = (
        f"We trained {parameters.architecture(layout)} to predict {parameters.label} from {parameters.features} at "
        f"{len(sites.names)} sites {training}"
    ).strip()
    arrays = parts_of(trained.weights, shapes) | scaling.arrays
    settings = {"parameters": parameters.model_dump(mode="json"), "levels": levels}
    return SavedModel.of(sites, "neural-network", [parameters.features], arrays, settings).attach_to(result)


def predict(model: SavedModel, new: NewData) -> Result:
    parameters, levels = NeuralNetwork.parse(model.settings["parameters"], "the model"), model.settings["levels"]
    name, layout = parameters.features, model.layouts[parameters.features]
    coarse = parameters.coarsened(new.matrix(name), layout)
    inputs = parameters.scaled(coarse, model.variables[name], Scaling.saved_in(model))
    network = parameters.network(layout, len(levels), inputs.__getitem__, np.empty(0))
    probabilities = network.outputs(flat_weights(model.arrays, network.shapes), np.arange(len(new)))
    return Result(tables=[_predictions(new.subjects, probabilities, levels)])
