"""Group ICA's memory as runs are added, and its maps beside CanICA's when the data is very noisy."""

import numpy as np

from benchmarks.cases.independent_components import fmri_study, recovery
from benchmarks.harness import COMMISSURE, note, time_process
from benchmarks.trial import script
from workers.simulator.generated_fmri import Head


def simulate(study):
    return time_process([*COMMISSURE, "simulate", study, "--out", study.parent / "out"])


def main(folder):
    rng, head = np.random.default_rng(0), Head((30, 36, 30), networks=10)
    few, many = (simulate(fmri_study(folder / str(runs), rng, head, runs, 60, 10, 1)).megabytes for runs in (30, 240))
    note("Group ICA, peak memory of three sites and the centre", f"{few:.0f} MB for 30 runs, {many:.0f} MB for 240")

    head, noisy = Head((40, 48, 40), networks=8), folder / "noisy"
    simulate(fmri_study(noisy, np.random.default_rng(0), head, 20, 60, 12, noise=4))
    time_process(script("group_ica_canica", 12)(), cwd=noisy)
    ours, theirs = (recovery(place / "components.nii.gz", head) for place in (noisy / "out/step/maps", noisy))
    note("Noisy group ICA, median r with the planted maps", f"{ours:.3f}, against {theirs:.3f} for CanICA")
