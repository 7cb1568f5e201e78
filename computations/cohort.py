"""What a site step may ask of the site that runs it. `workers.site` implements these protocols."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.layout import Layout, Surfaces
from computations.variables import Variable

if TYPE_CHECKING:
    from computations.contract import SiteStep
    from computations.results import Result

T = TypeVar("T")


class Rules(Protocol):
    """The release gate, for the rules that depend on how a method groups people.

    Counts are pooled: they come from `cohort.pooled`. Thresholds are the strictest on the roster, so
    that all sites decide alike. Each `require_` raises a Refusal.
    """

    @property
    def min_cell(self) -> int: ...

    @property
    def min_update(self) -> int: ...

    @property
    def max_leverage(self) -> float: ...

    def too_few(self, counts: Integers) -> Mask:
        """Where a count is above zero and below the cell size."""

    def require_cells(self, counts: Integers, names: Sequence[str]) -> None:
        """Each named group is empty or large enough."""

    def require_model_size(self, terms: int) -> None:
        """The pooled people support this many unpenalised terms, or components over subjects."""

    def supports(self, terms: int, people: Integers | int) -> Mask:
        """Where this many people are enough for a model of this many terms."""

    def require_leverage(self, highest: float) -> None:
        """No one person decides the fit."""

    def require_update(self, people: int) -> None:
        """A model update covers enough people."""


@dataclass(frozen=True)
class Resources:
    """What the site's policy lets a step use."""

    cpus: int | None = None
    memory_gb: float = 8
    templates: Path | None = None


class Workspace(Protocol):
    """Where a step puts what stays at the site."""

    @property
    def resources(self) -> Resources: ...

    @property
    def results(self) -> Path:
        """The folder that the site's staff see for this step."""

    @property
    def scratch(self) -> Path:
        """A folder for this step, deleted when the run ends."""

    @property
    def cache(self) -> Path:
        """A folder that outlives the run. What is made from one subject's files goes in `cohort.cache_folder`."""

    def keep(self, result: "Result") -> None:
        """Write tables, maps and figures, with a report, into `results`."""

    def add_values(self, name: str, subjects: Sequence[str], values: Array, columns: Sequence[str] = ()) -> None:
        """Supply a declared output: a number, or features with their columns. NaN is missing."""

    def add_files(self, name: str, files: Mapping[str, Path], repetition_time: float | None = None) -> None:
        """Supply a declared output of images or time series, by subject. Others count as missing."""

    def attachment(self, name: str) -> Path: ...


@dataclass(frozen=True)
class Volume:
    """One subject's image on its own grid. A CT scan in Hounsfield units has the unit "HU"."""

    data: NDArray[Any]
    affine: Array
    repetition_time: float | None = None
    unit: str = ""
    warnings: tuple[str, ...] = ()
    doubt: str = ""
    """Why left and right cannot be told, if they cannot. Such an image is not combined with others."""
    surfaces: Surfaces = ()


@dataclass(frozen=True)
class Series:
    values: Array
    """Time points × the agreed columns."""
    repetition_time: float | None


@dataclass(frozen=True)
class Labels:
    """A long column of a few distinct texts."""

    texts: Sequence[str]
    codes: Integers
    """For each entry, a position in `texts`."""


@dataclass(frozen=True)
class Variants:
    names: bytes
    """In UTF-8, one a line."""
    chromosomes: Labels
    positions: Integers
    counted: Labels
    """The allele whose copies a dosage counts."""
    other: Labels


class Genotypes(Protocol):
    """Calls of the cohort's rows, with the variants as this site lists them."""

    @property
    def variants(self) -> Variants: ...

    def dosages(self, variants: Integers) -> Integers:
        """int8, variants × rows: 0, 1, 2, or -1 for a missing call."""

    @property
    def samples(self) -> Integers:
        """For each row, its position among all samples of the site's file."""

    def packed(self, variants: Integers) -> NDArray[np.uint8]:
        """Variants × bytes, as in a .bed file: all of its samples, four to a byte, low bits first."""


class Cohort(Protocol):
    """The subjects of one site that enter one step. A subject is a row; a person may have several."""

    @property
    def site(self) -> str: ...

    @property
    def roster(self) -> Sequence[str]: ...

    @property
    def parameters(self) -> Any:
        """The step's parameters, as the site approved them."""

    @property
    def variables(self) -> Mapping[str, Variable]: ...

    @property
    def subjects(self) -> Sequence[str]:
        """The key of each row. Keys never leave the site."""

    @property
    def person(self) -> Integers:
        """For each row, its person, numbered from zero."""

    @property
    def excluded(self) -> Mapping[str, int]:
        """How many rows were left out, by reason."""

    @property
    def rules(self) -> Rules: ...

    @property
    def workspace(self) -> Workspace: ...

    def __len__(self) -> int: ...

    def people(self, members: Mask | None = None) -> Any:
        """How many people have a row in `members`. A matrix gives a count for each column."""

    def layout(self, name: str) -> Layout:
        """The columns that all sites agreed on."""

    def number(self, name: str) -> Array: ...

    def category(self, name: str) -> Integers:
        """Positions in the declared levels, or in the roster for `site`. -1 is missing."""

    def values(self, name: str) -> NDArray[Any]:
        """`number` or `category`, whichever fits the variable."""

    def design(self) -> Array:
        """Rows × the columns of the step's formula."""

    def matrix(self, name: str, columns: Mask | None = None) -> Array:
        """Rows × columns of a number, features or 3-D images, all in memory."""

    def blocks(self, name: str, columns: Mask | None = None) -> Iterator[tuple[slice, Array]]:
        """`matrix` a few rows at a time, as fresh float64 arrays that the caller may overwrite."""

    def series(self, name: str, row: int, columns: Mask | None = None) -> Series:
        """A time series, or a 4-D image on the agreed grid."""

    def volume(self, name: str, row: int) -> Volume:
        """An image on its own grid. Of a scan, `data[:, :, k].T` is slice k as a radiologist sees it."""

    def files(self, name: str, row: int) -> Mapping[str, Path]:
        """A subject's files by role. A single pattern has the role `image`."""

    def repetition_time(self, name: str, row: int) -> float | None:
        """What the mapping or a sidecar says, without reading the image."""

    def cache_folder(self, name: str, row: int) -> Path:
        """For work on a subject's files. It outlives the run, but not a change to them or a withdrawal."""

    def genotypes(self, name: str) -> Genotypes: ...

    def held_out(self, holdout: float | Mapping[str, str], seed: int = 0) -> Mask:
        """The rows for testing. A person's side is a keyed hash of their id, the same in every run."""

    def draw(self, seed: int = 0) -> Array:
        """For each row, its person's keyed hash as a number in [0, 1): the source of every split."""

    def pooled(self, step: "SiteStep[..., T]") -> T:
        """The latest total of a `count` step, which this site added up from signed shares."""

    def cached(self, key: str, compute: Callable[[], T]) -> T:
        """Keep a value in memory for this step. It is computed again after a restart."""

    def remember(self, key: str, value: Any) -> None:
        """Keep arrays and plain values for this step. They are stored together with the reply."""

    def recall(self, key: str, default: Any = None) -> Any: ...

    def unseal(self, parcel: Any) -> Any:
        """Open what another site addressed to this one through `collect`."""

    def progress(self, fraction: float) -> None:
        """Tell the portal how far a long site step has come."""
