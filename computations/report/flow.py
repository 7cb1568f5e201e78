"""The flow of people through a step's exclusions, as a figure for a paper.

It is drawn from the published counts alone. Where one of those is hidden, every total above it is
a range, so that no subtraction gives the hidden count back.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from computations.report.templates import TEMPLATES


@dataclass(frozen=True)
class Stage:
    before: str
    reason: str
    excluded: str


def stages(analysed: int, excluded: Mapping[str, int | str]) -> list[Stage]:
    """`excluded` is in the order in which the reasons were applied, with text such as "fewer than 5" for few."""
    low = high = analysed
    found = []
    for reason, count in reversed(list(excluded.items())):
        if isinstance(count, int):
            low, high, shown = low + count, high + count, f"{count:,}"
        else:
            low, high, shown = low + 1, high + int(re.sub(r"\D", "", count)) - 1, count
        found.append(Stage(f"{low:,}" if low == high else f"{low:,} to {high:,}", reason, shown))
    return found[::-1]


def draw_flow(rows: int, people: int, excluded: Mapping[str, int | str]) -> str:
    longest = max(map(len, excluded))
    return TEMPLATES.get_template("flow.svg").render(
        stages=stages(rows, excluded), rows=rows, people=people, side=max(200, 24 + 7 * longest)
    )
