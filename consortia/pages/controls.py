"""Form controls, made from an action's fields. templates/parts/control.html draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.http import QueryDict
from rest_framework import serializers


@dataclass
class Control:
    name: str
    label: str
    kind: str = "text"
    """An input's type, or textarea, select or choices."""
    value: Any = ""
    help: str = ""
    options: Sequence[tuple[str, str]] = ()
    required: bool = False
    error: str = ""
    rows: int = 3
    placeholder: str = " "
    folded: bool = False
    """Shown only under "More settings"."""


_KINDS = {
    serializers.MultipleChoiceField: "choices",
    serializers.ChoiceField: "select",
    serializers.BooleanField: "checkbox",
    serializers.IntegerField: "number",
    serializers.EmailField: "email",
    serializers.URLField: "url",
    serializers.DateField: "date",
    serializers.FileField: "file",
}


def _kind(field: serializers.Field) -> str:
    if "upload" in field.style:
        return "file"
    if "rows" in field.style or field.style.get("base_template") == "textarea.html":
        return "textarea"
    return next((kind for family, kind in _KINDS.items() if isinstance(field, family)), "text")


def control_of(field: Any, initial: Mapping[str, Any]) -> Control:
    default = field.initial if field.default is serializers.empty else field.default
    options = [("", "None")] * getattr(field, "allow_blank", False) + list(getattr(field, "choices", {}).items())
    value, kind = initial.get(field.field_name, default), _kind(field)
    return Control(
        field.field_name,
        field.label,
        kind,
        "" if value is None else str(value) if kind == "date" else value,
        field.help_text or "",
        options,
        field.required,
        rows=field.style.get("rows", 4),
    )


def refill(controls: Sequence[Control], posted: QueryDict, errors: Mapping[str, str]) -> None:
    """Show again what was typed, with what was wrong."""
    for control in controls:
        control.value = posted.getlist(control.name) if control.kind == "choices" else posted.get(control.name, "")
        control.error = errors.get(control.name, "")
        control.folded &= not control.value
