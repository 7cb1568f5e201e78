"""Every computation at a small and a large size, through each interface, beside its peers.

`python -m benchmarks.bench_computations NAME ... [--small | --large] [--keep DIR]` times only `simulate`.
"""

import argparse
import importlib
import pkgutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import cases
from benchmarks.harness import COMMISSURE, NotRun, time_process
from benchmarks.trial import Disagreement


def all_cases():
    found = {}
    for module in pkgutil.iter_modules(cases.__path__):
        try:
            found |= importlib.import_module(f"{cases.__name__}.{module.name}").CASES
        except Exception as error:
            print("cannot load", module.name, repr(error))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="+")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    known = all_cases()
    for name in options.names:
        for large in [False] * (not options.large) + [True] * (not options.small):
            with tempfile.TemporaryDirectory() as temporary:
                folder = (options.keep or Path(temporary)) / f"{name.replace(': ', '-').replace(' ', '-')}-{int(large)}"
                folder.mkdir(parents=True)
                trial = known[name](folder, np.random.default_rng(), large)
                ours = time_process([*COMMISSURE, "simulate", trial.study, "--out", folder / "out"])
                print(name, trial.size, ours, trial.study, flush=True)
                for peer in trial.peers:
                    try:
                        theirs = time_process(peer.command(), cwd=folder)
                        agreement = peer.agreement(folder / "out", theirs.output)
                    except (NotRun, Disagreement) as reason:
                        print("  ", peer.name, repr(reason))
                        continue
                    theirs = peer.scaled(theirs) if peer.scaled else theirs
                    print("  ", peer.name, theirs, f"{theirs.seconds / ours.seconds:.2f}x", agreement, flush=True)
