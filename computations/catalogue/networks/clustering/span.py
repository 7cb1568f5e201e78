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

from computations.arrays import Array, Integers, Mask

OUTSIDE = -1
"""The label of a point that a run does not cluster."""
RUNGS = 25
"""Leverages are counted on a ladder, since a maximum cannot be summed. This many rungs lead up to 1 / `few`."""
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Span:
    """Points that are in the same clusters form an atom, and are held once."""

    atom: Integers
    """For each point."""
    members: Mask
    """Clusters × atoms."""
    whiten: Array
    """Axes × clusters: combinations that are orthonormal over all sites' points."""
    axes: Array
    """Axes × atoms: the same, at this site."""

    @classmethod
    def empty(cls, points: int) -> "Span":
        return cls(np.zeros(points, int), np.zeros((0, 1), bool), np.zeros((0, 0)), np.zeros((0, 1)))


def indicators(labels: Integers, sizes: Integers) -> Mask:
    """Clusters × points, from runs × points and each run's number of clusters."""
    return np.vstack(
        [run == np.arange(size, dtype=run.dtype)[:, None] for run, size in zip(labels, sizes, strict=True)]
    )


class Proposal:
    """New clusters beside the released ones. `labels` is runs × points, and `sizes` has each run's clusters."""

    def __init__(self, span: Span, labels: Integers, sizes: Integers) -> None:
        atom = span.atom
        for run, size in zip(labels, sizes, strict=True):
            atom = atom * (size + 1) + (run - OUTSIDE)
            atom = (np.cumsum(np.bincount(atom) > 0) - 1)[atom]
        example = np.empty(atom.max() + 1, int)
        example[atom] = np.arange(len(atom))
        self.span, self.atom, self.parent = span, atom, span.atom[example]
        self.members = indicators(labels[:, example], sizes)

    @cached_property
    def _all_members(self) -> Mask:
        return np.vstack([self.span.members.take(self.parent, axis=1), self.members])

    def overlaps(self) -> Integers:
        """The released and then the new clusters × the new ones: how many points both hold."""
        return np.asarray(self._all_members @ (self.members * np.bincount(self.atom).astype(float)).T, int)

    def beyond(self, overlaps: Integers) -> "Remainder":
        """`overlaps` is the total over all sites."""
        released = len(self.span.members)
        shared = self.span.whiten @ overlaps[:released]
        values = self.members - (shared.T @ self.span.axes).take(self.parent, axis=1)
        return Remainder(self, shared, overlaps[released:] - shared.T @ shared, values)


@dataclass(frozen=True)
class Remainder:
    """The new clusters' indicators, less their projections onto the released ones."""

    proposal: Proposal
    shared: Array
    gram: Array
    values: Array

    def _whiten(self, chosen: Mask) -> Array:
        squares, vectors = np.linalg.eigh(self.gram[np.ix_(chosen, chosen)])
        return np.asarray((vectors[:, squares > _ROUNDING] / np.sqrt(squares[squares > _ROUNDING])).T)

    @cached_property
    def _earlier(self) -> Array:
        axes = self.proposal.span.axes
        return np.asarray(np.einsum("ij,ij->j", axes, axes)[self.proposal.parent])

    def leverages(self, chosen: Mask, person: Integers, few: int) -> Array:
        """An upper bound for each person, if the `chosen` clusters were released too."""
        proposal, axes = self.proposal, self._whiten(chosen) @ self.values[chosen]
        bounds = np.bincount(person, (self._earlier + np.einsum("ij,ij->j", axes, axes))[proposal.atom])
        # The trace of a person's block is its eigenvalue if they have one point, and close enough if it is small.
        for one in np.flatnonzero((bounds * few > 0.5) & (np.bincount(person) > 1)):
            atoms, points = np.unique(proposal.atom[person == one], return_counts=True)
            own = np.vstack([proposal.span.axes[:, proposal.parent[atoms]], axes[:, atoms]]) * np.sqrt(points)
            bounds[one] = np.linalg.eigvalsh(own.T @ own)[-1]
        return np.asarray(bounds)

    def released(self) -> Span:
        """The span with all of the new clusters. Those that add nothing to it are not kept."""
        proposal, span, chosen = self.proposal, self.proposal.span, self.gram.diagonal() > _ROUNDING / 100
        whiten = self._whiten(chosen)
        return Span(
            proposal.atom,
            np.vstack([span.members.take(proposal.parent, axis=1), proposal.members[chosen]]),
            np.block(
                [
                    [span.whiten, np.zeros((len(span.whiten), chosen.sum()))],
                    [-whiten @ self.shared[:, chosen].T @ span.whiten, whiten],
                ]
            ),
            np.vstack([span.axes.take(proposal.parent, axis=1), whiten @ self.values[chosen]]),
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
