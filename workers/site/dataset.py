"""A dataset's entry: where its files are. It stays at the site."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from computations.errors import BadInput
from computations.model import Model
from computations.variables import Level


class Subjects(Model):
    table: str | None = None
    key: str | None = None
    person: str | None = None
    folders: str | None = None

    @model_validator(mode="after")
    def _one_listing(self) -> Self:
        if (self.table is None) == (self.folders is None):
            raise ValueError("give either table or folders")
        return self


class Source(Model):
    """Tables that join on a key, or a pattern that names each subject's files."""

    table: str | None = None
    tables: tuple[str, ...] = ()
    key: str | None = None
    files: str | dict[str, str] | None = None
    optional: bool = Field(False, description="Leave out subjects whose file is absent, rather than stop.")
    repetition_time: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.table, self.tables, self.files))) != 1:
            raise ValueError("give one of table, tables and files")
        return self


class Dataset(Model):
    folder: Path
    description: str = ""
    listed: bool = False
    subjects: Subjects
    missing: tuple[Level, ...] = ()
    sources: dict[str, Source] = {}

    def path(self, relative: str) -> Path:
        """A file of the dataset. Links inside the folder are the site's own choice, and are followed."""
        if Path(relative).anchor or ".." in Path(relative).parts:
            raise BadInput(f"{relative} lies outside the dataset's folder {self.folder}", code="outside-folder")
        return self.folder / relative
