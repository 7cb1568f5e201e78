"""The variables that a study declares."""

import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from computations.layout import NAMED_GRIDS
from computations.model import Model

VariableType = Literal["number", "category", "features", "image", "timeseries", "scan", "genotypes"]
# A counted repetition of \w would take 30 ms to compile, for each model that holds a name.
VariableName = Annotated[str, StringConstraints(pattern=r"^[^\W\d]\w*$", max_length=64)]
BUILT_IN = ("site", "person")
_TYPES_OF_SETTING = {
    "levels": ("category",),
    "columns": ("features", "timeseries"),
    "valid": ("number", "features"),
    "grid": ("image",),
    "atlas": ("features", "timeseries"),
}


def as_text(value: Any) -> Any:
    """TOML lets people write the level 1 or true without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Level = Annotated[str, BeforeValidator(as_text), StringConstraints(strip_whitespace=True, max_length=100)]


def level_key(text: str) -> str:
    """The spelling under which levels match: any letter case, and `1.0` is `1`."""
    key = unicodedata.normalize("NFKC", text).strip().casefold()
    whole, _, fraction = key.replace(",", ".").partition(".")
    return whole if whole.lstrip("-").isdecimal() and fraction and not fraction.strip("0") else key


class Variable(Model):
    type: VariableType
    description: str = Field("", max_length=500)
    unit: str = Field("", max_length=50)
    levels: tuple[Level, ...] = Field((), max_length=500, description="The first is the reference.")
    columns: tuple[str, ...] = Field((), description="Names or patterns; all numeric columns if absent.")
    bounds: tuple[float, float] | None = Field(None, description="Public limits, for private steps.")
    valid: tuple[float, float] | None = Field(None, description="Values outside count as missing.")
    grid: str | None = Field(None, description=f"An attached image, or {', '.join(NAMED_GRIDS)}. Sites resample to it.")
    atlas: str | None = Field(None, description="An attached image of labels. Images become means over its regions.")
    atlas_labels: str | None = Field(None, description="An attached table of the atlas's numbers and their names.")

    @model_validator(mode="after")
    def _settings_fit_type(self) -> Self:
        if self.type == "category" and len(self.levels) < 2:
            raise ValueError("a category needs at least two levels")
        if len({level_key(level) for level in self.levels} - {""}) < len(self.levels):
            raise ValueError("levels must not be blank, and must differ by more than letter case")
        if self.atlas_labels and not self.atlas:
            raise ValueError("atlas_labels needs an atlas")
        for setting, types in _TYPES_OF_SETTING.items():
            if getattr(self, setting) and self.type not in types:
                raise ValueError(f"{setting} does not apply to the type {self.type}")
        for setting in ("bounds", "valid"):
            if (limits := getattr(self, setting)) and limits[0] >= limits[1]:
                raise ValueError(f"{setting} must be [low, high] with low below high")
        return self

    def attachments(self) -> list[str]:
        """Files of the study that the declaration refers to."""
        return [name for name in (self.grid, self.atlas, self.atlas_labels) if name and name not in NAMED_GRIDS]

    def code(self, level: str) -> int:
        """The position of a level, or -1."""
        keys = [level_key(declared) for declared in self.levels]
        return keys.index(level_key(level)) if level_key(level) in keys else -1
