"""What a site step may ask of the site that runs it. `workers.site` implements these protocols."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.layout import Layout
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

    def too_few(self, counts: Integers) -> Mask:
        """Where a count is above zero and below the cell size."""

    def require_cells(self, counts: Integers, names: Sequence[str]) -> None:
        """Each named group is empty or large enough."""

    def require_model_size(self, terms: int) -> None:
        """The pooled people support this many unpenalised terms, or components over subjects."""

    def require_update(self, people: int) -> None:
        """A model update covers enough people."""


class Workspace(Protocol):
    """Where a step puts what stays at the site."""

    @property
    def results(self) -> Path:
        """The folder that the site's staff see for this step."""

    @property
    def scratch(self) -> Path:
        """A folder for this step, deleted when the run ends."""

    @property
    def cache(self) -> Path:
        """A folder that outlives the run. Key what is in it by input and parameters."""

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


@dataclass(frozen=True)
class Series:
    values: Array
    """Time points × the agreed columns."""
    repetition_time: float | None


@dataclass(frozen=True)
class Variants:
    names: Sequence[str]
    chromosomes: Sequence[str]
    positions: Integers
    counted: Sequence[str]
    """The allele whose copies a dosage counts."""
    other: Sequence[str]


class Genotypes(Protocol):
    """Calls of the cohort's rows, with the variants as this site lists them."""

    @property
    def variants(self) -> Variants: ...

    def dosages(self, variants: Integers) -> Integers:
        """int8, variants × rows: 0, 1, 2, or -1 for a missing call."""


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
        """An image or scan as it was acquired. The last axis of a scan runs over its slices."""

    def files(self, name: str, row: int) -> Mapping[str, Path]:
        """A subject's files by role. A single pattern has the role `image`."""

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
