"""The coordinator's view of a run.

A coordinator is a coroutine that yields one `Call` a round to whoever drives it. It must be
deterministic, because after a restart it is driven again through the stored totals.
"""

import hashlib
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from computations.arrays import Integers, Mask
from computations.contract import SiteStep
from computations.design import PooledDesign
from computations.layout import Layout
from computations.model import Model
from computations.variables import Variable

P = ParamSpec("P")
T = TypeVar("T")
State = dict[str, Any]


class Thresholds(Model):
    """The limits on which all sites must decide alike. A run takes the strictest of each."""

    min_cell: int = 5
    min_update: int = 32
    colluders: int = 1

    @classmethod
    def strictest(cls, offered: Sequence["Thresholds"]) -> "Thresholds":
        return cls(**{name: max(getattr(one, name) for one in offered) for name in cls.model_fields})

    def too_few(self, counts: Integers | int) -> Mask:
        return (np.asarray(counts) > 0) & (np.asarray(counts) < self.min_cell)

    def shown(self, count: int) -> int | str:
        """A count as analysts may see it."""
        return f"fewer than {self.min_cell}" if self.too_few(count) else int(count)


class _Yield:
    def __await__(self) -> Generator[Any, Any, Any]:
        return (yield self)


@dataclass
class Call(_Yield):
    """Asks for one round. The driver sends back its total."""

    step: SiteStep[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class LoopStart(_Yield):
    """The driver sends back the state of this loop's checkpoint, or None."""


@dataclass
class LoopState(_Yield):
    """Offers the driver a checkpoint."""

    state: State
    finished: bool


@dataclass
class Sites:
    names: Sequence[str]
    variables: Mapping[str, Variable]
    thresholds: Thresholds
    seed: int
    attachment: Callable[[str], Path]

    # The opening rounds fill these in. A private step learns only the layouts.
    layouts: dict[str, Layout] = field(default_factory=dict)
    rows: int = 0
    people: int = 0
    excluded: dict[str, int] = field(default_factory=dict)
    pooled_design: PooledDesign | None = None

    warnings: list[str] = field(default_factory=list)
    status: str = ""
    """A few words for those who watch the run."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Series such as a training loss, drawn live."""

    @property
    def design(self) -> PooledDesign:
        if self.pooled_design is None:
            raise TypeError("only an exact step with a formula has a pooled design")
        return self.pooled_design

    def rng(self, *labels: object) -> np.random.Generator:
        """Public randomness from the run's seed. The same labels give the same stream."""
        return np.random.default_rng([self.seed, int.from_bytes(hashlib.sha256(repr(labels).encode()).digest())])

    async def sum(self, step: SiteStep[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """The total over all sites of a `sum` or `count` step."""
        return cast(T, await _call(step, ("sum", "count"), args, kwargs))

    async def each(self, step: SiteStep[P, None], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Have every site do work that stays with it."""
        await _call(step, ("each",), args, kwargs)

    async def collect(self, step: SiteStep[P, T], /, *args: P.args, **kwargs: P.kwargs) -> dict[str, T]:
        """Each site's own reply. One addressed to a site arrives as a parcel for `cohort.unseal`."""
        return cast(dict[str, T], await _call(step, ("collect",), args, kwargs))

    async def loop(self, advance: Callable[[State], Awaitable[bool]], state: State) -> State:
        """Await `advance(state)` until it returns True, and return the final state.

        A replay jumps to the loop's last checkpoint, so all that changes from one pass to the next
        must be in `state`, as arrays and plain values. A loop inside another is not checkpointed.
        """
        resumed: LoopState = await LoopStart() or LoopState(state, False)
        state, finished = resumed.state, resumed.finished
        while not finished:
            finished = bool(await advance(state))
            await LoopState(state, finished)
        return state


def _call(step: SiteStep[..., Any], verbs: Sequence[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    if step.verb not in verbs:
        raise TypeError(f"{step.name} is declared as {step.verb}, not {verbs[0]}")
    return Call(step, args, kwargs)
