"""A differentially private linear classifier of two classes, trained jointly or stacked."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from computations.catalogue.privacy import joint, linear_rule, scaling, stacked
from computations.catalogue.privacy.losses import LOSSES
from computations.contract import SiteStep, computation
from computations.errors import BadInput
from computations.model import Name
from computations.parameters import Holdout, Parameters, Uses
from computations.private import (
    DELTA,
    Delta,
    Epsilon,
    middle_and_reach,
    privacy_sentence,
    require_bounds,
    stated_privacy,
    to_unit,
)
from computations.results import Result, Table
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable


class PrivateClassifier(Parameters):
    features: Annotated[str, Uses("features", "number")] = Field(description="What to predict from. It needs bounds.")
    label: Annotated[str, Uses("category")] = Field(description="A category of two levels; the second is positive.")
    epsilon: Epsilon
    delta: Delta = DELTA
    loss: Literal["svm", "logistic"] = Field("svm", description="A support vector machine, or logistic regression.")
    method: Literal["joint", "stacked"] = Field(
        "joint", description="One model through noised sums, or each site's own model, combined by a lead site."
    )
    lead: Name | None = Field(None, description="For stacked: the site that combines. By default, the first.")
    holdout: Holdout = 0.25
    seed: int = Field(0, ge=0, description="Another seed holds out other people. It has no bearing on the noise.")
    rounds: int = Field(30, ge=1, le=1000, description="For joint: steps of descent, which share the budget.")
    ridge: float | None = Field(
        None, ge=1e-6, description="The penalty beside the loss summed over people. By default it follows the noise."
    )

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        require_bounds([self.features], variables)
        if self.label == "site" or len(variables[self.label].levels) != 2:
            raise BadInput(f"label: {self.label} must be a declared category with exactly two levels")
        if self.lead and self.method != "stacked":
            raise BadInput('lead applies only to method = "stacked"')


def _site_steps(parameters: PrivateClassifier) -> list[SiteStep[..., Any]]:
    return [*(joint if parameters.method == "joint" else stacked).SITE_STEPS, *linear_rule.SITE_STEPS]


def _rounds(parameters: PrivateClassifier) -> int:
    training = parameters.rounds if parameters.method == "joint" else stacked.ROUNDS
    return scaling.ROUNDS + training + len(linear_rule.SITE_STEPS)


@computation("private-classifier", title="Private classifier", site_steps=_site_steps, max_rounds=_rounds)
async def private_classifier(sites: Sites, parameters: PrivateClassifier) -> Result:
    """Trains a support vector machine or a logistic classifier under differential privacy, and scores it privately."""
    train = joint.train_jointly if parameters.method == "joint" else stacked.train_stacked
    rule, margin = await train(sites, parameters)
    result = await linear_rule.held_out_scores(sites, parameters, rule, margin)
    if parameters.method == "joint":
        middle, reach = middle_and_reach(sites.variables[parameters.features])
        slopes = rule["weights"][:-1] / reach
        columns: dict[str, Any] = {
            "term": ["intercept", *sites.layouts[parameters.features].names],
            "weight": np.append(rule["weights"][-1] - middle * slopes.sum(), slopes),
        }
        result.tables.append(Table("weights", "Weights", columns, "In the features' own units. They carry noise."))
    result.privacy, result.methods = stated_privacy(parameters), _methods(sites, parameters)
    settings = {"features": parameters.features, "levels": sites.variables[parameters.label].levels}
    return SavedModel.of(sites, "private-classifier", [parameters.features], rule, settings).attach_to(result)


def _methods(sites: Sites, parameters: PrivateClassifier) -> str:
    training = (
        f"It took {parameters.rounds} steps of accelerated gradient descent on masked sums."
        if parameters.method == "joint"
        else f"Each site but {stacked.lead_of(parameters, sites.names)} trained its own by objective perturbation, "
        "with continuous noise, and that site trained a second one in the same way on their soft labels."
    )
    return (
        f"We predicted {parameters.label} from {sites.layouts[parameters.features].size:,} features at "
        f"{len(sites.names)} sites by a {LOSSES[parameters.loss].name}, on privately scaled features. {training} "
        "Scores are from a noised histogram "
        f"of held-out people, whom training never saw. {privacy_sentence(sites, parameters)}"
    )


def predict(model: SavedModel, new: NewData) -> Result:
    name, levels = model.settings["features"], np.array(model.settings["levels"], object)
    score = linear_rule.margins(dict(model.arrays), to_unit(new.matrix(name), model.variables[name]))
    columns = {"subject": new.subjects, "predicted": levels[(score > 0).astype(int)], "score": score}
    return Result(tables=[Table("predictions", "Predictions", columns, f"A score above zero means {levels[1]}.")])
