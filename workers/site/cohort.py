"""The cohort that a site step receives: `computations.cohort.Cohort` over a site's holdings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Genotypes, Rules, Series, Volume
from computations.contract import SiteStep
from computations.design import design_matrix
from computations.layout import Layout
from computations.opening import columns_of, levels_of
from computations.study import Step
from workers.site.holdings import Holdings
from workers.site.selection import select
from workers.site.store import Memory
from workers.site.subject_cache import SubjectCache
from workers.site.supplies import Categories, Supplied
from workers.site.workspace import SiteWorkspace

T = TypeVar("T")


class SiteCohort:
    """Until the sites have agreed on `layouts`, it has the site's own."""

    def __init__(
        self,
        *,
        site: str,
        roster: Sequence[str],
        step: Step,
        holdings: Holdings,
        supplies: Mapping[str, Supplied],
        layouts: Mapping[str, Layout],
        rules: Rules,
        workspace: SiteWorkspace,
        memory: Memory,
        split_key: bytes,
        unseal: Callable[[Any], Any],
    ) -> None:
        self.site, self.roster, self.rules, self.workspace = site, roster, rules, workspace
        self.parameters: Any = step.parameters
        self.variables = step.variables
        self.on_progress: Callable[[float], None] = lambda fraction: None
        self._holdings, self._supplies, self._layouts = holdings, supplies, layouts
        self._memory, self._split_key, self._unseal = memory, split_key, unseal
        self._cache: dict[str, Any] = {}
        selection = select(holdings, step, supplies, layouts, site)
        self._rows, self.excluded = selection.rows, selection.excluded
        for supplied in supplies.values():
            supplied.require(self._rows)

    def require_unchanged(self) -> None:
        self.workspace.require_unchanged(self._holdings)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def subjects(self) -> list[str]:
        return self._own(self._holdings.subjects)

    @cached_property
    def person_ids(self) -> list[str]:
        return self._own(self._holdings.persons)

    def _own(self, ids: list[str]) -> list[str]:
        return ids[:] if len(ids) == len(self) else list(map(ids.__getitem__, self._rows.tolist()))

    @cached_property
    def person(self) -> Integers:
        return (np.diff(self._holdings.person[self._rows], prepend=0) > 0).cumsum() - 1

    def people(self, members: Mask | None = None) -> Any:
        starts = np.flatnonzero(np.diff(self.person, prepend=-1))
        if members is None:
            return len(starts)
        return (members if len(starts) == len(self) else np.logical_or.reduceat(members, starts)).sum(axis=0)

    def layout(self, name: str) -> Layout:
        return self._layouts.get(name) or self.cached(
            f"cohort.layout.{name}", lambda: self._supplies[name].layout(self._rows)
        )

    def number(self, name: str) -> Array:
        return self.matrix(name)[:, 0]

    def category(self, name: str) -> Integers:
        if name == "site":
            return np.full(len(self), self.roster.index(self.site))
        return cast(Categories, self._supplies[name]).codes[self._rows]

    def values(self, name: str) -> NDArray[Any]:
        return self.category(name) if name == "site" or self.variables[name].levels else self.number(name)

    def design(self) -> Array:
        def build() -> Array:
            columns = columns_of(self.parameters, levels_of(self.variables, self.roster))
            matrix = design_matrix(columns, len(self), self.values)
            matrix.flags.writeable = False
            return matrix

        return self.cached("cohort.design", build)

    def blocks(self, name: str, columns: Mask | None = None) -> Iterator[tuple[slice, Array]]:
        for part, block in self._supplies[name].blocks(self._rows, self.layout(name), columns):
            yield part, block
            self.progress(part.stop / len(self))

    def matrix(self, name: str, columns: Mask | None = None) -> Array:
        layout = self.layout(name)
        matrix = np.empty((len(self), layout.size if columns is None else int(columns.sum())))
        for part, block in self._supplies[name].blocks(self._rows, layout, columns):
            if len(block) == len(self):
                return np.ascontiguousarray(block)
            matrix[part] = block
        return matrix

    def series(self, name: str, row: int, columns: Mask | None = None) -> Series:
        return self._supplies[name].series(self._rows[row], self.layout(name), columns)

    def volume(self, name: str, row: int) -> Volume:
        return self._supplies[name].volume(self._rows[row])

    def files(self, name: str, row: int) -> Mapping[str, Path]:
        return self._supplies[name].files(self._rows[row])

    def repetition_time(self, name: str, row: int) -> float | None:
        return self._supplies[name].repetition_time(self._rows[row])

    def cache_folder(self, name: str, row: int) -> Path:
        cache = SubjectCache(self.workspace.cache, self._holdings)
        return cache.folder(self.subjects[row], self.files(name, row).values())

    def genotypes(self, name: str) -> Genotypes:
        return self._supplies[name].genotypes(self._rows)

    def draw(self, seed: int = 0) -> Array:
        return self._holdings.draw(self._split_key, seed)[self._rows]

    def held_out(self, holdout: float | Mapping[str, str], seed: int = 0) -> Mask:
        if not isinstance(holdout, Mapping):
            return self.draw(seed) < holdout
        ((name, level),) = holdout.items()
        # A person with any held-out row is held out whole, or the model would be tested on whom it learnt.
        return np.isin(self.person, self.person[self.category(name) == self.variables[name].code(level)])

    def pooled(self, step: SiteStep[..., T]) -> T:
        return cast(T, self._memory.pooled(step.name))

    def cached(self, key: str, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])

    def remember(self, key: str, value: Any) -> None:
        self._memory.set(f"step.{key}", value)

    def recall(self, key: str, default: Any = None) -> Any:
        return self._memory.get(f"step.{key}", default)

    def unseal(self, parcel: Any) -> Any:
        return self._unseal(parcel)

    def progress(self, fraction: float) -> None:
        # Finer steps would give away the size of the cohort.
        self.on_progress(int(fraction * 10) / 10)
