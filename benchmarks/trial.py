"""What a case in benchmarks/cases gives: a study on fresh data, and the pooled tools that do the same work.

A case is a function `(folder, rng, large) -> Trial`, listed in its module's `CASES` under the computation's name, or
under "NAME: variant". It draws all of its data from `rng`, which is new in every run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import PEERS, Timing, peer_python

STACK = ("numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "nibabel", "nilearn")
"""The environment of a peer that needs nothing else."""


class Disagreement(Exception):
    """Commissure's result is not the peer's."""


@dataclass(frozen=True)
class Peer:
    name: str
    command: Callable[[], Sequence]
    """The whole process that is timed. It is built late, since that may install the peer or raise NotRun."""
    agreement: Callable[[Path, str], str]
    """Given Commissure's folder of results and what the peer printed, a few words made with `within` or `at_least`."""
    target: float = 2
    scaled: Callable[[Timing], Timing] | None = None
    """For a peer too slow to run whole: the time of all of the work, from that of the part that it did."""


@dataclass(frozen=True)
class Trial:
    size: str
    study: Path
    """A study file with the three sites A, B and C."""
    peers: Sequence[Peer]


def script(name, *arguments, requirements=STACK):
    """The command that runs benchmarks/peers/NAME.py in an environment of its own."""
    return lambda: [peer_python(*requirements), PEERS / f"{name}.py", *arguments]


def within(quantity, difference, tolerance):
    if not difference <= tolerance:
        raise Disagreement(f"{quantity} off by {difference:.2g}")
    return f"{quantity} within {difference:.1g}" if difference else f"{quantity} equal"


def at_least(quantity, ours, theirs, margin):
    """For a score where more is better, and the two methods are not expected to give the same numbers."""
    words = f"{quantity} {ours:.3f} against {theirs:.3f}"
    if not ours >= theirs - margin:
        raise Disagreement(words)
    return words
