"""HTML from result folders. Everything is escaped, and a page asks nothing of any host."""

import base64
import csv
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from computations import VERSION
from computations.report.templates import TEMPLATES
from computations.result_files import FLOW, read_summary, settings_in_force

SHOWN_ROWS = 200
SAMPLE_ROWS = 20
"""Of a table that nobody would read in a page."""
SHOWN_COLUMNS = 30
STYLESHEET = Path(__file__).with_name("report.css")


def display_cell(cell: str) -> tuple[str, bool]:
    """A CSV cell rounded for reading, and whether it is a number."""
    try:
        number = float(cell)
    except ValueError:
        return cell, False
    if cell.lstrip("-").isdecimal() or "_" in cell:
        return cell, True
    return (f"{number:,.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}").replace("-", "−"), True


def render_step(folder: Path, tables: bool = True, inserted: str = "") -> str:
    """One step as an HTML section, styled by STYLESHEET. `inserted` is trusted HTML that precedes the tables."""
    summary = read_summary(folder)
    return TEMPLATES.get_template("step.html").render(
        step=summary,
        inserted=inserted,
        parameters={name: _setting(value) for name, value in settings_in_force(summary).items()},
        figures=[figure | {"data": _embedded(folder / figure["file"])} for figure in summary["figures"]],
        flow=_embedded(folder / FLOW) if FLOW in summary["files"] else None,
        tables=[table | _first_rows(folder / table["file"], table["rows"]) for table in summary["tables"] if tables],
    )


def write_report(path: Path, title: str, description: str, steps: Sequence[Path]) -> None:
    page = TEMPLATES.get_template("report.html").render(
        title=title,
        description=description,
        sections=[render_step(step) for step in steps],
        stylesheet=STYLESHEET.read_text(encoding="utf-8"),
        version=VERSION,
    )
    path.write_text(page, encoding="utf-8")


def _embedded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _first_rows(path: Path, total: int) -> dict[str, Any]:
    with path.open(newline="", encoding="utf-8") as file:
        header = next(reader := csv.reader(file))
        readable = total <= 1000 and len(header) <= SHOWN_COLUMNS
        rows = list(itertools.islice(reader, SHOWN_ROWS if readable else SAMPLE_ROWS))
    cells = [[display_cell(cell) for cell in row[:SHOWN_COLUMNS]] for row in rows]
    numeric = [_holds_numbers([row[column] for row in cells]) for column in range(len(header[:SHOWN_COLUMNS]))]
    body = [[(text, aligned) for (text, _), aligned in zip(row, numeric, strict=True)] for row in cells]
    return {"header": list(zip(header, numeric, strict=False)), "body": body, "columns": len(header)}


def _holds_numbers(column: Sequence[tuple[str, bool]]) -> bool:
    """A count column may hold the odd "fewer than 5"."""
    return 3 * sum(is_number for _, is_number in column) > 2 * sum(bool(text) for text, _ in column)
