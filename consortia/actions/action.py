"""What makes a function an action: a rule, a token scope, the fields that it takes, and a transaction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from rest_framework.serializers import Serializer

from computations.errors import BadInput
from consortia import access


class Conflict(BadInput):
    """The request is well formed, but things do not stand as it supposes."""

    kind = "conflict"


@dataclass(frozen=True)
class Action:
    function: Callable[..., Any]
    rule: access.Rule
    scope: str
    fields: type[Serializer] | None

    def __call__(self, user: User, /, *targets: Any, **fields: Any) -> Any:
        with transaction.atomic():
            access.require(self.rule, user, *targets)
            return self.function(user, *targets, **fields)


def action(rule: access.Rule, scope: str, fields: type[Serializer] | None = None) -> Callable[[Any], Action]:
    """The function takes the user, what the address names, and the validated fields. Its docstring is the API's."""
    return lambda function: Action(function, rule, scope, fields)


def change(target: Any, changes: dict[str, Any]) -> str:
    """Save the fields that differ, and name them for the audit trail."""
    differing = [name for name, value in changes.items() if getattr(target, name) != value]
    for name in differing:
        setattr(target, name, changes[name])
    target.save(update_fields=differing)

    def described(name: str) -> str:
        label, value = target._meta.get_field(name).verbose_name, str(changes[name])
        return f"{label}: {value}" if len(value) <= 200 else str(label)

    return ", ".join(map(described, differing)) or "no change"
