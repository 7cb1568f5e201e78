"""A trained model as one safetensors file, and how `commissure predict` applies it.

The file holds arrays and a JSON description, never code. It names its computation, and the module
of that computation's coordinator supplies

    def predict(model: SavedModel, new: NewData) -> Result

whose first table has a row for each of `new.subjects`.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from computations.arrays import Array, Integers, Mask
from computations.catalogue import find_computation
from computations.cohort import Volume
from computations.errors import BadInput, invalid
from computations.layout import Layout
from computations.model import Model
from computations.results import Result
from computations.sites import Sites
from computations.variables import Variable

MODEL_FILE, CARD_FILE = "model.safetensors", "model-card.md"
RESEARCH_ONLY = "For research use only. This model is not a medical device and must not guide the care of a patient."
_KEY = "commissure"


class NewData(Protocol):
    """The subjects to which a model is applied, read as a cohort would be.

    Names are those of the model's `variables`. Columns come in the order of the model's layouts. A
    subject that lacks a required value has been left out and reported already.
    """

    @property
    def subjects(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def has(self, name: str) -> bool:
        """Whether the data supplies one of the model's `optional` variables."""

    def number(self, name: str) -> Array: ...

    def category(self, name: str) -> Integers: ...

    def values(self, name: str) -> NDArray[Any]:
        """`number` or `category`, whichever fits the variable."""

    def matrix(self, name: str, columns: Mask | None = None) -> Array:
        """Rows × columns of a number, features or 3-D images."""

    def volume(self, name: str, row: int) -> Volume: ...


class _Description(Model):
    format: Literal[1] = 1
    computation: str
    version: int
    variables: dict[str, Variable]
    layouts: dict[str, Layout]
    optional: tuple[str, ...]
    settings: dict[str, Any]


@dataclass(frozen=True)
class SavedModel:
    computation: str
    arrays: Mapping[str, NDArray[Any]]
    variables: Mapping[str, Variable]
    """What new data must supply."""
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else `predict` needs, as JSON values."""
    optional: Sequence[str] = ()
    """Variables that new data may lack."""

    @classmethod
    def of(
        cls,
        sites: Sites,
        computation: str,
        inputs: Sequence[str],
        arrays: Mapping[str, NDArray[Any]],
        settings: Mapping[str, Any] | None = None,
        optional: Sequence[str] = (),
    ) -> "SavedModel":
        """A model over a run's variables. The input `site` becomes a category of the roster's names."""
        names = [*inputs, *optional]
        variables = {
            name: Variable(type="category", levels=tuple(sites.names)) if name == "site" else sites.variables[name]
            for name in names
        }
        layouts = {name: sites.layouts[name] for name in names if name in sites.layouts}
        return cls(computation, arrays, variables, layouts, settings or {}, optional)

    def to_bytes(self) -> bytes:
        from safetensors.numpy import save

        description = _Description(
            computation=self.computation,
            version=find_computation(self.computation).version,
            variables=dict(self.variables),
            layouts=dict(self.layouts),
            optional=tuple(self.optional),
            settings=dict(self.settings),
        )
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return bytes(save(arrays, {_KEY: description.model_dump_json()}))

    def attach_to(self, result: Result) -> Result:
        """Add the model and its card to a result whose methods, metrics and warnings are complete."""
        result.files |= {MODEL_FILE: self.to_bytes(), CARD_FILE: self._card(result)}
        return result

    def _card(self, result: Result) -> str:
        privacy = (
            f"Training was differentially private with ε = {result.privacy['epsilon']:g} and "
            f"δ = {result.privacy['delta']:g}."
            if result.privacy
            else "Training was not differentially private. The weights may reveal whose records were used, "
            "so share the file as you would share the data."
        )
        sections = {
            "Intended use": [RESEARCH_ONLY, "It may do worse on other scanners, protocols and populations."],
            "Training": [result.methods],
            "Inputs": [f"- `{name}`: {variable.type}" for name, variable in self.variables.items()],
            "Scores": [f"- `{name}`: {value:.4g}" for name, value in result.metrics.items()],
            "Privacy": [privacy],
            "Warnings": [f"- {warning}" for warning in result.warnings],
            "Applying it": [f"    commissure predict {MODEL_FILE} PATH"],
        }
        parts = [f"## {heading}\n\n" + "\n".join(lines) for heading, lines in sections.items() if lines]
        return "\n\n".join([f"# {find_computation(self.computation).title}", *parts]).replace("<", "&lt;") + "\n"

    def predictor(self) -> Callable[["SavedModel", NewData], Result]:
        module = importlib.import_module(find_computation(self.computation).coordinator.__module__)
        if not hasattr(module, "predict"):
            raise BadInput(f"{self.computation} makes no model that can be applied to new data")
        found: Callable[[SavedModel, NewData], Result] = module.predict
        return found


def read_model(path: Path) -> SavedModel:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise BadInput(f"{path} is a safetensors file, but not a model from Commissure")
            about = _Description.model_validate_json(text)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
    except ValidationError as error:
        raise invalid(error, str(path)) from None
    except (OSError, SafetensorError, TypeError) as error:
        raise BadInput(f"{path} cannot be read as a model: {error}") from None
    if about.version != (installed := find_computation(about.computation).version):
        raise BadInput(f"{path} is from version {about.version} of {about.computation}, and {installed} is installed")
    return SavedModel(about.computation, arrays, about.variables, about.layouts, about.settings, about.optional)
