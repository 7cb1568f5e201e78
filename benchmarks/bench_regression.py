"""Regression beside the floor that reading sets, on ten times the maps, and on real tables."""

import sys

import numpy as np
import pandas as pd

from benchmarks.harness import PEERS, SHARED, NotRun, Timing, compare, median, note, steadily, time_process
from benchmarks.interfaces import consortium, simulated
from benchmarks.trial import script, within
from benchmarks.voxel_study import write_voxel_study


def main(folder):
    voxels(folder)
    table(folder / "table")


def voxels(folder):
    rng = np.random.default_rng()
    study = write_voxel_study(folder / "300", 300, rng)
    floor = steadily(
        lambda: Timing(float(time_process([sys.executable, PEERS / "voxels_floor.py", study.parent]).output))
    )
    with consortium(folder / "centre", [study]) as running:
        number = running.prepare(study)
        _, *timings = [running.live(number, folder / f"live-{run}")[0] for run in range(4)]
    compare("300 maps, live, to stored maps", median(timings), "only decompressing into sums", floor, target=0.333)

    few, _ = simulated(study, folder / "few")
    many, _ = simulated(write_voxel_study(folder / "3000", 3000, rng), folder / "many")
    time, memory = many.seconds / few.seconds, many.megabytes / few.megabytes
    note(
        "3,000 maps, `simulate`", f"{many}: {time:.1f}× the time of 300 (11× allowed), {memory:.2f}× the memory (1.2×)"
    )


def table(folder):
    if not (data := SHARED / "abide-volumes").exists():
        raise NotRun("the public test data is absent")
    ours, out = simulated(data / "study.toml", folder)
    theirs = steadily(lambda: time_process(script("volumes_statsmodels", data, folder / "pooled.csv")()))
    found = pd.read_csv(out / "volumes/estimates.csv").query("term == 'age'").set_index("outcome").p
    pooled = pd.read_csv(folder / "pooled.csv", index_col=0).loc["AGE_AT_SCAN"].set_index("outcome").p
    agreement = within("p", (found - pooled).abs().max(), 1e-8)
    compare("20 ABIDE volumes of 536 people at six sites, `simulate`", ours, "statsmodels", theirs, agreement, 1)
