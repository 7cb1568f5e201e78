"""The files that describe an image or a table, found by the inheritance principle of BIDS."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from computations.damage import reading, require_within

MAX_BYTES = 16 * 2**20
_ROLES = {"bval": (".bval", None), "bvec": (".bvec", None), "events": (".tsv", "events")}


def stem_of(path: PurePath) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def companions(path: Path, extension: str, suffix: str | None = None) -> list[Path]:
    """The files with this extension that apply to `path`, from the most general to the one beside it."""
    *entities, own = stem_of(path).split("_")
    beside = path.with_name("_".join([*entities, suffix or own]) + extension)
    folders = list(path.parents)[:4] if entities else []
    depth = next((i for i, folder in enumerate(folders) if (folder / "dataset_description.json").exists()), -1)
    inherited = [
        found
        for folder in reversed(folders[: depth + 1])
        for found in sorted(folder.glob(f"*{extension}"), key=lambda one: len(one.name))
        if found != beside and (parts := stem_of(found).split("_"))[-1] == (suffix or own)
        if set(parts[:-1]) <= set(entities)
    ]
    return inherited + [beside] * beside.is_file()


def with_companions(files: Mapping[str, Path]) -> dict[str, Path]:
    """The files by role, with the b-values, b-vectors and events of the first where no role names them."""
    found = {role: companions(next(iter(files.values())), *ending) for role, ending in _ROLES.items()}
    return {**files, **{role: paths[-1] for role, paths in found.items() if paths and role not in files}}


def read_sidecar(path: Path) -> dict[str, Any]:
    """What the JSON sidecars say of `path`, which is nothing where it has none."""
    return {name: value for sidecar in companions(path, ".json") for name, value in read_json(sidecar).items()}


def read_json(path: Path) -> dict[str, Any]:
    with reading(path, "a JSON sidecar"):
        require_within(path.stat().st_size, MAX_BYTES, path, "bytes")
        return {**json.loads(path.read_bytes())}
