"""Pages of a long list. Nothing is counted, so a page costs the same however long the list is."""

from dataclasses import dataclass
from typing import Any

from django.http import QueryDict

SIZE = 20
LAST_PAGE = 1_000_000


@dataclass(frozen=True)
class Page:
    items: list[Any]
    previous: str
    next: str
    """A query string, or empty at the end."""


def page_number(query: QueryDict, parameter: str = "page") -> int:
    text = query.get(parameter, "")
    return min(max(int(text), 1), LAST_PAGE) if text.isdecimal() and len(text) < 10 else 1


def link(query: QueryDict, parameter: str, number: int) -> str:
    changed = query.copy()
    changed[parameter] = str(number)
    return "?" + changed.urlencode()


def page_of(items: Any, query: QueryDict, size: int = SIZE, parameter: str = "page") -> Page:
    number = page_number(query, parameter)
    found = list(items[(number - 1) * size : number * size + 1])
    previous = link(query, parameter, number - 1) if number > 1 else ""
    return Page(found[:size], previous, link(query, parameter, number + 1) if len(found) > size else "")
