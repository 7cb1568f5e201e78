"""Which columns of a wide variable the cell rule lets out, and their pooled means."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.outcome_cells import at_risk, cell_members, differing_by_cell, too_few_in_a_cell
from computations.catalogue.statistics.outcomes import Moments, among, read_moments, releasable
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput, Refusal
from computations.layout import Layout
from computations.opening import census
from computations.sites import Sites, Thresholds

HELD_VALUES = 2**27
"""A site that will need a variable in memory keeps up to this many values from its first pass, and so reads once."""


def held(cohort: Cohort) -> dict[str, Array]:
    """By variable, rows × candidates as they were read."""
    return cohort.cached("columns.held", dict)


def first_pass(cohort: Cohort, name: str) -> tuple[Moments, Integers]:
    candidates, into = cohort.recall(f"candidates.{name}"), held(cohort).get(name)
    with np.errstate(invalid="ignore"):
        return cohort.cached(f"moments.{name}", lambda: read_moments(cohort, name, candidates, into))


def read_columns(cohort: Cohort, name: str, columns: Mask) -> Array:
    """Rows × some of the candidates. The result may be the held array itself."""
    if (values := held(cohort).get(name)) is None:
        return cohort.matrix(name, columns)
    chosen = columns[cohort.recall(f"candidates.{name}")]
    return values if chosen.all() else values.compress(chosen, axis=1)


@site_step.count("For each column, how many people have a value other than 0, and other than 1")
def column_counts(cohort: Cohort, name: str, candidates: Mask, hold: bool) -> Integers:
    if cohort.recall(f"candidates.{name}") is not None:
        raise BadInput(f"the columns of {name} are chosen once", shareable=True)
    cohort.remember(f"candidates.{name}", candidates)
    cohort.remember("columns.counted", name)
    if hold and len(cohort) * candidates.sum() <= HELD_VALUES:
        held(cohort)[name] = np.empty((len(cohort), candidates.sum()))
    moments, differing = first_pass(cohort, name)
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
        allowed[_at_risk(counts, rows, people, thresholds)] = ~too_few_in_a_cell(*cells, thresholds)
    return allowed


@site_step.sum("The sum of each column")
def column_sums(cohort: Cohort) -> Array:
    name, cells = cohort.recall("columns.counted"), None
    if cohort.parameters.design_formula and _at_risk(*_judged_on(cohort)).any():
        if cohort.recall("columns.grouped") != name:
            raise Refusal("counts", "the people in each group of the model must be counted first")
        cells = cohort.pooled(column_cells)
    cohort.remember(f"allowed.{name}", allowed := _allowed(cells, *_judged_on(cohort)))
    return first_pass(cohort, name)[0].mean[allowed] * len(cohort)


def released_moments(cohort: Cohort, name: str) -> Moments:
    """This site's moments of the released columns, with the step's design if it has one."""
    return first_pass(cohort, name)[0].select(cohort.recall(f"allowed.{name}"))


RELEASE_STEPS = (column_counts, column_cells, column_sums)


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
