"""One way to say that a file cannot be read, whichever library found out."""

from collections.abc import Iterator
from contextlib import contextmanager

from computations.errors import BadInput, Problem


@contextmanager
def reading(label: object, kind: str) -> Iterator[None]:
    """Parsers raise almost any exception on a damaged file, so all of them become BadInput."""
    try:
        yield
    except (Problem, ImportError):
        raise
    except FileNotFoundError as error:
        raise BadInput(f"{error.filename or label} does not exist", code="missing-file") from None
    except MemoryError:
        raise BadInput(f"{label} needs more memory than there is", code="too-large") from None
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise BadInput(f"{label} cannot be read as {kind}: {reason}", code="unreadable-file") from None


def require_within(size: float, limit: int, label: object, unit: str) -> None:
    if size > limit:
        raise BadInput(f"{label} holds or claims {size:,.0f} {unit}, and the limit is {limit:,}", code="too-large")
