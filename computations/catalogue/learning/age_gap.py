"""Errors of predicted ages, the bias that age leaves in them, and each subject's corrected gap."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.learning.normalisation import Scaling
from computations.catalogue.learning.shards import Role, members, own_shards, role_names, roles
from computations.cohort import Cohort
from computations.contract import site_step
from computations.figures import Plot, Trace
from computations.results import Result, Table


def in_years(outputs: Array, scaling: Scaling) -> Array:
    return np.asarray(outputs[:, 0] / scaling.gain[-1] + scaling.mean[-1])


@site_step.each("The predicted age of each subject, from a model that did not learn from them")
def predict_ages(cohort: Cohort, models: list[tuple[Array, Integers | None]]) -> None:
    """Each model's weights and the fold that it left out. One without is final, and predicts the held-out people."""
    predicted, learner = (
        cohort.recall("predicted", np.full(len(cohort), np.nan)).copy(),
        cohort.parameters.learner(cohort),
    )
    for weights, fold in models:
        rows = np.flatnonzero(roles(cohort) == Role.HELD_OUT) if fold is None else members(cohort, fold)
        if len(rows):
            predicted[rows] = in_years(learner.outputs(weights, rows), Scaling.at(cohort))
    cohort.remember("predicted", predicted)


@site_step.sum("Sums of ages, errors and their products, over those who train and those held out", once=True)
def error_sums(cohort: Cohort) -> Array:
    shards, age = own_shards(cohort)[0], cohort.number(cohort.parameters.age)
    cohort.rules.require_cells(np.array([shards.held_out]), ["held-out people"])
    error = cohort.recall("predicted") - age
    terms = np.column_stack([np.ones_like(age), age, error, np.abs(error), age**2, error**2, age * error])
    return np.stack([terms[members(cohort, shards.all)].sum(axis=0), terms[roles(cohort) == Role.HELD_OUT].sum(axis=0)])


@dataclass(frozen=True)
class Errors:
    """The moments of age and of predicted less true age in one group."""

    age: float
    error: float
    mae: float
    age_variance: float
    error_variance: float
    covariance: float

    @classmethod
    def of(cls, sums: Array) -> "Errors":
        age, error, mae, age_square, error_square, product = (sums[1:] / sums[0]).tolist()
        return cls(age, error, mae, age_square - age**2, error_square - error**2, product - age * error)

    @property
    def bias(self) -> Array:
        """The intercept and slope of the error on age (de Lange and Cole 2020)."""
        slope = self.covariance / self.age_variance
        return np.array([self.error - slope * self.age, slope])

    def gap_correlation(self, slope: float = 0) -> float:
        """The correlation of age with the gap that is left once this slope is taken out."""
        variance = self.error_variance - 2 * slope * self.covariance + slope**2 * self.age_variance
        spread = np.sqrt(max(variance * self.age_variance, 0))
        return float((self.covariance - slope * self.age_variance) / spread) if spread else np.nan

    @property
    def scores(self) -> dict[str, float]:
        square = self.error_variance + self.error**2
        explained = 1 - square / self.age_variance if self.age_variance > 0 else np.nan
        return {"mae": self.mae, "rmse": float(np.sqrt(square)), "r_squared": explained}


def gap_columns(predicted: Array, age: Array, bias: Array) -> dict[str, Array]:
    gap = predicted - age
    return {"age": age, "predicted_age": predicted, "gap": gap, "corrected_gap": gap - bias[0] - bias[1] * age}


@site_step.each("Each subject's predicted age and brain-age gap")
def keep_gaps(cohort: Cohort, bias: Array) -> None:
    parameters = cohort.parameters
    age, predicted = cohort.number(parameters.age), cohort.recall("predicted")
    columns = gap_columns(predicted, age, bias)
    if parameters.output:
        cohort.workspace.add_values(parameters.output, cohort.subjects, columns["corrected_gap"])
    table = Table("brain-age", "Brain age", {"subject": cohort.subjects, "role": role_names(cohort), **columns})
    ends = [age.min(), age.max()]
    traces = [Trace("subjects", age, predicted, "points"), Trace("no gap", ends, ends, "dashed")]
    methods = "Each prediction is from a model that did not learn from that person. None of this has left the site."
    cohort.workspace.keep(Result(methods, [table], figures=[Plot("Predicted age", traces, "Age", "Predicted age")]))


SITE_STEPS = (predict_ages, error_sums, keep_gaps)
