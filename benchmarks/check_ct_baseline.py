"""The baseline recipe on the public CT slices, for the few epochs that a CPU allows, and real DICOM through predict."""

import csv
import os
import tomllib

import tomli_w

from benchmarks.harness import COMMISSURE, SHARED, NotRun, note, time_process
from computations.result_files import read_summary

EPOCHS = int(os.environ.get("COMMISSURE_BENCH_EPOCHS", 1))


def main(folder):
    if not (data := SHARED / "chest-ct").is_dir():
        raise NotRun("the public data is absent")
    study = tomllib.loads((data / "study.toml").read_text("utf-8"))
    for site in study["sites"].values():
        site["folder"] = str(data / site["folder"])
    study["steps"][0] |= {"recipe": "baseline", "epochs": EPOCHS, "patience": 0, "overlays": "none"}
    (folder / "study.toml").write_text(tomli_w.dumps(study), "utf-8")
    timing = time_process([*COMMISSURE, "simulate", folder / "study.toml", "--out", folder / "out"])
    metrics = read_summary(folder / "out" / "detect")["metrics"]
    note(
        f"Public CT, baseline, {EPOCHS} epochs",
        f"macro F1 {metrics['macro_f1']:.3f}, AUC {metrics['auc']:.3f}; {timing}",
    )
    timing = time_process([*COMMISSURE, "predict", folder / "out" / "detect", SHARED / "formats" / "dicom"])
    scored = [row for row in csv.DictReader(timing.output.splitlines()) if row["predicted"]]
    note("That model on real DICOM series", f"{len(scored)} scored; {timing}")
