"""Regression through `simulate` and live, beside pooled scripts."""

import sys

import nibabel as nib
import numpy as np

from benchmarks.harness import COMMISSURE, PEERS, SHARED, NotRun, Timing, compare, note, time_call, time_process
from benchmarks.voxel_study import write_voxel_study
from tests.deployment import deployment


def main(folder):
    voxels(folder)
    table(folder)


def simulated(study, folder, repeats):
    timings = [time_process([*COMMISSURE, "simulate", study, "--out", folder / str(i)]) for i in range(repeats)]
    return sorted(timings, key=lambda timing: timing.seconds)[repeats // 2]


def voxels(folder):
    data, work = folder / "300", "Voxel regression, 300 maps, whole `simulate` process"
    study = write_voxel_study(data, 300)
    ours = simulated(study, folder / "out", repeats=3)
    t = nib.load(folder / "out/0/voxels/maps/age_t.nii.gz").get_fdata()
    for peer, name, repeats in (("numpy", "pooled nibabel and numpy script", 3), ("nilearn", "pooled nilearn", 1)):
        theirs = time_process([sys.executable, PEERS / f"voxels_{peer}.py", data], repeats)
        difference = np.abs(nib.load(data / f"{peer}_age_t.nii.gz").get_fdata() - t).max()
        compare(work, ours, name, theirs, f"t within {difference:.1g}")

    floor = min(float(time_process([sys.executable, PEERS / "voxels_floor.py", data]).output) for _ in range(3))
    with deployment(folder / "live", study) as running:
        running.finish(running.start())
        live, _ = time_call(lambda: running.finish(running.start()), repeats=3)
    compare("The same live, warm workers, from start to stored maps", live, "streaming floor", Timing(floor))

    large = simulated(write_voxel_study(folder / "3000", 3000), folder / "large", repeats=1)
    ratios = f"{large.seconds / ours.seconds:.1f}× the time and {large.megabytes / ours.megabytes:.2f}× the memory"
    note("Voxel regression, 3,000 maps", f"{large}: {ratios} of 300")


def table(folder):
    if not (data := SHARED / "abide-volumes").exists():
        raise NotRun("the public test data is absent")
    ours = simulated(data / "study.toml", folder / "table", repeats=5)
    theirs = time_process([sys.executable, PEERS / "volumes_statsmodels.py", data, folder / "pooled.csv"], repeats=5)
    compare("Table regression, abide-volumes, whole `simulate` process", ours, "pooled statsmodels script", theirs)
