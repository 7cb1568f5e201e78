"""Every computation at a small and a large size, through each interface, beside its peers."""

import importlib
import pkgutil
import shutil
import traceback
from functools import cache

import numpy as np

from benchmarks import cases
from benchmarks.harness import QUICK_SECONDS, NotRun, ratio, row, steadily, time_process
from benchmarks.interfaces import consortium, simulated
from benchmarks.trial import Disagreement
from computations.catalogue import computation_names

COLUMNS = ("Computation", "Size", "`simulate`", "Live", "REST client", "Peer", "Peer's time", "Ratio", "Agreement")


@cache
def all_cases():
    modules = [importlib.import_module(f"{cases.__name__}.{one.name}") for one in pkgutil.iter_modules(cases.__path__)]
    return {name: case for module in modules for name, case in getattr(module, "CASES", {}).items()}


def computations():
    return sorted({name.partition(":")[0] for name in all_cases()})


def time_ours(folder, trials):
    """For each trial, the timing and the results of each interface."""
    runs = {place: [simulated(trial.study, place)] for place, trial in trials.items()}
    with consortium(folder / "centre", [trial.study for trial in trials.values()]) as running:
        for number, (place, trial) in enumerate(trials.items()):
            study = running.prepare(trial.study)
            # Workers load a method on its first use. In a long run that hardly shows.
            if number == 0 and runs[place][0][0].seconds < QUICK_SECONDS:
                running.live(study, place / "warm-up")
            runs[place] += [running.live(study, place / "live"), running.through_client(study, place / "client")]
    return runs


def beside(peer, work, place, runs):
    """The peer's cells of a row. The results of every interface must agree with its own."""
    try:
        command = peer.command()
    except NotRun as reason:
        return peer.name, f"not run: {reason}", "", ""
    theirs = steadily(lambda: time_process(command, cwd=place))
    agreement, *_ = [peer.agreement(out, theirs.output) for _, out in runs]
    theirs = peer.scaled(theirs) if peer.scaled else theirs
    return peer.name, theirs, ratio(work, runs[0][0], peer.name, theirs, peer.target), agreement


def measure(name, folder):
    trials = {}
    for large in (False, True):
        (place := folder / ("large" if large else "small")).mkdir(parents=True)
        trials[place] = all_cases()[name](place, np.random.default_rng(), large)
    for place, runs in time_ours(folder, trials).items():
        trial = trials[place]
        ours = [name, trial.size, *(timing for timing, _ in runs)]
        for peer in trial.peers:
            row(*ours, *beside(peer, f"{name}, {trial.size}", place, runs))
            ours = [""] * len(ours)


def main(folder, only=()):
    if untimed := set(computation_names()) - set(computations()):
        row(", ".join(sorted(untimed)), "no case")
    failed = []
    for name in all_cases():
        if only and name.partition(":")[0] not in only:
            continue
        try:
            measure(name, folder / "case")
        except NotRun as reason:
            row(name, f"not run: {reason}")
        except Exception as error:
            row(name, "the results disagree" if isinstance(error, Disagreement) else "failed", error)
            traceback.print_exc()
            failed.append(name)
        shutil.rmtree(folder / "case")
    if failed:
        raise RuntimeError(f"these did not end as they should: {', '.join(failed)}")
