"""What the released totals of clusters give together: the sum for any combination of their indicators.

Let H project the points onto the span of those indicators, and call the largest eigenvalue of a person's block of H
their leverage. A combination that is zero outside some people is an eigenvector of their block with the eigenvalue 1,
so their leverages add up to at least 1. Where the highest `min_cell` − 1 leverages stay below that, no number of
totals can be combined into a sum over so few people. In a lone cluster of m people, each has the leverage 1 / m.

H follows from how many points each two clusters share over all sites, so each site can judge its own people.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask

OUTSIDE = -1
"""The label of a point that a run does not cluster."""
RUNGS = 25
"""Leverages are counted on a ladder, since a maximum cannot be summed. This many rungs lead up to 1 / `few`."""
_ROUNDING = 1e-6
Bits = NDArray[np.uint64]


@dataclass(frozen=True)
class Span:
    """Points that are in the same clusters form an atom, and are held once."""

    atom: Integers
    """For each point."""
    lengths: Array
    """For each atom, the diagonal of H."""
    members: Bits
    """Clusters × points."""
    whiten: Array
    """Axes × clusters: combinations that are orthonormal over all sites' points."""
    axes: tuple[tuple[Array, Integers], ...]
    """The same at this site, release by release: axes × its atoms, and each point's atom then."""

    @classmethod
    def empty(cls, points: int) -> "Span":
        return cls(np.zeros(points, int), np.zeros(1), _bits(np.zeros((0, points), bool)), np.zeros((0, 0)), ())


def _bits(members: Mask) -> Bits:
    return np.packbits(np.pad(members, ((0, 0), (0, -members.shape[1] % 64))), axis=1).view(np.uint64)


def indicators(labels: Integers, sizes: Integers) -> Mask:
    """Clusters × points, from runs × points and each run's number of clusters."""
    return np.vstack(
        [run == np.arange(size, dtype=run.dtype)[:, None] for run, size in zip(labels, sizes, strict=True)]
    )


class Proposal:
    """New clusters beside the released ones. `labels` is runs × points, and `sizes` has each run's clusters."""

    def __init__(self, span: Span, labels: Integers, sizes: Integers) -> None:
        self.span, self.labels, self.sizes = span, labels, sizes

    @cached_property
    def members(self) -> Bits:
        return _bits(indicators(self.labels, self.sizes))

    def overlaps(self) -> Integers:
        """The released and then the new clusters × the new ones: how many points both hold."""
        every = np.vstack([self.span.members, self.members])
        return np.column_stack([np.bitwise_count(every & new).sum(axis=1, dtype=np.int64) for new in self.members])


class Remainder:
    """The new clusters' indicators, less their projections onto the released ones. `overlaps` is over all sites."""

    def __init__(self, proposal: Proposal, overlaps: Integers) -> None:
        span, atom = proposal.span, proposal.span.atom
        for run, size in zip(proposal.labels, proposal.sizes, strict=True):
            atom = atom * (size + 1) + (run - OUTSIDE)
            atom = (np.cumsum(np.bincount(atom) > 0) - 1)[atom]
        example = np.empty(atom.max() + 1, int)
        example[atom] = np.arange(len(atom))
        self._proposal, self._atom, self._example = proposal, atom, example
        self._lengths = span.lengths[span.atom[example]]
        self._shared = span.whiten @ overlaps[: len(span.members)]
        self._gram = overlaps[len(span.members) :] - self._shared.T @ self._shared
        values, first = indicators(proposal.labels[:, example], proposal.sizes).astype(float), 0
        for axes, earlier in span.axes:
            values -= (self._shared[first : (first := first + len(axes))].T @ axes).take(earlier[example], axis=1)
        self._values = values
        self._blocks: dict[int, tuple[Integers, Array, Array]] = {}

    def _whiten(self, chosen: Mask) -> Array:
        """Further axes × all new clusters, of which only the `chosen` count."""
        squares, vectors = np.linalg.eigh(self._gram[np.ix_(chosen, chosen)])
        whiten = np.zeros((np.count_nonzero(squares > _ROUNDING), len(chosen)))
        whiten[:, chosen] = (vectors[:, squares > _ROUNDING] / np.sqrt(squares[squares > _ROUNDING])).T
        return whiten

    def _block(self, points: Mask) -> tuple[Integers, Array, Array]:
        """A person's atoms, the root of their number of points in each, and their block of H so far."""
        atoms, counts = np.unique(self._atom[points], return_counts=True)
        parts = [axes[:, earlier[self._example[atoms]]] for axes, earlier in self._proposal.span.axes]
        own = np.vstack([np.empty((0, len(atoms))), *parts]) * np.sqrt(counts)
        return atoms, np.sqrt(counts), own.T @ own

    def leverages(self, chosen: Mask, person: Integers, few: int) -> Array:
        """An upper bound for each person, if the `chosen` clusters were released too."""
        axes = self._whiten(chosen) @ self._values
        bounds = np.bincount(person, (self._lengths + np.einsum("ij,ij->j", axes, axes))[self._atom])
        # The trace of a person's block is its eigenvalue if they have one point, and close enough if it is small.
        for one in np.flatnonzero((bounds * few > 0.5) & (np.bincount(person) > 1)).tolist():
            if one not in self._blocks:
                self._blocks[one] = self._block(person == one)
            atoms, roots, block = self._blocks[one]
            own = axes[:, atoms] * roots
            bounds[one] = np.linalg.eigvalsh(block + own.T @ own)[-1]
        return np.asarray(bounds)

    def released(self, chosen: Mask) -> Span:
        """The span with the `chosen` clusters. Those that add nothing to it are not kept."""
        span, kept = self._proposal.span, chosen & (self._gram.diagonal() > _ROUNDING / 100)
        whiten = self._whiten(kept)
        axes, above = whiten @ self._values, np.zeros((len(span.whiten), kept.sum()))
        return Span(
            self._atom,
            self._lengths + np.einsum("ij,ij->j", axes, axes),
            np.vstack([span.members, self._proposal.members[kept]]),
            np.block([[span.whiten, above], [-whiten @ self._shared.T @ span.whiten, whiten[:, kept]]]),
            (*span.axes, (axes, self._atom.astype(np.int32))),
        )


def on_ladder(leverages: Array, few: int) -> Integers:
    """How many of the `few` highest leverages stand on each rung."""
    top = RUNGS * few
    rungs = np.floor(np.sort(leverages)[::-1][:few] * top + 100 * _ROUNDING).astype(int)
    return np.bincount(rungs.clip(max=top), minlength=top + 1)


def exposure(ladder: Integers, few: int) -> float:
    """Above 1 if `few` people could be singled out, or one could supply more than half of a combination."""
    rungs = np.repeat(np.arange(len(ladder)), ladder)[::-1][:few]
    return float(max((rungs + 1).sum(), 2 * rungs[0]) / (RUNGS * few)) if few else 0
