"""The base of every declared structure: studies, parameters, policies and messages."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from computations.errors import invalid

# Names of steps and sites become folder names, so they cannot start with a dot or hold a separator.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class Model(BaseModel):
    """Immutable, and strict about unknown fields so that a misspelt setting is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, content: Any, place: str) -> Self:
        """Validate what a person wrote; `place` says where, for the error."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise invalid(error, place) from None
