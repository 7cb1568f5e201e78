"""How one site's dataset supplies a study's variables. It names dictionary entries, never paths."""

from pydantic import Field

from computations.model import Model
from computations.variables import Level
from workers.protocol.keys import canonical, sha256

SUBJECTS = "subjects"
"""The name of the source that lists a dataset's subjects."""


class Supply(Model):
    source: str = Field(SUBJECTS, max_length=200)
    column: str | None = Field(None, max_length=300, description="By default, the variable's own name.")
    levels: dict[Level, Level] = Field({}, description="From the site's values to the study's levels.")
    multiply_by: float = Field(1, gt=0)
    divide_by: float = Field(1, gt=0)
    missing: tuple[Level, ...] = Field((), description="Codes for a missing value, besides the dataset's own.")
    measured: tuple[float, ...] = Field((), description="Values that look like such codes, and are measurements.")


class Mapping(Model):
    dataset: str = Field(max_length=200)
    variables: dict[str, Supply] = {}

    def supply(self, variable: str) -> Supply:
        return self.variables.get(variable) or Supply()

    @property
    def digest(self) -> str:
        return sha256(canonical(self.model_dump(mode="json", exclude_defaults=True)))
