"""A dataset's entry: where its files are. It stays at the site."""

from pathlib import Path, PureWindowsPath
from typing import Literal, Self

from pydantic import Field, model_validator

from computations.errors import BadInput
from computations.model import Model
from computations.variables import Level


class Subjects(Model):
    table: str | None = None
    sheet: str | None = None
    key: str | None = None
    person: str | None = None
    folders: str | None = None
    sessions: bool = Field(False, description="Have a row for each BIDS session of the table's participants.")

    @model_validator(mode="after")
    def _one_listing(self) -> Self:
        if (self.table is None) == (self.folders is None):
            raise ValueError("give either table or folders")
        if self.sessions and (self.folders or self.person):
            raise ValueError("sessions needs a table of participants, and no person column")
        return self


class Source(Model):
    """Tables that join on a key, or patterns that name each subject's files."""

    table: str | None = None
    tables: tuple[str, ...] = ()
    sheet: str | None = None
    key: str | None = None
    files: str | tuple[str, ...] | dict[str, str] | None = None
    optional: bool = Field(False, description="Leave out subjects whose file is absent, rather than stop.")
    repetition_time: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.table, self.tables, self.files))) != 1:
            raise ValueError("give one of table, tables and files")
        if self.files and (self.key or self.sheet):
            raise ValueError("key and sheet apply to tables. In a pattern, name a column as {column}")
        return self


class Exclusion(Model):
    person: Level = Field(min_length=1, description="A person, or the key of one of their visits.")
    columns: tuple[str, ...] = Field((), description="Columns, sources or variables; everything if empty.")
    reason: str = ""


class Dataset(Model):
    folder: Path
    description: str = ""
    listed: bool = False
    subjects: Subjects
    missing: tuple[Level, ...] = ()
    measured: tuple[float, ...] = Field((), description="Values that look like missing-value codes, and are not.")
    decimal: Literal[".", ","] | None = None
    exclusions: str | None = Field(None, description="A table with the columns person, columns and reason.")
    excluded: tuple[Exclusion, ...] = ()
    sources: dict[str, Source] = {}

    @property
    def essence(self) -> str:
        """All that can change a result."""
        return self.model_dump_json(exclude={"description", "listed"})

    def path(self, relative: str) -> Path:
        """A file of the dataset. Links inside the folder are the site's own choice, and are followed."""
        # Judged as Windows would, which knows both separators, so that an entry means the same everywhere.
        parts = relative.replace("\\", "/").split("/")
        if ".." in parts or "\0" in relative or not parts[0] or (":" in parts[0] and PureWindowsPath(relative).anchor):
            raise BadInput(f"{relative} lies outside the dataset's folder {self.folder}", code="outside-folder")
        return self.folder.joinpath(*parts)
