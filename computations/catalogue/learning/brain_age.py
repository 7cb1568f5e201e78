"""Age as the brain shows it, and the gap to the true age."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from computations.arrays import Array, Integers
from computations.catalogue.learning import age_gap, normalisation, ridge
from computations.catalogue.learning.inputs import NetworkInput, flat_weights
from computations.catalogue.learning.learner import Learner, Shapes, initial_weights, parts_of
from computations.catalogue.learning.normalisation import Scaling, count_inputs, input_moments
from computations.catalogue.learning.perceptron import Inputs, Perceptron, perceptron_shapes
from computations.catalogue.learning.rare_products import pooled_verdict
from computations.catalogue.learning.settings import Schedule, allowed_cpus
from computations.catalogue.learning.shards import Shards, count_people, make_shards
from computations.catalogue.learning.training import loss_curves, train, training_steps
from computations.cohort import Cohort
from computations.contract import SiteStep, computation
from computations.figures import Plot, Trace
from computations.layout import Layout
from computations.parameters import Output, Uses
from computations.results import Result, Table
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable

_PENALTIES = np.logspace(-4, 2, 13)
"""For each input that varies."""


class BrainAge(NetworkInput):
    age: Annotated[str, Uses("number")] = Field(description="The true age.")
    method: Literal["ridge", "network"] = Field(
        "ridge", description="Ridge regression equals its pooled fit. The settings of training apply to a network."
    )
    folds: int = Field(5, ge=2, le=10, description="The folds of cross-validation, fewer if one would hold under 32.")
    penalty: float | None = Field(None, gt=0, description="The ridge penalty. By default cross-validation chooses it.")
    output: Output = None

    @property
    def default_schedule(self) -> Schedule:
        return Schedule(epochs=100, batch=64, learning_rate=2e-3, weight_decay=0.03, patience=10)

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        gap = Variable(type="number", unit=variables[self.age].unit, description="Predicted less true age, corrected")
        return {self.output: gap} if self.output else {}

    def observations(self, cohort: Cohort) -> Array:
        """Age is the last column."""
        return cohort.cached("with age", lambda: np.c_[self.matrix(cohort), cohort.number(self.age)][:, None])

    def scaling(self, sums: Array, layout: Layout) -> Scaling:
        inputs, age = Scaling.of(sums[:, :-1], self.evenness(layout)), Scaling.of(sums[:, -1:], what=self.age)
        return Scaling(np.append(inputs.mean, age.mean), np.append(inputs.gain, age.gain))

    def shapes(self, layout: Layout, outputs: int = 1) -> Shapes:
        if self.method == "network":
            return super().shapes(layout, outputs)
        return perceptron_shapes([math.prod(self.coarse_shape(layout)), outputs])

    def regressor(self, layout: Layout, inputs: Inputs, targets: Array, cpus: int | None = None) -> Learner:
        if self.method == "network":
            return self.network(layout, 1, inputs, targets, cpus)
        return Perceptron(self.shapes(layout), inputs, targets)

    def learner(self, cohort: Cohort) -> Learner:
        layout, scaling = cohort.layout(self.features), Scaling.at(cohort)
        inputs, ages = self.inputs(cohort, self.shapes(layout), scaling[:-1]), scaling[-1:](cohort.number(self.age))
        return self.regressor(layout, inputs, ages, allowed_cpus(cohort))


def _folds(sites: Sites, shards: Shards, most: int) -> list[Integers]:
    """If even two folds are too small, the sites refuse them."""
    for count in range(most, 1, -1):
        folds = np.array_split(shards.all, count)
        if min(shards.people[fold].sum() for fold in folds) >= sites.thresholds.min_update:
            break
    return folds


async def _fold_moments(sites: Sites, parameters: BrainAge, shards: Shards, folds: list[Integers]) -> Array:
    """An input that must be in no product has zeros, as if it were constant."""
    counts, moments = await sites.sum(count_inputs, folds, False), await sites.sum(input_moments)
    if parameters.method == "ridge" and moments.shape[2] - 1 <= ridge.NARROW:
        withheld = np.unique(await pooled_verdict(sites, counts, np.array([shards.people[f].sum() for f in folds])))
        moments[..., withheld] = 0
        if len(withheld):
            sites.warnings.append(
                f"Inputs left out, since their product with another rests on too few people: {len(withheld)}."
            )
    return moments


async def _fit_ridge(
    sites: Sites, parameters: BrainAge, folds: list[Integers], scalings: list[Scaling], rows: Array, result: Result
) -> tuple[Array, str]:
    common = await scalings[-1].share(sites)
    penalties = (
        np.array([parameters.penalty]) if parameters.penalty else _PENALTIES * np.count_nonzero(common.gain[:-1])
    )
    path = await ridge.ridge_path(sites, common, scalings, rows, penalties)
    errors = await sites.sum(ridge.penalty_errors, path.slopes[:-1], path.intercepts[:-1]) / rows[-1] / common.gain[-1]
    best = int(errors.argmin())
    await sites.each(age_gap.predict_ages, [(path.weights(n, best), fold) for n, fold in enumerate([*folds, None])])
    if names := sites.layouts[parameters.features].names:
        per_sd = path.slopes[-1, best] / common.gain[-1]
        columns = {"feature": names, "per_unit": per_sd * common.gain[:-1], "per_sd": per_sd}
        result.tables.append(Table("coefficients", "Change in predicted age", columns))
    if not parameters.penalty:
        traces = [
            Trace("", np.log10(penalties), errors),
            Trace("", np.log10(penalties[[best]]), errors[[best]], "points"),
        ]
        result.figures.append(Plot("Choice of penalty", traces, "log₁₀ penalty", "Cross-validated mean absolute error"))
    chosen = "" if parameters.penalty else ", chosen by cross-validation"
    return path.weights(-1, best), f"ridge regression (penalty {penalties[best]:.6g}{chosen}), equal to a pooled fit"


async def _fit_network(
    sites: Sites, parameters: BrainAge, folds: list[Integers], scalings: list[Scaling], shards: Shards, result: Result
) -> tuple[Array, str]:
    layout = sites.layouts[parameters.features]
    shapes, schedule = parameters.shapes(layout), parameters.schedule_for(layout, shards.people.sum())
    start = initial_weights(shapes, sites.rng("weights", parameters.seed))
    for number, (fold, scaling) in enumerate(zip([*folds, None], scalings, strict=True), 1):
        await scaling.share(sites)
        among, phase = (shards.all, "final") if fold is None else (np.setdiff1d(shards.all, fold), f"fold {number}")
        trained = await train(sites, parameters, shards, shapes, start, phase=phase, among=among, schedule=schedule)
        await sites.each(age_gap.predict_ages, [(trained.weights, fold)])
    result.figures.append(loss_curves(sites, "Half the squared error of standardised age", "final"))
    return trained.weights, f"{parameters.architecture(layout)}, trained {trained} with {schedule}"


def _site_steps(parameters: BrainAge) -> list[SiteStep[..., Any]]:
    fitting = (
        training_steps(parameters.schedule) if parameters.method == "network" else [count_people, *ridge.SITE_STEPS]
    )
    return [*fitting, *normalisation.SITE_STEPS, *age_gap.SITE_STEPS]


def _max_rounds(parameters: BrainAge) -> int:
    if parameters.method == "network":
        return 5 + (parameters.folds + 1) * (parameters.schedule.max_rounds + 2)
    return 10 + ridge.MAX_ITERATIONS


@computation(
    "brain-age",
    title="Brain age",
    site_steps=_site_steps,
    max_rounds=_max_rounds,
    large_model=True,
    depends_on_sites=lambda parameters: parameters.method == "network" and parameters.trains_locally,
)
async def brain_age(sites: Sites, parameters: BrainAge) -> Result:
    """Predicts age from features or images. Each subject's gap to their true age stays at the sites."""
    layout, shards, result = sites.layouts[parameters.features], await make_shards(sites), Result()
    folds = _folds(sites, shards, parameters.folds)
    by_fold = await _fold_moments(sites, parameters, shards, folds)
    by_model = by_fold.sum(axis=0) - np.concatenate([by_fold, np.zeros_like(by_fold[:1])])
    scalings = [parameters.scaling(sums, layout) for sums in by_model]
    if parameters.method == "ridge":
        weights, method = await _fit_ridge(sites, parameters, folds, scalings, by_model[:, 0, -1], result)
    else:
        weights, method = await _fit_network(sites, parameters, folds, scalings, shards, result)

    training, held = await sites.sum(age_gap.error_sums)
    crossed = age_gap.Errors.of(training)
    tested = age_gap.Errors.of(held) if shards.held_out else crossed
    await sites.each(age_gap.keep_gaps, bias := crossed.bias)
    result.metrics = tested.scores | {
        "cv_mae": crossed.mae,
        "gap_age_r": tested.gap_correlation(),
        "corrected_gap_age_r": tested.gap_correlation(bias[1]),
    }
    result.methods = (
        f"We predicted {parameters.age} from standardised {parameters.features} in {shards.people.sum():,} people at "
        f"{len(sites.names)} sites by {method}. Their gaps come from {len(folds)}-fold cross-validation by person, and "
        f"were corrected by subtracting the gap's regression on age ({bias[0]:.3g} {bias[1]:+.3g} × age). Errors are "
        f"given before that correction. {parameters.testing(sites, shards.held_out) or 'They are cross-validated.'}"
    )
    arrays = parts_of(weights, parameters.shapes(layout)) | scalings[-1].arrays | {"age_bias": bias}
    settings = {"parameters": parameters.model_dump(mode="json")}
    return SavedModel.of(sites, "brain-age", [parameters.features], arrays, settings, [parameters.age]).attach_to(
        result
    )


def predict(model: SavedModel, new: NewData) -> Result:
    parameters, scaling = BrainAge.parse(model.settings["parameters"], "the model"), Scaling.saved_in(model)
    layout = model.layouts[parameters.features]
    inputs = scaling[:-1](parameters.coarsened(new.matrix(parameters.features), layout))
    regressor = parameters.regressor(layout, inputs.__getitem__, np.empty(0))
    ages = age_gap.in_years(
        regressor.outputs(flat_weights(model.arrays, regressor.shapes), np.arange(len(new))), scaling
    )
    columns = {"predicted_age": ages}
    if new.has(parameters.age):
        columns = age_gap.gap_columns(ages, new.number(parameters.age), model.arrays["age_bias"])
    return Result(tables=[Table("predictions", "Brain age", {"subject": new.subjects, **columns})])
