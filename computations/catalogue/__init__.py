"""The computations that are installed. A method's module loads only when it is asked for.

Each family package lists its methods in `COMPUTATIONS`, as name → "module:attribute" within the
family. Other distributions add theirs through the entry point group `commissure.computations`.
"""

import pkgutil
from functools import cache

from computations.contract import Computation
from computations.errors import BadInput


@cache
def _built_in() -> dict[str, str]:
    families = [f"{__name__}.{family.name}" for family in pkgutil.iter_modules(__path__) if family.ispkg]
    return {
        name: f"{family}.{target}"
        for family in families
        for name, target in pkgutil.resolve_name(f"{family}:COMPUTATIONS").items()
    }


@cache
def _all() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group="commissure.computations")} | _built_in()


def computation_names() -> list[str]:
    return sorted(_all())


def find_computation(name: str) -> Computation:
    target = _built_in().get(name) or _all().get(name)
    if target is None:
        raise BadInput(f'"{name}" is not an installed computation; there are {", ".join(computation_names())}')
    found: Computation = pkgutil.resolve_name(target)
    return found
