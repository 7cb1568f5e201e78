"""Tables, images and scans to which a saved model is applied, read as a site reads its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Volume
from computations.errors import BadInput
from computations.layout import Layout
from computations.saved_model import SavedModel
from computations.variables import Variable
from workers.protocol.mapping import Supply
from workers.site.columns import Columns, Joined
from workers.site.ids import index_rows
from workers.site.located import Located
from workers.site.new_files import files_of, find_files
from workers.site.readers.tables import Table, read_table
from workers.site.supplies import Categories, Supplied, of_files

_IN_FILES = ("image", "scan")


class LocalData:
    """`computations.saved_model.NewData`. `left_out` has a sentence for each reason for which subjects are missing."""

    def __init__(
        self,
        model: SavedModel,
        path: Path,
        table: Path | None = None,
        columns: Mapping[str, str] = {},
        constants: Mapping[str, str] = {},
        missing: tuple[str, ...] = (),
    ) -> None:
        """`path` holds the model's images or scans, if it takes any, and else is a table. `table` is one more."""
        if not path.exists():
            raise BadInput(f"{path} does not exist")
        for name in {*columns, *constants} - set(model.variables):
            raise BadInput(f'the model has no variable "{name}"; it has {", ".join(model.variables)}')
        self._model, self._missing = model, missing
        filed = next((name for name, variable in model.variables.items() if variable.type in _IN_FILES), None)
        if filed in model.optional and not find_files(path, model.variables[str(filed)], required=False):
            filed = None
        files = find_files(path, model.variables[filed]) if filed else {}
        tables = [self._keyed(one) for one in (None if filed else path, table) if one]
        everyone = list(tables[0][1] if tables else files)
        self._joined = [Joined(one, np.array([rows.get(key, -1) for key in everyone])) for one, rows in tables]
        self._joined += [
            Joined(Table("--set", [name], [[value]], [1]), np.zeros(len(everyone), int))
            for name, value in constants.items()
        ]
        self._supplies: dict[str, Supplied] = {}
        for name, variable in model.variables.items():
            if name == filed:
                found = files_of(everyone, files) if tables else list(files.values())
                located = Located([{"image": one} if one else None for one in found])
                # The model's layout holds the study's grid, so no attachment is ever opened.
                self._supplies[name] = of_files(variable, located, attachment=Path)
            elif supplied := self._from_tables(name, variable, columns.get(name, name)):
                self._supplies[name] = supplied
        self._select(everyone)

    def _keyed(self, path: Path) -> tuple[Table, dict[str, int]]:
        if path.is_dir():
            raise BadInput(f"{path} is a folder, but the model takes a table")
        table = read_table(path)
        key = table.key_column()
        needed = {*self._model.variables, *(name for one in self._model.layouts.values() for name in one.names)}
        if any(table.has(name) and table.find(name) == key for name in needed):
            return table, {f"row {line}": row for row, line in enumerate(table.lines)}
        return table, index_rows(table, table.text(key, self._missing))

    def _from_tables(self, name: str, variable: Variable, column: str) -> Supplied | None:
        wanted = self._model.layouts[name].names if variable.type == "features" else (column,)
        if variable.type in _IN_FILES or not any(one.table.has(wanted[0]) for one in self._joined):
            if name in self._model.optional:
                return None
            if variable.type != "features" or not self._joined:
                raise BadInput(
                    f'the model needs "{column}". Give a table with that column, name another by --column '
                    f"{name}=HEADER, or give everyone one value by --set {name}=VALUE"
                )
        exact = variable.model_copy(update={"columns": wanted}) if variable.type == "features" else variable
        nobody = np.zeros(len(self._joined[0].rows), bool)
        reader = Columns(self._joined[::-1], exact, Supply(column=column), self._missing, (), lambda _: nobody, True)
        return reader.supplied(name)

    def _select(self, everyone: list[str]) -> None:
        keep, self.left_out = np.ones(len(everyone), bool), list[str]()
        for name in [name for name in self._supplies if name not in self._model.optional]:
            has = self._supplies[name].present(Layout())
            if lacking := [everyone[row] for row in np.flatnonzero(keep & ~has)]:
                examples = ", ".join(lacking[:5]) + ", …" * (len(lacking) > 5)
                self.left_out.append(f"{len(lacking)} subjects have no value for {name}, and were left out: {examples}")
            keep &= has
        if not keep.any():
            raise BadInput(f"no subject has all that the model needs. {' '.join(self.left_out)}")
        self._rows = np.flatnonzero(keep)
        self.subjects = [everyone[row] for row in self._rows]

    def __len__(self) -> int:
        return len(self._rows)

    def has(self, name: str) -> bool:
        return name in self._supplies

    def number(self, name: str) -> Array:
        return self.matrix(name)[:, 0]

    def category(self, name: str) -> Integers:
        return cast(Categories, self._supplies[name]).codes[self._rows]

    def values(self, name: str) -> NDArray[Any]:
        return self.category(name) if self._model.variables[name].levels else self.number(name)

    def matrix(self, name: str, columns: Mask | None = None) -> Array:
        layout = self._model.layouts[name] if self._model.variables[name].type in _IN_FILES else Layout()
        return np.concatenate([block for _, block in self._supplies[name].blocks(self._rows, layout, columns)])

    def volume(self, name: str, row: int) -> Volume:
        return self._supplies[name].volume(self._rows[row])
