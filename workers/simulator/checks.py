"""The common checks, which every computation must pass on an example of its own.

Each takes an `Example` and an empty folder, and raises AssertionError. The last step of the example
is the one under test; earlier ones may prepare its input.
"""

import csv
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from computations.errors import Refusal
from computations.result_files import read_summary
from computations.study import Step
from workers.protocol.conductor import Checkpoint, Conductor, Session
from workers.protocol.messages import Frame, Reply, Request
from workers.protocol.packing import leaves, pack, unpack
from workers.simulator.generated import Example
from workers.simulator.simulation import Simulation, simulate
from workers.simulator.study_file import read_study_file
from workers.site.node import Node

REPLAYS = 12


def result_ignores_the_split(example: Example, folder: Path, tolerance: float = 1e-6) -> None:
    """A method that uses site membership or noise declares it, and needs a pooled reference instead."""
    files = [example.write(folder / name, example.split(w, seed)) for seed, (name, w) in enumerate(_SPLITS.items())]
    steps = read_study_file(files[0]).study.steps
    if any(step.computation.depends_on_sites(step.parameters) for step in steps):
        return
    for file in files:
        simulate(file, file.parent / "out")
    first, second = (file.parent / "out" / steps[-1].name for file in files)
    _assert_same(first, second, tolerance)


_SPLITS = {"three": [1, 1, 1], "four": [5, 2, 3, 2]}


class _Restarting(Simulation):
    """Rebuilds the coordinator from what an aggregator would have stored, and restarts a site."""

    def conduct(self, session: Session, step: Step, first_round: int) -> Conductor:
        totals: dict[int, tuple[str, bytes]] = {}
        checkpoints: dict[int, Checkpoint] = {}
        conductor, evidence = Conductor(session, step, first_round, checkpoint_every=3), list[bytes]()
        while conductor.result is None:
            request = conductor.request(evidence)
            replies = self.exchange(dict.fromkeys(self.nodes, request))
            evidence = [reply.encode() for reply in replies] if conductor.call.step.verb == "count" else []
            totals[conductor.round] = conductor.call.step.name, pack(conductor.total(replies, request.digest))
            conductor.feed(unpack(totals[conductor.round][1]))
            checkpoints |= conductor.new_checkpoints
            # Every round of a short step, and ever sparser ones of a long step.
            if len(totals) <= REPLAYS or math.isqrt(len(totals)) ** 2 == len(totals) or conductor.result:
                name = list(self.nodes)[len(totals) % len(self.nodes)]
                self.nodes[name].store.close()
                self.nodes[name] = Node(self.nodes[name].home, durable=False)
                conductor = Conductor(session, step, first_round, dict(checkpoints), checkpoint_every=3)
                while conductor.round in totals:
                    conductor.expect(totals[conductor.round][0])
                    conductor.feed(unpack(totals[conductor.round][1]))
        return conductor


def result_survives_replay(example: Example, folder: Path) -> None:
    file = example.write(folder / "data")
    steps = read_study_file(file).study.steps
    simulate(file, folder / "replayed", kind=_Restarting)
    if not any(step.parameters.is_private for step in steps):
        simulate(file, folder / "plain")
        _assert_same(folder / "plain" / steps[-1].name, folder / "replayed" / steps[-1].name, 1e-9)


class _Repeating(Simulation):
    def deliver(self, site: str, frame: Frame) -> Frame | None:
        first, again = super().deliver(site, frame), super().deliver(site, frame)
        assert (first and first.encode()) == (again and again.encode()), f"{site} answered a repeat differently"
        return again


def repeated_messages_change_nothing(example: Example, folder: Path) -> None:
    simulate(example.write(folder / "data"), folder / "out", kind=_Repeating)


def small_cohort_is_refused(example: Example, folder: Path) -> None:
    person = np.unique(np.arange(example.rows) if example.person is None else example.person, return_inverse=True)[1]
    policy = {name: value for name, value in example.policy.items() if name != "min_cohort"}
    file = replace(example, policy=policy).write(folder / "data", np.where(person < 3, 0, 1 + person % 2))
    try:
        simulate(file, folder / "out")
    except Refusal as refusal:
        assert refusal.code == "min_cohort", f"refused under {refusal.code}, not for the size of the cohort"
    else:
        raise AssertionError("a site with three people took part")


def nothing_is_shaped_like_a_subject(example: Example, folder: Path) -> None:
    """Sites of unequal size send replies of equal shape, and no total or clear reply names anybody."""

    class Watching(Simulation):
        def exchange(self, frames: Mapping[str, Frame]) -> list[Frame]:
            replies = super().exchange(frames)
            request = next(iter(frames.values())).message
            for frame in replies:
                assert b"sub-0" not in frame.header, "a message names a subject"
            if isinstance(request, Request) and request.site_step != "opening.layouts":
                sizes = [len(frame.payload) for frame in replies if isinstance(frame.message, Reply)]
                # Sealed replies may differ by the digits of their plain numbers.
                assert max(sizes) - min(sizes) <= 64, f"the size of {request.site_step} depends on the site's people"
            for frame in frames.values() if isinstance(request, Request) else ():
                assert not any("sub-0" in x for x in leaves(unpack(frame.payload)) if isinstance(x, str))
            return replies

    file = example.write(folder / "data", example.split([3, 5, 8]))
    simulate(file, folder / "out", kind=Watching)
    for path in (folder / "out").rglob("*"):
        if path.suffix in (".csv", ".json", ".html") and path.relative_to(folder / "out").parts[0] not in (
            "sites",
            ".cache",
        ):
            assert b"sub-0" not in path.read_bytes(), f"{path.name} names a subject"


CHECKS: list[Callable[[Example, Path], None]] = [
    result_ignores_the_split,
    result_survives_replay,
    repeated_messages_change_nothing,
    small_cohort_is_refused,
    nothing_is_shaped_like_a_subject,
]


def _assert_same(first: Path, second: Path, tolerance: float) -> None:
    one, other = dict(_contents(first)), dict(_contents(second))
    assert one.keys() == other.keys()
    assert one, "the step has no tables, maps, arrays or metrics to compare"
    for name, values in one.items():
        if values.dtype.kind in "fiub":
            values = values.astype(float)
            slack = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            np.testing.assert_allclose(other[name], values, rtol=tolerance, atol=slack + 1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(other[name], values, err_msg=name)


def _contents(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    from computations.images import read_volume

    summary = read_summary(folder)
    yield from ((name, np.array([value], float)) for name, value in summary["metrics"].items())
    yield from ((name, np.load(folder / name)) for name in summary["files"] if name.endswith(".npy"))
    yield from ((name, read_volume(folder / name, name).data) for name in summary["maps"] if name.endswith(".nii.gz"))
    for table in summary["tables"]:
        with (folder / table["file"]).open(newline="", encoding="utf-8") as file:
            yield from ((f"{table['file']}: {c[0]}", _typed(c[1:])) for c in zip(*csv.reader(file), strict=True))


def _typed(cells: Any) -> np.ndarray:
    try:
        return np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        return np.array(cells)
