import csv
import json
import threading
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from computations.catalogue.preprocessing import derivatives, quality, template
from computations.catalogue.preprocessing.pipeline import Product
from computations.catalogue.preprocessing.vbm import Vbm
from computations.errors import BadInput
from computations.images import write_volume
from tests.examples import dti, fmri_preprocess, vbm
from tests.examples.heads import Head, sparse_study
from workers.simulator.simulation import Watcher, simulate


def read_tsv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def tiny_study(people=30, **policy):
    """Scans that are only files, for tests that replace the work itself."""

    def write(path, row):
        write_volume(path, np.arange(512.0).reshape(8, 8, 8) + row, np.eye(4))

    study = sparse_study({"computation": "vbm"}, write, people, people)
    study.policy |= policy
    return study


@pytest.fixture
def work(monkeypatch):
    """Puts a function of the scan in place of VBM's work, and lists the scans that it was called on."""
    calls = []

    def replace(function=lambda scan: None):
        def derive(self, scan, references, made):
            function(scan)
            calls.append(scan.path.name)
            made.measures["grey_volume"] = 600.0

        monkeypatch.setattr(Vbm, "derive", derive)
        monkeypatch.setattr(Vbm, "products", lambda self: {"grey_volume": Product.number("mL", "")})
        return calls

    return replace


def test_bad_scans_are_excluded_with_reasons_that_stay_at_the_site(tmp_path, read_rows):
    def write(path, row):
        head = Head(row, 8)
        write_volume(path, head.image("T1w") * (row != 1), head.affine)
        if row == 2:
            nib.save(nib.Nifti1Image(head.image("T1w"), None), path)

    file = sparse_study({"computation": "vbm"}, write, 3, 30).write(tmp_path, np.arange(30) // 10)
    simulate(file, tmp_path / "out")
    kept = tmp_path / "out/sites/A/prepare"
    rows = read_tsv(kept / "qc.tsv")
    assert [row["status"] for row in rows[1:]] == ["excluded"] * 9
    assert 1200 < float(rows[0]["intracranial_volume"]) < 1900
    for row, reason in zip(rows[1:], ["is blank", "left and right", "cannot be read"], strict=False):
        assert reason in row["notes"]
        assert reason in (kept / "qc.html").read_text()
    assert json.loads((kept / "dataset_description.json").read_text())["DatasetType"] == "derivative"
    sidecar = json.loads((kept / "sub-00000/anat/sub-00000_label-GM_probseg.json").read_text())
    assert (sidecar["Sources"], sidecar["Parameters"]["voxel_size"]) == (["sub-00000.nii.gz"], 12)
    counts = {row["outcome"]: row["people"] for row in read_rows(tmp_path / "out/prepare/quality.csv")}
    assert not any(outcome.startswith("excluded: ") for outcome in counts)
    assert counts["had a scan excluded"] == "all but fewer than 5"


def test_a_killed_or_repeated_run_redoes_only_what_is_unfinished_or_changed(tmp_path, work):
    def until_the_disk_is_full(scan):
        if len(calls) >= 12:
            raise OSError("No space left on device")

    study, calls = tiny_study(max_cpus=1), work(until_the_disk_is_full)
    file = study.write(tmp_path / "data")
    with pytest.raises(Exception, match=r"space|failed"):
        simulate(file, tmp_path / "out")
    work()
    simulate(file, tmp_path / "out")
    simulate(file, tmp_path / "out")
    assert len(calls) == len(set(calls)) == 30

    changed = next((tmp_path / "data/B").glob("*.nii.gz"))
    write_volume(changed, np.ones((9, 9, 9)), np.eye(4))
    simulate(file, tmp_path / "out")
    assert calls[30:] == [changed.name]
    file.write_text(file.read_text().replace("voxel_size = 12", "voxel_size = 11"))
    simulate(file, tmp_path / "out")
    assert len(calls) == 61


def test_a_crash_on_one_scan_excludes_only_it(tmp_path, work, read_rows):
    calls = work(lambda scan: np.linalg.inv(np.eye(2) * (scan.path.name != "sub-00004.nii.gz")))
    simulate(tiny_study().write(tmp_path), tmp_path / "out")
    assert len(calls) == 29
    assert {"outcome": "had a scan excluded", "people": "fewer than 5"} in read_rows(
        tmp_path / "out/prepare/quality.csv"
    )


@pytest.mark.parametrize(("policy", "most"), [({"max_cpus": 3}, 3), ({"max_cpus": 3, "max_memory_gb": 0.9}, 2)])
def test_scans_run_side_by_side_within_the_sites_limits(tmp_path, work, policy, most):
    running, seen, fractions = set(), [], set()
    together = threading.Barrier(most, timeout=60)

    def meet(scan):
        if scan.path.parent.name == "A":
            running.add(scan.path)
            together.wait()
            time.sleep(0.005)
            seen.append(len(running))
            running.remove(scan.path)

    class Listening(Watcher):
        def progress(self, step, steps, text, fraction):
            fractions.add(fraction)

    work(meet)
    simulate(tiny_study(36, **policy).write(tmp_path, np.arange(36) % 3), tmp_path / "out", Listening())
    assert max(seen) == most
    assert any(0 < fraction < 1 for fraction in fractions)


def test_sites_with_different_templates_stop_before_any_work(tmp_path, work, monkeypatch):
    calls, digests = work(), iter(["00" * 32, "00" * 32, "01" * 32])
    monkeypatch.setattr(template, "template_digest", lambda folder: next(digests))
    with pytest.raises(BadInput, match="different templates"):
        simulate(tiny_study().write(tmp_path), tmp_path / "out")
    assert not calls


def test_a_folder_of_templates_replaces_the_packaged_ones(commissure, tmp_path):
    packaged = template.load_template(None, 4)
    parts = {"label-GM_probseg": packaged.grey.data, "label-WM_probseg": packaged.white.data}
    for name, data in (parts | {"desc-brain_mask": packaged.cavity.data > 0.5}).items():
        write_volume(tmp_path / f"tpl-Own_{name}.nii.gz", data, packaged.grey.affine)
    vbm.write(tmp_path / "head.nii.gz", 0)
    words = ["preprocess", "vbm", tmp_path / "head.nii.gz", "--out", tmp_path / "out", "--set", "voxel_size=12"]
    assert commissure(*words, "--templates", tmp_path)[0] == 0
    sidecar = json.loads((tmp_path / "out/sub-head/anat/sub-head_desc-brain_mask.json").read_text())
    assert sidecar["TemplateDigest"] != template.template_digest(None)
    status, _, error = commissure(*words, "--templates", tmp_path / "out")
    assert (status, "must hold one file *label-GM" in error) == (2, True)


def test_functional_outputs_feed_later_steps(tmp_path):
    study = fmri_preprocess.example(heads=6, people=6)
    study.policy |= {"min_cohort": 2, "min_cell": 2, "min_update": 2, "people_per_term": 1}
    study.steps += [
        {"name": "ica", "computation": "group-ica", "images": "prepared.bold", "components": 2},
        {"name": "states", "computation": "dfnc", "timeseries": "prepared.timeseries", "states": 2, "window": 10},
    ]
    simulate(study.write(tmp_path), tmp_path / "out")
    assert nib.load(tmp_path / "out/ica/maps/components.nii.gz").shape == (16, 19, 16, 2)
    assert np.load(tmp_path / "out/states/states.npy").shape == (2, 160, 160)


def test_diffusion_outputs_feed_regression(tmp_path, read_rows):
    study = dti.example(heads=6, people=6, correct_motion=False)
    study.policy |= {"min_cohort": 2, "min_cell": 2}
    for name in ("regional_fa", "connectivity", "md"):
        study.steps.append(
            {"name": name, "computation": "regression", "outcomes": f"prepared.{name}", "formula": "age"}
        )
    simulate(study.write(tmp_path), tmp_path / "out")
    outcomes = {
        name: {row["outcome"] for row in read_rows(tmp_path / "out" / name / "estimates.csv")}
        for name in ("regional_fa", "connectivity")
    }
    assert (len(outcomes["regional_fa"]), len(outcomes["connectivity"])) == (12, 66)
    assert "left frontal" in outcomes["regional_fa"]
    assert (tmp_path / "out/md/maps/age_t.nii.gz").exists()


def test_only_a_far_value_among_enough_is_an_outlier():
    usual = [600.0, 640, 580, 700, 655, 610, 560]
    flags = quality.outliers({"many": [*usual, 200, np.nan], "few": [*usual[:3], 200], "flat": [1.0] * 9 + [0.999]})
    assert [np.flatnonzero(one).tolist() for one in flags.values()] == [[7], [], []]


def test_keys_become_distinct_bids_names_within_the_dataset():
    keys = ["sub-01_ses-2", "A_1", "a1", "../..", "7"]
    stems = [stem.as_posix() for stem in derivatives.stems(keys, [None] * 4 + [Path("x_run-2_bold.nii")], "func")]
    assert stems[0] == "sub-01/ses-2/func/sub-01_ses-2_task-unnamed"
    assert stems[3:] == ["sub-unnamed/func/sub-unnamed_task-unnamed", "sub-7/func/sub-7_task-unnamed_run-2"]
    assert len({stem.lower() for stem in stems}) == 5


def test_a_subjects_key_stays_text_on_the_page_and_in_the_table(tmp_path):
    outcome = quality.Outcome.of("=<b>x</b>", Path("sub-x"), BadInput("<i>bad</i>"))
    quality.write_summary(tmp_path, Vbm(images="t1"), [outcome], "A")
    assert "<b>" not in (tmp_path / "qc.html").read_text()
    assert not read_tsv(tmp_path / "qc.tsv")[0]["subject"].startswith("=")


def test_staff_leave_a_scan_out_and_nothing_else_is_redone(tmp_path, work):
    calls, file = work(), tiny_study(33).write(tmp_path, np.arange(33) % 3)
    simulate(file, tmp_path / "out")
    exclusion = 'excluded = [{ person = "sub-00003", columns = ["scans"], reason = "failed QC" }]'
    file.write_text(file.read_text().replace("[sites.A]", f"[sites.A]\n{exclusion}"))
    simulate(file, tmp_path / "out")
    listed = [row["subject"] for row in read_tsv(tmp_path / "out/sites/A/prepare/qc.tsv")]
    assert (len(calls), len(listed), "sub-00003" in listed) == (33, 10, False)


def test_a_scan_too_large_for_the_site_is_excluded_unread(tmp_path, work):
    calls, file = work(), tiny_study(max_memory_gb=0.45).write(tmp_path, np.arange(30) % 3)
    write_volume(tmp_path / "A/sub-00000.nii.gz", np.zeros((100, 100, 100), np.uint8), np.eye(4))
    simulate(file, tmp_path / "out")
    assert len(calls) == 29
    assert "max_memory_gb" in read_tsv(tmp_path / "out/sites/A/prepare/qc.tsv")[0]["notes"]
