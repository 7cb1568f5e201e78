"""The settings of a linear regression, and which of them go together."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from computations.catalogue.privacy.regression import check_private
from computations.catalogue.statistics import deletion
from computations.catalogue.statistics.clusters import CLUSTER_P
from computations.catalogue.statistics.contrasts import Contrasted
from computations.catalogue.statistics.outcomes import Outcomes
from computations.catalogue.statistics.per_site import chosen_rows
from computations.errors import BadInput
from computations.parameters import FormulaText, OneOrMore
from computations.private import DELTA, Delta, OptionalEpsilon
from computations.variables import Variable

_APART = {
    "ridge": ("robust", "random_field", "per_site", "missing"),
    "robust": ("random_field",),
    "missing": ("robust", "per_site"),
}


def _sandwich(value: Any) -> Any:
    return "HC3" if value is True else None if value is False else value


class Regression(Contrasted, Outcomes):
    formula: FormulaText = Field(description="The terms of the model, such as age + sex + site.")
    ridge: float = Field(0, ge=0, description="A penalty on the squared coefficients, the intercept apart.")
    robust: Annotated[Literal["HC0", "HC1", "HC2", "HC3"] | None, BeforeValidator(_sandwich)] = Field(
        None, description="Standard errors that allow for unequal variances. HC3 is the usual choice."
    )
    random_field: bool = Field(False, description="Family-wise p values for the peaks and clusters of images.")
    cluster_p: float | None = Field(
        None, ge=1e-8, le=0.001, description=f"Voxels form clusters below this two-sided p; {CLUSTER_P} if absent."
    )
    per_site: Annotated[tuple[str, ...], OneOrMore] = Field(
        (), description="Terms or t contrasts of which each site releases its own estimate, for a meta-analysis."
    )
    missing: Literal["complete-cases", "per-outcome"] = Field(
        "complete-cases", description="With per-outcome, a person who lacks some features still counts for the others."
    )
    extra_maps: tuple[Literal["se", "ci_low", "ci_high", "p_holm", "cohens_d", "cohens_d_se"], ...] = Field(
        (), description="Further maps of each term. Tables always have these."
    )
    save_model: bool = Field(False, description="Save a model of images for new subjects. One of tables always is.")
    epsilon: OptionalEpsilon = None
    delta: Delta = DELTA

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        chosen = {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}
        for name, others in _APART.items():
            if name in chosen and (clash := chosen.intersection(others)):
                raise ValueError(f"{name} and {min(clash)} cannot be used in one step")
        if self.cluster_p and not self.random_field:
            raise ValueError("cluster_p needs random_field = true")
        return self

    @property
    def per_outcome(self) -> bool:
        return self.missing == "per-outcome"

    @property
    def is_penalised(self) -> bool:
        return self.ridge > 0

    @property
    def is_reweighted(self) -> bool:
        return self.robust is not None

    def may_be_missing(self, site: str) -> set[str]:
        return {self.outcomes} if self.per_outcome else set()

    def risks(self) -> list[str]:
        return [deletion.RISK] if self.per_outcome else []

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if self.is_private:
            check_private(self, variables)
        kind = variables[self.outcomes].type
        if self.random_field and kind != "image":
            raise BadInput("random_field applies to images; tables have family-wise p values in the column p_holm")
        if self.per_outcome and (kind != "features" or self.mask_threshold is not None):
            raise BadInput('missing = "per-outcome" applies to features, and takes no mask_threshold')
        chosen_rows(self.per_site, self.hypotheses(variables, self.provisional_roster()))
