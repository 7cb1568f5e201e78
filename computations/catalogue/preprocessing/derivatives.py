"""What is made from a scan, as BIDS derivatives. Files are written once, into the cache, and then linked."""

import csv
import hashlib
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from computations import VERSION
from computations.cohort import Volume
from computations.images import write_volume
from computations.result_files import spreadsheet_cell
from computations.sidecars import stem_of

PICTURE = "desc-overlay_qc.png"
_ENTITIES = ("ses", "task", "acq", "ce", "rec", "dir", "run", "echo")


@dataclass
class Derivatives:
    """A file's name is what follows the subject's own entities, such as `label-GM_probseg.nii.gz`."""

    folder: Path
    provenance: dict[str, Any]
    measures: dict[str, float] = field(default_factory=dict)
    """Numbers for the quality page and for later steps."""
    features: dict[str, dict[str, float]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def image(self, name: str, volume: Volume, **metadata: Any) -> None:
        data = volume.data.astype(np.float32, copy=False) if volume.data.dtype.kind == "f" else volume.data
        write_volume(self.folder / name, data, volume.affine, metadata.get("RepetitionTime"))
        self.describe(name, **metadata)

    def table(self, name: str, columns: Mapping[str, Iterable[Any]], **metadata: Any) -> None:
        write_tsv(self.folder / name, columns)
        self.describe(name, **metadata)

    def describe(self, name: str, **metadata: Any) -> None:
        write_json(self.folder / f"{stem_of(Path(name))}.json", metadata | self.provenance)


def write_tsv(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows(zip(*(map(_cell, column) for column in columns.values()), strict=True))


def _cell(value: Any) -> Any:
    return spreadsheet_cell(value) if isinstance(value, str) else "n/a" if value != value else value


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")


def describe_dataset(root: Path, name: str, methods: str) -> None:
    made_by = [{"Name": "Commissure", "Version": VERSION, "Description": methods}]
    description = {"Name": name, "BIDSVersion": "1.10.0", "DatasetType": "derivative", "GeneratedBy": made_by}
    write_json(root / "dataset_description.json", description)
    (root / ".bidsignore").write_text("qc.html\nqc.tsv\n*_qc.png\n", encoding="utf-8")


def stems(subjects: Sequence[str], sources: Sequence[Path | None], datatype: str) -> list[Path]:
    """Where each subject's files go within the dataset, up to their own names. No two are alike."""
    plain = [_stem(key, source, datatype) for key, source in zip(subjects, sources, strict=True)]
    uses = Counter(str(stem).lower() for stem in plain)
    return [
        stem
        if uses[str(stem).lower()] == 1
        else _stem(key, source, datatype, hashlib.sha256(key.encode()).hexdigest()[:8])
        for stem, key, source in zip(plain, subjects, sources, strict=True)
    ]


def _stem(key: str, source: Path | None, datatype: str, mark: str = "") -> Path:
    pattern = rf"_({'|'.join(_ENTITIES)})-([A-Za-z0-9]{{1,30}})"
    named = {"task": "unnamed"} if datatype == "func" else {}
    named |= dict(re.findall(pattern, f"{source.name if source else ''} {key}"))
    label = re.sub(r"[^A-Za-z0-9]", "", re.sub(pattern, "", key).removeprefix("sub-"))[:64]
    parts = [f"sub-{label + mark or 'unnamed'}", *(f"{one}-{named[one]}" for one in _ENTITIES if one in named)]
    return Path(*parts[: 1 + ("ses" in named)], datatype, "_".join(parts))


def named(stem: Path, name: str) -> Path:
    return stem.with_name(f"{stem.name}_{name}")


def publish(made: Derivatives, stem: Path) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    for path in made.folder.iterdir():
        target = named(stem, path.name)
        target.unlink(missing_ok=True)
        try:
            os.link(path, target)
        except OSError:  # The cache is on another disk, or on one without links.
            shutil.copyfile(path, target)
