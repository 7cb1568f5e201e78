"""Finds the images or scans in a folder that no dataset describes."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from computations.errors import BadInput
from computations.variables import Variable
from workers.site.located import kind_of_name
from workers.site.readers.scans import is_dicom

MAX_FOUND = 200_000


def find_files(path: Path, variable: Variable, required: bool = True) -> dict[str, Path]:
    """By their place under `path`. Each volume counts and, for scans, each folder that holds slices."""
    found: dict[str, Path] = {}
    if path.is_file() and (required or kind_of_name(path.name) == "image"):
        return {_stem(path.name): path}
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        if volumes := [file for file in files if kind_of_name(file.name) == "image" and file.suffix != ".img"]:
            for file in volumes:
                place = file.relative_to(path).as_posix()
                found[place if _stem(place) in found else _stem(place)] = file
        elif variable.type == "scan" and not _holds_scans(Path(parent), folders) and any(map(_is_slice, files)):
            found[Path(parent).relative_to(path).as_posix() if Path(parent) != path else path.resolve().name] = Path(
                parent
            )
        if len(found) > MAX_FOUND:
            raise BadInput(f"{path} holds more than {MAX_FOUND:,} images. Name a smaller folder")
    if required and not found:
        raise BadInput(f"{path} holds no {'scan' if variable.type == 'scan' else 'image'}")
    return found


def _is_slice(file: Path) -> bool:
    return not file.name.startswith(".") and file.is_file() and (kind_of_name(file.name) == "scan" or is_dicom(file))


def _holds_scans(parent: Path, folders: Sequence[str]) -> bool:
    """A stray picture beside the scans' folders does not make their parent a scan."""
    return any(_is_slice(file) for folder in folders for file in (parent / folder).rglob("*"))


def _stem(name: str) -> str:
    return re.sub(r"\.[A-Za-z]+(\.gz)?$", "", name)


def files_of(subjects: Sequence[str], files: Mapping[str, Path]) -> list[Path | None]:
    """For each subject, the one file or folder in whose place their id stands as a whole word."""
    known, matches = set(subjects), dict[str, list[str]]()
    for place in files:
        ends = [found.start() for found in re.finditer(r"[\W_]|$", place)]
        words = {place[start:end] for start in (0, *(end + 1 for end in ends)) for end in ends}
        if ids := words & known:
            matches.setdefault(max(sorted(ids), key=len), []).append(place)
    for subject, places in matches.items():
        if len(places) > 1:
            raise BadInput(f'"{subject}" has several files: {", ".join(places[:3])}. Keep one in the folder')
    return [files[matches[subject][0]] if subject in matches else None for subject in subjects]
