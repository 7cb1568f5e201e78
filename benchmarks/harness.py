"""What every benchmark uses: timing whole processes, environments for peers, and the printed table."""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
KEPT = ROOT / ".bench"
"""Peers' environments and plots. Git ignores it."""
SHARED = Path(os.environ.get("COMMISSURE_TEST_DATA", ROOT.parent / "shared" / "data"))
PEERS = ROOT / "benchmarks" / "peers"
"""Scripts that do the same work with other tools."""
COMMISSURE = [sys.executable, "-m", "portal"]
COLUMNS = ("Work", "Commissure", "Peer", "Peer's time", "Ratio", "Agreement")
QUICK_SECONDS = 3
misses = []
"""Each (share of its target that a ratio reached, words for it)."""


class NotRun(Exception):
    """A peer or data set is not available here. The benchmark is listed as not run."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float | None = None
    output: str = ""

    def __str__(self):
        time = f"{rounded(1000 * self.seconds)} ms" if self.seconds < 0.1 else f"{rounded(self.seconds)} s"
        return time + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def rounded(number):
    """Two digits, which is all that a busy machine gives."""
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def median(timings):
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


def steadily(measure):
    """The median of three calls of `measure`, or the first alone if it was slow."""
    first = measure()
    return first if first.seconds > QUICK_SECONDS else median([first, measure(), measure()])


def time_process(command, repeats=1, **options):
    """The median wall time of a whole process, with its peak memory and its output."""
    timings = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as memory:
            # A child of this process would start out with this process's peak, so a small launcher stands between.
            launcher = [sys.executable, "-S", str(Path(__file__).with_name("measured.py")), memory.name]
            done = subprocess.run([*launcher, *map(str, command)], capture_output=True, text=True, **options)
            if done.returncode:
                raise RuntimeError(f"{command} failed: {done.stderr[-2000:]}")
            timings.append(Timing(*map(float, memory.read().split()), done.stdout))
    return median(timings)


def time_call(function, repeats=1):
    """The median time of a call in this process, and what it last returned."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = function()
        seconds.append(time.perf_counter() - start)
    return Timing(sorted(seconds)[len(seconds) // 2]), value


def peer_python(*requirements):
    """The Python of an environment that holds a peer, installed on first use."""
    folder = KEPT / "peers" / hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True, clear=True)
        done = subprocess.run([python, "-m", "pip", "install", "-q", *requirements], capture_output=True, text=True)
        if done.returncode:
            raise NotRun(f"{' '.join(requirements)} does not install: {done.stderr[-300:]}")
        (folder / "ready").touch()
    return python


def row(*cells):
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def ratio(work, ours, peer, theirs, target):
    """How many times faster Commissure was, with the target where that is missed or is not 2."""
    times = theirs.seconds / ours.seconds
    if target is None:
        return f"{rounded(times)}×"
    if times >= target:
        return f"{rounded(times)}×" + (f" of {target:,.4g}×" if target != 2 else "")
    misses.append((times / target, f"{work}: {times:.3g}× {peer}, for a target of {target:.3g}×"))
    return f"**{times:.3g}× of {target:.3g}×**"


def compare(work, ours, peer, theirs, agreement="", target=None):
    row(work, ours, peer, theirs, ratio(work, ours, peer, theirs, target), agreement)


def note(work, finding):
    """Print a row that has no peer."""
    row(work, finding, "", "", "", "")
