"""`commissure predict` on one CT scan of 300 slices, beside the published recipe in eager Transformers."""

import csv
from dataclasses import replace

import numpy as np

from benchmarks.cases.learning import TORCH
from benchmarks.harness import COMMISSURE, compare, time_process
from benchmarks.trial import script
from tests.examples.ct_classifier import LEVELS, as_pictures, phantom, study_of, write_pictures

SLICES, PEOPLE, PART = 300, 36, 10


def main(folder):
    rng, covid = np.random.default_rng(), np.arange(PEOPLE) % 2
    scans = [as_pictures(phantom(rng, one, slices=1, side=128)[0]) for one in covid]
    study = study_of(scans, np.array(LEVELS)[covid], epochs=2, overlays="none").write(folder)
    time_process([*COMMISSURE, "simulate", study, "--out", folder / "out"])
    chest = as_pictures(phantom(rng, True, slices=SLICES // 10, side=256)[0])
    write_pictures(folder / "scan", chest.repeat(10, 0).repeat(2, 1).repeat(2, 2), "jpg")

    ours = time_process([*COMMISSURE, "predict", folder / "out" / "detect", folder / "scan"], repeats=3)
    (row,) = csv.DictReader(ours.output.splitlines())
    part = time_process(script("learning_ct_predict", folder / "scan", PART, requirements=TORCH)())
    theirs = replace(part, seconds=part.seconds + (PART - 1) * float(part.output))
    work = f"`commissure predict`, a scan of {SLICES} JPEGs of 512², fast recipe"
    peer = f"Transformers, eager, padded to 700 (from a {PART}th of the slices)"
    compare(work, ours, peer, theirs, f"another recipe; key slices {row['key_slices']}", target=10)
