"""A step's result as a folder: result.json, tables, maps and figures. Reports are made from these."""

import csv
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from computations.report.drawing import draw
from computations.report.flow import draw_flow
from computations.results import Map, Result, Table

FORMAT = 1
LARGE_CELLS = 40_000
"""From here, Arrow saves more time than importing it takes."""
FLOW = "exclusions.svg"
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def file_stem(name: str) -> str:
    """`age:sex[female]` is `age.sex-female` in a file name."""
    return re.sub(r"[^\w.^+-]+", "-", name.replace(":", ".").replace("]", "").replace(")", "")).lstrip(".-")


def write_result(folder: Path, result: Result, facts: Mapping[str, Any]) -> None:
    """Write the files, and last result.json, which starts with `facts` and lists them."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = _paths("", (table.name for table in result.tables), ".csv")
    figures = _paths("figures/", (figure.title.lower() for figure in result.figures), ".svg")
    for subfolder, items in (("maps", result.maps), ("figures", result.figures)):
        if items:
            (folder / subfolder).mkdir(exist_ok=True)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        stems = _paths("maps/", (one.name for one in result.maps), "")
        written = pool.map(_write_map, result.maps, [folder / stem for stem in stems])
        for path, table in zip(tables, result.tables, strict=True):
            write_table(folder / path, table)
        for path, figure in zip(figures, result.figures, strict=True):
            (folder / path).write_text(draw(figure), encoding="utf-8")
        maps = [path.relative_to(folder).as_posix() for path in written]
    files = dict(result.files)
    if facts.get("excluded"):
        files[FLOW] = draw_flow(facts["n"], facts["people"], facts["excluded"])
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(folder / name, content, allow_pickle=False)
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    summary = {
        "format": FORMAT,
        **facts,
        "privacy": result.privacy,
        "metrics": {name: float(value) if math.isfinite(value) else None for name, value in result.metrics.items()},
        "warnings": result.warnings,
        "methods": result.methods,
        "tables": [
            {"file": path, "title": t.title, "caption": t.caption, "rows": len(next(iter(t.columns.values())))}
            for path, t in zip(tables, result.tables, strict=True)
        ],
        "figures": [
            {"file": path, "title": figure.title, "caption": figure.caption}
            for path, figure in zip(figures, result.figures, strict=True)
        ],
        "maps": maps,
        "files": list(files),
    }
    (folder / "result.json").write_text(json.dumps(summary, indent=2, ensure_ascii=False), encoding="utf-8")


def read_summary(folder: Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads((folder / "result.json").read_bytes())
    return summary


def settings_in_force(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are set. `delta` has a value even where there is no epsilon for it to go with."""
    parameters = summary.get("parameters", {})
    return {name: value for name, value in parameters.items() if value and (name != "delta" or summary["privacy"])}


def write_table(path: Path, table: Table) -> None:
    if sum(map(len, table.columns.values())) > LARGE_CELLS:
        from computations.large_tables import write_large_table

        return write_large_table(path, table.columns, spreadsheet_cell)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_cell, table.columns))
        writer.writerows(zip(*map(_cells, table.columns.values()), strict=True))


def spreadsheet_cell(value: Any) -> Any:
    """Keep text from being taken for a formula, and leave missing numbers empty."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_START) else value
    return None if value != value else value


def _cells(column: Sequence[Any] | np.ndarray) -> Iterable[Any]:
    return map(spreadsheet_cell, column.tolist() if isinstance(column, np.ndarray) else column)


def _paths(prefix: str, names: Iterable[str], suffix: str) -> list[str]:
    """File names that stay distinct, also on file systems that ignore letter case."""
    paths: dict[str, str] = {}
    for name in names:
        stem = file_stem(name)[:150]
        while stem.lower() in paths:
            stem += "+"
        paths[stem.lower()] = prefix + stem + suffix
    return list(paths.values())


def _write_map(one: Map, stem: Path) -> Path:
    from computations.images import write_map

    return write_map(stem, one)
