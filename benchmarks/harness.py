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


class NotRun(Exception):
    """A peer or data set is not available here. The benchmark is listed as not run."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float | None = None
    output: str = ""

    def __str__(self):
        return f"{self.seconds:.3g} s" + (f", {self.megabytes:.0f} MB" if self.megabytes else "")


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
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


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


def compare(work, ours, peer, theirs, agreement=""):
    """Print one row: how many times faster Commissure was."""
    print(f"| {work} | {ours} | {peer} | {theirs} | {theirs.seconds / ours.seconds:.3g}× | {agreement} |", flush=True)


def note(work, finding):
    """Print a row that has no peer."""
    print(f"| {work} | {finding} | | | | |", flush=True)
