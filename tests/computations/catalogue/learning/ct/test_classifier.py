import csv
import io
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from sklearn.metrics import f1_score

from computations.catalogue.learning.ct.adaptation import evenly, within_cell_rule
from computations.catalogue.learning.ct.pretrained import MODELS
from computations.errors import BadInput
from computations.result_files import read_summary
from computations.saved_model import read_model
from tests.centre import Centre, refused
from tests.examples.ct_classifier import (
    LEVELS,
    TINY,
    example,
    study_of,
    use_tiny_backbone,
    write_backbone,
    write_pictures,
)
from workers.simulator.simulation import simulate

pytest.importorskip("torch")
BRISK = {
    "backbone": TINY,
    "epochs": 10,
    "learning_rate": 0.01,
    "weight_decay": 0.01,
    "anchors": 0,
    "samples": 5,
    "overlays": "none",
}


def hazy_scans(people, shifted=()):
    """Covid is brighter, which even a tiny random backbone can see. So is everyone at a shifted site."""
    use_tiny_backbone()
    rng, covid = np.random.default_rng(0), np.arange(people) % 2
    level = 170 + 20 * covid + 30 * np.isin(np.arange(people), shifted) + rng.normal(0, 1, people)
    body = np.hypot(*np.mgrid[-7.5:8, -7.5:8]) < 7
    return list((body * (level[:, None, None, None] + rng.normal(0, 2, (people, 1, 16, 16)))).astype(np.uint8)), covid


def predicted(commissure, *words):
    status, printed, errors = commissure("predict", *words)
    assert status == 0, errors
    return list(csv.DictReader(io.StringIO(printed)))


def test_junk_is_reported_and_each_scan_explained_at_its_site(run, commissure, read_rows):
    def spoil(data):
        (data / "A/sub-00000/Thumbs.db").write_bytes(b"junk")
        (data / "B/sub-00001/1.png").write_bytes(b"\x89PNG cut short")
        (data / "C/sub-00002/0.png").write_bytes(b"")

    scans, covid = hazy_scans(90)
    study = study_of(scans, np.array(LEVELS)[covid], holdout=0.3, **BRISK | {"anchors": 11, "overlays": "new"})
    outcome = run(study, np.arange(90) % 3, spoil)
    rows, warnings = outcome.kept("predictions.csv"), " ".join(outcome.summary["warnings"])
    assert outcome.metrics["macro_f1"] > 0.95
    assert "Thumbs.db" in rows[0]["note"] and "1.png" in rows[1]["note"] and rows[1]["predicted"]
    assert (rows[2]["role"], rows[2]["predicted"]) == ("not used", "") and rows[2]["note"].startswith("Not used")
    assert "left out: fewer than 5" in warnings and "anchors of the 11" in warnings and "png" not in warnings
    assert all(bool(row["overlay"]) == (row["role"] == "held out") for row in rows)
    assert all(0 < float(row["uncertainty"]) < 0.5 and row["key_slices"] == "1" for row in rows[3:])
    anchors = {row["anchor"]: row for row in read_rows(outcome.folder / "anchors.csv")}
    assert min(int(row["people"]) for row in anchors.values()) >= 5
    assert np.mean([anchors[row["anchor"]]["predicted"] == row["label"] for row in rows[3:]]) > 0.95
    assert {row["subject"] for row in read_rows(outcome.at("A") / "nearest-scans.csv")} <= {
        r["subject"] for r in rows[::3]
    }

    again = predicted(commissure, outcome.folder, outcome.data / "C", "--out", outcome.root / "new")
    assert [(r["subject"], r["anchor"]) for r in again] == [(r["subject"], r["anchor"]) for r in rows[2::3]]
    assert [float(r["p[covid]"]) for r in again[1:]] == pytest.approx([float(r["p[covid]"]) for r in rows[5::3]])
    assert (outcome.root / "new" / again[1]["overlay"]).is_file()


def test_a_run_after_one_scan_was_mended_or_spoilt_needs_a_fresh_approval(tmp_path):
    """The two runs have the same cohort, but their sums differ by that one scan."""
    study = example(people=45, epochs=1, anchors=0)
    step = {name: value for name, value in study.steps[0].items() if name != "holdout"}
    mended, spoilt = Centre(tmp_path / "mended", study), Centre(tmp_path / "spoilt", study)
    first, second = (min(tmp_path.glob(f"{name}/**/A/sub-*/0.png")) for name in ("mended", "spoilt"))
    picture = first.read_bytes()
    first.write_bytes(b"")
    mended.run(step)
    first.write_bytes(picture)
    assert "Differencing" in mended.propose(mended.plan(step), "A").sheet.risks[0]
    spoilt.run(step)
    second.write_bytes(b"")
    with refused("differencing", "fresh approval"):
        spoilt.run(step)


def test_adaptation_restores_a_shifted_site_without_its_labels(run, commissure):
    site = np.arange(150) // 2 % 3
    scans, covid = hazy_scans(150, np.flatnonzero(site == 2))
    test = np.arange(150) >= 96
    labels = np.where((site == 2) & ~test, "", np.array(LEVELS)[covid])
    split = {"values": {"split": np.where(test, "test", "train")}, "holdout": {"split": "test"}}
    settings = BRISK | {"learning_rate": 0.05}
    split["variables"] = {"split": {"type": "category", "levels": ["train", "test"]}}

    def target_f1(outcome):
        rows = [row for row in outcome.kept("predictions.csv") if site[int(row["subject"][4:])] == 2]
        return f1_score(
            *zip(*[(r["label"], r["predicted"]) for r in rows if r["role"] == "held out"], strict=True), average="macro"
        )

    assert target_f1(run(study_of(scans, labels, **split, **settings), site)) < 0.5
    outcome = run(study_of(scans, labels, adapt_to="C", **split, **settings), site)
    assert outcome.metrics["target_macro_f1"] == pytest.approx(target_f1(outcome)) and target_f1(outcome) > 0.9
    guessed = [row for row in outcome.kept("predictions.csv") if row["role"] == "pseudo-labelled"]
    assert len(guessed) >= 20 and {row["predicted"] for row in guessed} == set(LEVELS)
    own = predicted(commissure, outcome.at("C"), outcome.data / "C" / guessed[0]["subject"])
    assert float(own[0]["p[covid]"]) == pytest.approx(float(guessed[0]["p[covid]"]))


def test_the_baseline_trains_its_backbone_and_pseudo_labels_only_covid(run, commissure):
    site = np.minimum(np.arange(54) // 17, 2)
    scans, covid = hazy_scans(54)
    labels = np.where(site == 2, "", np.array(LEVELS)[covid])
    settings = BRISK | {"recipe": "baseline", "epochs": 2, "learning_rate": 0.005, "adapt_to": "C", "align": True}
    outcome = run(study_of(scans, labels, precision="float32", **settings), site)
    rows, arrays = outcome.kept("predictions.csv"), read_model(outcome.folder / "model.safetensors").arrays
    guessed = np.array([row["role"] == "pseudo-labelled" for row in rows])
    assert guessed.sum() >= 5 and covid[guessed].all()
    assert np.mean([row["predicted"] == LEVELS[one] for row, one in zip(rows, covid, strict=True)]) > 0.9
    assert (
        np.abs(arrays["backbone.embedder.embedder.kernel"]).max() > 1e-3
        and "local batches of 5" in outcome.summary["methods"]
    )
    again = predicted(commissure, outcome.folder, outcome.data / "A" / "sub-00000")
    assert float(again[0]["p[covid]"]) == pytest.approx(float(rows[0]["p[covid]"]), abs=1e-5)


def test_fine_tuning_changes_the_last_stage_and_needs_the_same_backbone(run, commissure, tmp_path, monkeypatch):
    outcome = run(example(people=54, fine_tune=1, anchors=0, holdout=0.25, precision="float32"))
    arrays = read_model(outcome.folder / "model.safetensors").arrays
    changes = {name: values for name, values in arrays.items() if name.startswith("backbone.")}
    assert changes and all(name.startswith("backbone.encoder.stages.1.") and v.any() for name, v in changes.items())
    write_backbone(tmp_path / "other" / TINY, seed=1)
    monkeypatch.setenv(MODELS, str(tmp_path / "other"))
    status, _, errors = commissure("predict", outcome.folder, outcome.data / "A")
    assert status == 2 and "not those on which the model was trained" in errors


def test_real_dicom_series_are_scored(run, commissure, shared):
    rows = predicted(commissure, run(example(anchors=0)).folder, shared / "formats" / "dicom")
    assert len(rows) == 3 and all(0 <= float(row["p[covid]"]) <= 1 and "No lungs" not in row["note"] for row in rows)


@pytest.mark.parametrize(("sure", "kept"), [(3, 0), (12, 12), (18, 15), (20, 20)])
def test_neither_the_pseudo_labelled_nor_the_rest_are_a_few(sure, kept):
    chosen = within_cell_rule(np.arange(20), np.linspace(1, 0.7, 20), np.arange(20) < sure, 5)
    assert chosen.tolist() == (np.arange(20) < kept).tolist()


def test_adapting_to_an_unknown_site_is_named(run):
    with pytest.raises(BadInput, match='"Z" is not a site of the run'):
        run(example(adapt_to="Z"))


def test_each_class_gets_pseudo_labels_in_the_same_share():
    guess, confidence = (
        np.repeat([0, 1], [8, 4]),
        np.array([0.9, 0.99, 0.8, 0.95, 0.97, 0.98, 0.8, 0.6, 0.6, 0.8, 0.75, 0.5]),
    )
    assert np.flatnonzero(evenly(guess, confidence, confidence > 0.7)).tolist() == [1, 3, 4, 5, 9, 10]


def test_the_study_file_in_the_manual_runs_on_the_layout_of_cov19_ct_db(tmp_path, read_rows):
    page = (Path(__file__).parents[5] / "docs/computations/ct-classifier.md").read_text("utf-8")
    study = tomllib.loads(page.split("```toml")[1].split("```")[0])
    study["steps"][0] |= BRISK | {"recipe": "fast", "epochs": 1}
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study), "utf-8")
    (picture,), _ = hazy_scans(1)
    folders = [f"{site}/train/{level}" for site in "AB" for level in LEVELS] * 9 + ["C/train/unlabelled"] * 10
    folders += [f"C/validation/{level}" for level in LEVELS] * 5
    for index, folder in enumerate(folders):
        write_pictures(tmp_path / folder / f"ct_scan_{folders[:index].count(folder)}", picture + index // 2, "jpg")
    simulate(tmp_path / "study.toml", tmp_path / "out")
    rows = read_rows(tmp_path / "out/sites/C/detect/predictions.csv")
    assert sorted(row["label"] for row in rows) == [""] * 10 + ["covid"] * 5 + ["non-covid"] * 5
    assert read_summary(tmp_path / "out/detect")["people"] == 56
