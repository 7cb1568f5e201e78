"""Which columns of a wide variable may be released, and their pooled means and standard deviations.

After `pool_columns`, a site step reads the variable through `standardised`, which holds only columns
that the cell rule lets out.
"""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.outcome_cells import at_risk, cell_members, differing_by_cell
from computations.catalogue.statistics.outcomes import Moments, among, read_moments, releasable
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput, Refusal
from computations.layout import Layout
from computations.opening import census
from computations.sites import Sites, Thresholds

HELD_VALUES = 2**27
"""A site that will need a variable in memory keeps up to this many values from its first pass, and so reads once."""


def _held(cohort: Cohort) -> dict[str, Array]:
    """By variable, rows × candidates as they were read."""
    return cohort.cached("columns.held", dict)


def _local(cohort: Cohort, name: str) -> tuple[Moments, Integers]:
    candidates, into = cohort.recall(f"candidates.{name}"), _held(cohort).get(name)
    with np.errstate(invalid="ignore"):
        return cohort.cached(f"moments.{name}", lambda: read_moments(cohort, name, candidates, into))


def _read(cohort: Cohort, name: str, columns: Mask) -> Array:
    """Rows × some of the candidates. The result may be the held array itself."""
    if (held := _held(cohort).get(name)) is None:
        return cohort.matrix(name, columns)
    chosen = columns[cohort.recall(f"candidates.{name}")]
    return held if chosen.all() else held.compress(chosen, axis=1)


@site_step.count("For each column, how many people have a value other than 0, and other than 1")
def column_counts(cohort: Cohort, name: str, candidates: Mask, hold: bool) -> Integers:
    if cohort.recall(f"candidates.{name}") is not None:
        raise BadInput(f"the columns of {name} are chosen once", shareable=True)
    cohort.remember(f"candidates.{name}", candidates)
    cohort.remember("columns.counted", name)
    if hold and len(cohort) * candidates.sum() <= HELD_VALUES:
        _held(cohort)[name] = np.empty((len(cohort), candidates.sum()))
    moments, differing = _local(cohort, name)
    return np.vstack([differing, ~np.isfinite(moments.squares)])


def _at_risk(counts: Integers, rows: int, people: int, thresholds: Thresholds) -> Mask:
    """The columns with zeros or ones among other values, which a group of the model may have too few of."""
    doubtful = at_risk(counts[:2], rows, people, thresholds.min_cell, thresholds.min_cell)
    return doubtful & counts[:2].all(axis=0) & releasable(counts, thresholds)


def _judged_on(cohort: Cohort) -> tuple[Integers, int, int, Thresholds]:
    everyone = cohort.pooled(census)
    return (
        cohort.pooled(column_counts),
        everyone["rows"],
        everyone["people"],
        Thresholds(min_cell=cohort.rules.min_cell),
    )


@site_step.count("For columns with zeros or ones, the same counts within each group of the model")
def column_cells(cohort: Cohort) -> tuple[Integers, Integers]:
    name, members = cohort.recall("columns.counted"), cell_members(cohort)[0]
    cohort.remember("columns.grouped", name)
    doubtful = among(cohort.recall(f"candidates.{name}"), _at_risk(*_judged_on(cohort)))
    return cohort.people(members.T), differing_by_cell(cohort, members, doubtful, name)


def _allowed(
    cells: tuple[Integers, Integers] | None, counts: Integers, rows: int, people: int, thresholds: Thresholds
) -> Mask:
    allowed = releasable(counts, thresholds)
    if cells is not None:
        # The census has refused any real group that is smaller: these are a few who happen to have a 0 or a 1.
        by_cell = cells[1][cells[0] >= thresholds.min_cell]
        allowed[_at_risk(counts, rows, people, thresholds)] = ~thresholds.too_few(by_cell).any(axis=(0, 1))
    return allowed


@site_step.sum("The sum of each column")
def column_sums(cohort: Cohort) -> Array:
    name, cells = cohort.recall("columns.counted"), None
    if cohort.parameters.design_formula and _at_risk(*_judged_on(cohort)).any():
        if cohort.recall("columns.grouped") != name:
            raise Refusal("counts", "the people in each group of the model must be counted first")
        cells = cohort.pooled(column_cells)
    cohort.remember(f"allowed.{name}", allowed := _allowed(cells, *_judged_on(cohort)))
    return _local(cohort, name)[0].mean[allowed] * len(cohort)


def released_moments(cohort: Cohort, name: str) -> Moments:
    """This site's moments of the released columns, with the step's design if it has one."""
    return _local(cohort, name)[0].select(cohort.recall(f"allowed.{name}"))


@site_step.sum("The sum of squares of each column")
def column_squares(cohort: Cohort, name: str, mean: Array) -> Array:
    local = released_moments(cohort, name)
    return np.asarray(local.squares + len(cohort) * (local.mean - mean) ** 2)


@site_step.each("The pooled mean and standard deviation of each column")
def column_scaling(cohort: Cohort, name: str, chosen: Mask, mean: Array, sd: Array) -> None:
    if cohort.recall(f"scaling.{name}") is not None:
        raise BadInput(f"the columns of {name} are scaled once", shareable=True)
    released = among(cohort.recall(f"candidates.{name}"), cohort.recall(f"allowed.{name}"))
    cohort.remember(f"scaling.{name}", (among(released, chosen), mean, sd))


def scaled_columns(cohort: Cohort, name: str) -> Mask:
    """`PooledColumns.columns`."""
    return np.asarray(cohort.recall(f"scaling.{name}")[0])


def narrow(cohort: Cohort, name: str, kept: Mask) -> None:
    """Keep only some of the scaled columns."""
    if not kept.all():
        columns, mean, sd = cohort.recall(f"scaling.{name}")
        cohort.remember(f"scaling.{name}", (among(columns, kept), mean[kept], sd[kept]))


def values_of(cohort: Cohort, name: str, chosen: Mask) -> Array:
    """Rows × those `chosen` among the scaled columns, as they were measured."""
    return (
        _read(cohort, name, among(scaled_columns(cohort, name), chosen)) if chosen.any() else np.empty((len(cohort), 0))
    )


def people_at_0_and_1(cohort: Cohort, name: str) -> Integers:
    """2 × the scaled columns: the people who have that value at any visit."""
    chosen = scaled_columns(cohort, name)[cohort.recall(f"candidates.{name}")]
    if len(cohort) == cohort.people():
        return len(cohort) - _local(cohort, name)[1][:, chosen]
    values = values_of(cohort, name, chosen[chosen])
    return np.array([cohort.people(values == 0), cohort.people(values == 1)])


def standardised(cohort: Cohort, name: str) -> Array:
    """Rows × `PooledColumns.columns`, less the pooled mean and over the pooled standard deviation."""
    columns, mean, sd = cohort.recall(f"scaling.{name}")

    def read() -> Array:
        matrix = _read(cohort, name, columns)
        _held(cohort).pop(name, None)
        for rows in np.array_split(matrix, -(-matrix.size // 2**17)):
            rows -= mean
            rows /= sd
        matrix.flags.writeable = False
        return matrix

    return cohort.cached(f"standardised.{name}.{len(mean)}", read)


RELEASE_STEPS = (column_counts, column_cells, column_sums)
SITE_STEPS = (*RELEASE_STEPS, column_squares, column_scaling)
ROUNDS = len(SITE_STEPS)


@dataclass
class Released:
    """The columns of a variable whose sums may leave the sites."""

    name: str
    layout: Layout
    columns: Mask
    mean: Array
    notes: dict[str, Mask]
    """Why other columns of the layout were left out."""

    @property
    def is_volume(self) -> bool:
        return self.layout.grid is not None and self.layout.grid.shape[1:] != (1, 1)

    @property
    def unit(self) -> str:
        return "features" if self.layout.names else "voxels" if self.is_volume else "vertices"

    def warnings(self) -> list[str]:
        sentences = []
        for reason, columns in self.notes.items():
            names = [self.layout.names[j] for j in np.flatnonzero(columns)] if self.layout.names else []
            examples = f" ({', '.join(names[:5])}{', …' * (len(names) > 5)})" if names else ""
            if count := int(columns.sum()):
                sentences.append(f"{self.name}: {count:,} of {self.layout.size:,} {self.unit} {reason}{examples}.")
        return sentences

    def note_column(self) -> list[str]:
        note = np.full(self.layout.size, "", object)
        for reason, columns in self.notes.items():
            note[columns] = reason
        return list(note)

    def spread(self, values: Array) -> Array:
        """Values of `columns`, laid out over all columns with NaN between."""
        full = np.full((*values.shape[:-1], self.layout.size), np.nan)
        full[..., self.columns] = values
        return full


@dataclass
class PooledColumns(Released):
    """The released columns that vary."""

    sd: Array
    background: Array
    """The mean of every released column, and zero elsewhere."""


async def release_columns(sites: Sites, name: str, mask: str | Mask | None = None, hold: bool = False) -> Released:
    """`mask` is the name of an attached image, or a choice among the layout's columns. See `HELD_VALUES` for `hold`."""
    layout = sites.layouts[name]
    if isinstance(mask, str):
        from computations.images import read_mask

        mask = read_mask(sites.attachment(mask), mask, layout)
    candidates = np.ones(layout.size, bool) if mask is None else mask
    counts = await sites.sum(column_counts, name, candidates, hold)
    judged_on = counts, sites.rows, sites.people, sites.thresholds
    cells = await sites.sum(column_cells) if sites.pooled_design and _at_risk(*judged_on).any() else None
    released, incomplete = among(candidates, _allowed(cells, *judged_on)), among(candidates, counts[2] > 0)
    notes = {
        "withheld: it would single out too few people": candidates & ~released & ~incomplete,
        "not usable: some values are not numbers": incomplete,
    }
    return Released(name, layout, released, await sites.sum(column_sums) / sites.rows, notes)


async def pool_columns(
    sites: Sites, name: str, mask: str | Mask | None = None, threshold: float | None = None, hold: bool = True
) -> PooledColumns:
    """With `threshold`, only the columns whose pooled mean is above it."""
    released = await release_columns(sites, name, mask, hold)
    mean = released.mean
    squares = await sites.sum(column_squares, name, mean)
    varies = Moments(sites.rows, mean, np.empty((0, mean.size)), squares).varies
    wanted = np.ones_like(varies) if threshold is None else mean > threshold
    chosen = wanted & varies
    if not chosen.any():
        raise BadInput(f"{name}: none of the {released.unit} both varies and may be released; check the data and mask")
    sd = np.sqrt(squares[chosen] / (sites.rows - 1))
    await sites.each(column_scaling, name, chosen, mean[chosen], sd)
    # The empty space around a head is not worth a warning.
    constant = wanted & ~varies & (bool(released.layout.names) | (mean != 0))
    notes = released.notes | {"left out: the same for everyone": among(released.columns, constant)}
    background = np.nan_to_num(released.spread(mean))
    return PooledColumns(name, released.layout, among(released.columns, chosen), mean[chosen], notes, sd, background)
