"""Writes generated people as the folders and study file of several sites, for tests and the demo."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from computations.arrays import Array, Integers

Writer = Callable[[Path, Integers, Sequence[str]], dict[str, Any]]


@dataclass
class Example:
    """A study with generated data for all of its people.

    `values` has, for each variable, one entry a row: a number, a level, a vector of features, an image
    or a time series. Any other type has a function (site folder, rows, their ids) that writes the
    files and returns the mapping.
    """

    variables: dict[str, dict[str, Any]]
    steps: list[dict[str, Any]]
    values: Mapping[str, Any]
    person: Sequence[int] | None = None
    """For repeated visits, the person of each row."""
    affine: Array = field(default_factory=lambda: np.diag([3.0, 3.0, 3.0, 1.0]))
    repetition_time: float = 2.0
    attachments: Mapping[str, Callable[[Path], object]] = field(default_factory=dict)
    policy: dict[str, Any] = field(default_factory=dict)
    name: str = "Generated example"
    description: str = "All of the data is generated."

    @property
    def rows(self) -> int:
        return next(len(values) for values in self.values.values() if not callable(values))

    def split(self, weights: Sequence[float], seed: int = 0) -> Integers:
        """A site for each row, with people shuffled and shared out in proportion to `weights`."""
        people, person = np.unique(np.arange(self.rows) if self.person is None else self.person, return_inverse=True)
        edges = np.cumsum(weights) / np.sum(weights) * len(people)
        return np.searchsorted(edges, np.random.default_rng(seed).permutation(len(people)), side="right")[person]

    def write(
        self, folder: Path, site_of_row: Integers | None = None, names: Sequence[str] = "ABCDEFGHIJKLMNOP"
    ) -> Path:
        """Write the sites' folders and return the study file. By default there are three equal sites."""
        site_of_row = self.split([1, 1, 1]) if site_of_row is None else np.asarray(site_of_row)
        sites = {
            names[site]: self._write_site(folder / names[site], np.flatnonzero(site_of_row == site))
            for site in np.unique(site_of_row)
        }
        for name, write in self.attachments.items():
            write(folder / name)
        study = {"name": self.name, "description": self.description, "variables": self.variables, "steps": self.steps}
        (folder / "study.toml").write_text(tomli_w.dumps(study | {"sites": sites, "policy": self.policy}), "utf-8")
        return folder / "study.toml"

    def _write_site(self, folder: Path, rows: Integers) -> dict[str, Any]:
        folder.mkdir(parents=True)
        ids = [f"sub-{row:05d}" for row in rows]
        columns: dict[str, list[Any]] = {"participant_id": ids}
        subjects, mapping = {"table": "participants.csv"}, {}
        if self.person is not None:
            columns["person_id"], subjects["person"] = [f"p{self.person[row]:05d}" for row in rows], "person_id"
        for name, variable in self.variables.items():
            if callable(values := self.values[name]):
                mapping[name] = values(folder, rows, ids)
            elif variable["type"] in ("number", "category"):
                columns[name] = [values[row] for row in rows]
            else:
                mapping[name] = self._write_wide(folder, name, variable, ids, (values[row] for row in rows))
        _write_csv(folder / "participants.csv", [list(columns), *zip(*columns.values(), strict=True)])
        return {"folder": folder.name, "subjects": subjects, "mapping": mapping}

    def _write_wide(
        self, folder: Path, name: str, variable: dict[str, Any], ids: Sequence[str], values: Iterable[Array]
    ) -> dict[str, Any]:
        if variable["type"] == "features":
            rows = [[key, *np.asarray(row).tolist()] for key, row in zip(ids, values, strict=True)]
            names = variable.get("columns") or [f"{name}_{j}" for j in range(len(rows[0]) - 1)]
            _write_csv(folder / f"{name}.csv", [["participant_id", *names], *rows])
            return {"table": f"{name}.csv"}
        from computations.images import write_volume

        pattern = f"{{subject}}_{name}.{'npy' if variable['type'] == 'timeseries' else 'nii.gz'}"
        timed = variable["type"] == "timeseries"
        for key, value in zip(ids, values, strict=True):
            if pattern.endswith(".npy"):
                np.save(folder / pattern.format(subject=key), value)
            else:
                write_volume(folder / pattern.format(subject=key), value, self.affine)
            timed |= value.ndim == 4
        return {"files": pattern} | ({"repetition_time": self.repetition_time} if timed else {})


def _write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
