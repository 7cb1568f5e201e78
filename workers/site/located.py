"""Each subject's files, found from a source's patterns."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from computations.arrays import Mask
from computations.errors import BadInput
from workers.site.dataset import Source
from workers.site.ids import partners
from workers.site.patterns import PLACEHOLDER, Finder, fill, patterns_of
from workers.site.versions import ABSENT, Versions, version

_KINDS = {
    "image": r"\.(nii|nii\.gz|mgh|mgz|gii|hdr|img)\*?",
    "genotypes": r"\.(bed|bim|fam)",
    "table": r"\.(stats|xml)|stats[^/]*\.(txt|tsv|csv)",
    "timeseries": r"\.(1d|npy|csv|tsv|txt|netts)(\.gz)?",
    "scan": r"\.(dcm|ima|jpe?g|png)",
}


@dataclass(frozen=True)
class Located:
    files: Sequence[Mapping[str, Path] | None]
    """By role, the main file first. None for a subject who is to be left out."""
    label: str = ""
    repetition_time: float | None = None
    decimal: str | None = None
    versions: Versions = field(default_factory=Versions)
    faults: Mapping[int, BadInput] = field(default_factory=dict)
    """They stop a run only if it needs that subject."""

    def without(self, barred: Mask) -> "Located":
        return replace(self, files=[None if out else files for files, out in zip(self.files, barred, strict=True)])

    def require(self, row: int) -> Mapping[str, Path]:
        if row in self.faults:
            raise self.faults[row]
        if (files := self.files[row]) is None:
            raise BadInput(f"a subject has no file {self.label}", code="missing-file")
        return files

    def checked(self, row: int) -> Mapping[str, Path]:
        """The files, if they still are as the run first saw them."""
        files = self.require(row)
        self.versions.note({f"{p}{os.sep * p.is_dir()}": version(p, deep=True) for p in files.values()})
        return files


def kind_of(source: Source, finder: Finder, subjects: Sequence[str]) -> str:
    if not source.files:
        return "table"
    pattern = next(iter(patterns_of(source).values()))
    name = fill(pattern, {"subject": subjects[0]} if subjects else {})
    if kind := kind_of_name(name):
        return kind
    found = finder.find(name, {}) or finder.find(pattern, {})
    if not found:
        return "genotypes" if finder.find(f"{pattern}.bed", {}) else "scan"
    return kind_of_name(found[0][0].name) or ("scan" if found[0][0].is_dir() else "timeseries")


def kind_of_name(name: str) -> str | None:
    return next((kind for kind, ending in _KINDS.items() if re.search(f"({ending})$", name, re.IGNORECASE)), None)


def locate_shared(source: Source, finder: Finder) -> list[Path]:
    """The .bed files of a source that names them for all subjects, in the order of the numbers in their names."""
    beds = []
    for pattern in patterns_of(source).values():
        pattern = re.sub(r"(\.(bed|bim|fam))?$", ".bed", pattern, count=1)
        if not (found := [path for path, _ in finder.find(pattern, {})]):
            raise BadInput(f"{finder.dataset.path(pattern)} does not exist", code="missing-file")
        beds += sorted(found, key=lambda path: (len(str(path)), path))
    return list(dict.fromkeys(beds))


def locate(
    source: Source,
    finder: Finder,
    versions: Versions,
    subjects: Sequence[str],
    everyone: Collection[str],
    column: Callable[[str], Sequence[str | None]],
    several: bool,
) -> Located:
    """`column` gives a placeholder's value for each subject. With `several`, a pattern may find many files."""
    patterns, dataset = patterns_of(source), finder.dataset
    files: list[dict[str, Path] | None] = [{} for _ in subjects]
    faults: dict[int, BadInput] = {}
    seen: dict[str, str] = {}
    for index, (role, pattern) in enumerate(patterns.items()):
        columns = {name: column(name) for name in PLACEHOLDER.findall(pattern)}
        spelt: Mapping[str, str] | None = None
        for row, own in enumerate(files):
            values = {name: cell for name, cells in columns.items() if (cell := cells[row]) is not None}
            if own is None or len(values) < len(columns):
                files[row] = None
                continue
            found = finder.find(pattern, values)
            if not found and values.get("subject") == subjects[row]:
                if spelt is None:
                    spelt = partners(everyone, {parts["subject"] for _, parts in finder.find(pattern, {})}, pattern)
                found = finder.find(pattern, values | {"subject": spelt.get(subjects[row], subjects[row])})
            states = {path: state for path, _ in found if (state := version(path)) != ABSENT}
            paths = list(states)
            if len(paths) > 1 and not several:
                message = f"{pattern} finds both {paths[0]} and {paths[1]}. Make the pattern more exact"
                faults.setdefault(row, BadInput(message, code="ambiguous"))
            own |= {f"{role} {number}" if number else role: path for number, path in enumerate(paths)}
            seen |= {str(path): state for path, state in states.items()}
            if not paths:
                seen[absent := str(dataset.path(fill(pattern, values)))] = ABSENT
                if not source.optional:
                    remedy = "Restore it, or set optional = true on the source to leave out subjects without a file"
                    faults.setdefault(row, BadInput(f"{absent} does not exist. {remedy}", code="missing-file"))
                elif index == 0 or several or role.endswith(("left", "right")):
                    files[row] = None
    versions.note(seen)
    label = str(dataset.path(next(iter(patterns.values()))))
    return Located(files, label, source.repetition_time, dataset.decimal, versions, faults)
