"""Pairs the steps of two runs, and writes each pair as a result folder of its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from computations import VERSION
from computations.comparison.maps import compare_maps
from computations.comparison.tables import compare_table
from computations.errors import BadInput
from computations.result_files import FORMAT, read_summary, settings_in_force, write_result
from computations.results import Result, Table

COMPARISON = "compare"


def step_folders(folder: Path) -> dict[str, Path]:
    """The steps of a run's result folder, oldest first, or the one step that the folder holds."""
    found = sorted([*folder.glob("result.json"), *folder.glob("*/result.json")], key=lambda p: p.stat().st_mtime_ns)
    if not found:
        raise BadInput(f"{folder} holds no results: there is no result.json in it or in its folders")
    return {path.parent.resolve().name: path.parent for path in found}


def write_comparison(first: Mapping[str, Path], second: Mapping[str, Path], out: Path) -> list[Path]:
    """Compare the steps of the same name, or two lone steps, and return folders that `render_step` can show."""
    pairs = {name: (first[name], second[name]) for name in first if name in second}
    if not pairs and len(first) == len(second) == 1:
        pairs = {next(iter(first)): (*first.values(), *second.values())}  # type: ignore[dict-item]
    if not pairs:
        raise BadInput(f"the runs share no step: one has {', '.join(first)}, and the other {', '.join(second)}")
    results = {name: compare_steps(*folders) for name, folders in pairs.items()}
    if len(first) + len(second) > 2 * len(pairs):
        lone = ", ".join(sorted(set(first) ^ set(second)))
        next(iter(results.values())).warnings.append(f"These steps are in only one of the runs: {lone}.")
    for name, result in results.items():
        facts = {"step": name, "title": "Two runs side by side", "computation": COMPARISON, "version": 1}
        write_result(out / name, result, facts | {"commissure": VERSION})
    return [out / name for name in results]


def compare_steps(first: Path, second: Path) -> Result:
    try:
        one, other = read_summary(first), read_summary(second)
        if (one["format"], other["format"]) != (FORMAT, FORMAT):
            raise ValueError("they are in another format")
        result = Result(tables=[_settings(one, other)])
        files = {table["file"] for table in other["tables"]}
        for table in one["tables"]:
            if (name := table["file"]) in files:
                compare_table(result, table["title"], _inside(first, name), _inside(second, name))
        shared = [name for name in one["maps"] if name in other["maps"]]
        compare_maps(result, {name: (_inside(first, name), _inside(second, name)) for name in shared})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{first} and {second} cannot be read as results: {error}") from None
    return result


def _inside(folder: Path, name: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{name} lies outside the result")
    return folder / name


def _settings(one: dict[str, Any], other: dict[str, Any]) -> Table:
    first, second = _facts(one), _facts(other)
    names = [name for name in first | second if first.get(name) or second.get(name)]
    columns = {
        "setting": names,
        "first": [first.get(name, "") for name in names],
        "second": [second.get(name, "") for name in names],
        "differs": ["yes" * (first.get(name, "") != second.get(name, "")) for name in names],
    }
    return Table("settings", "Settings and scores", columns)


def _facts(summary: dict[str, Any]) -> dict[str, str]:
    facts = {name: summary.get(name) for name in ("computation", "version", "people", "n")}
    facts |= {"sites": ", ".join(summary["sites"]), **settings_in_force(summary), **(summary["privacy"] or {})}
    facts |= summary["metrics"] | {f"excluded: {why}": count for why, count in (summary.get("excluded") or {}).items()}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in facts.items()
        if value not in (None, [], {})
    }
