"""All that the portal knows of a site's data: names and types."""

from typing import Literal

from pydantic import Field

from computations.model import Model


class ColumnEntry(Model):
    name: str = Field(max_length=300)
    type: Literal["number", "category", "text"]
    levels: tuple[str, ...] = Field((), description="Only values that enough people share.")
    unit: str = ""
    description: str = ""
    level_labels: dict[str, str] = Field({}, description="What a sidecar says that each level means.")


class SourceEntry(Model):
    name: str = Field(max_length=200)
    type: Literal["table", "image", "timeseries", "scan", "genotypes"]
    columns: tuple[ColumnEntry, ...] = ()


class DatasetEntry(Model):
    name: str = Field(max_length=200)
    description: str = Field("", max_length=5000)
    listed: bool = Field(False, description="Whether people outside the site's consortia may find it.")
    sources: tuple[SourceEntry, ...] = ()
    problem: str = Field("", description="Why the dataset cannot be read, in words without data.")
