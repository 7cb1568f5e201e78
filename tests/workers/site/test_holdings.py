"""Whole runs: what stops one, with which status and words, and what does not."""

import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from tests.workers.site.folders import write
from workers.simulator.generated import Example

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(10, 1, (36, 3, 4, 5))
DESIGN = np.column_stack([np.ones(36), 20.5 + np.arange(36), np.arange(36) % 2])
IMAGE = "sub-00020_brain.nii.gz"


def study(folder, outcomes="brain", **image):
    example = Example(
        variables={
            "age": {"type": "number"},
            "sex": {"type": "category", "levels": ["m", "f"]},
            "score": {"type": "number"},
            "brain": {"type": "image", **image},
        },
        steps=[{"name": "fit", "computation": "regression", "outcomes": outcomes, "formula": "age + sex"}],
        values={"age": 20.5 + np.arange(36), "sex": ["m", "f"] * 18, "score": IMAGES[:, 0, 0, 0], "brain": IMAGES},
    )
    return example.write(folder, np.arange(36) // 12)


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def shifted(path, by=1.0):
    image = nib.load(path)
    nib.Nifti1Image(image.get_fdata(), nib.affines.from_matvec(3 * np.eye(3), [by, 0, 0])).to_filename(path)


FAULTS = {
    "missing table": (lambda site: (site / "participants.csv").unlink(), ["B/participants.csv does not exist"]),
    "missing image": (lambda site: (site / IMAGE).unlink(), [f"B/{IMAGE} does not exist", "optional"]),
    "cut image": (lambda site: write(site, {IMAGE: (site / IMAGE).read_bytes()[:200]}), [f"B/{IMAGE} cannot be read"]),
    "unknown column": (
        lambda site: replace(site / "participants.csv", "age", "years"),
        ['B/participants.csv has no column "age"'],
    ),
    "unmapped level": (
        lambda site: replace(site / "participants.csv", "40.5,m", "40.5,x"),
        ['level "x" in row 10, column "sex"'],
    ),
    "not a number": (
        lambda site: replace(site / "participants.csv", "40.5", "forty"),
        ['"forty" in row 10, column "age"'],
    ),
    "missing-value code": (
        lambda site: replace(site / "participants.csv", "40.5", "-9999"),
        ['-9999 in row 10, column "age"'],
    ),
    "duplicate id": (
        lambda site: replace(site / "participants.csv", "00020", "00012"),
        ['duplicate id "sub-00012" in rows 2 and 10'],
    ),
    "other grid": (lambda site: shifted(site / IMAGE), [f"B/{IMAGE} is on another grid"]),
    "other grid first": (
        lambda site: shifted(site.parent / "A/sub-00000_brain.nii.gz"),
        ["A/sub-00000_brain.nii.gz is on another grid"],
    ),
    "no common grid": (
        lambda site: [shifted(p, i) for i, p in enumerate(site.parent.glob("*/*.gz"))],
        ["_brain.nii.gz is on another grid"],
    ),
    "outside": (
        lambda site: replace(site.parent / "study.toml", '"{subject}', '"../B/{subject}'),
        ["lies outside the dataset's folder"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gives_status_2_and_names_its_cause_and_place(commissure, tmp_path, fault):
    path, (damage, words) = study(tmp_path), FAULTS[fault]
    damage(tmp_path / "B")
    status, _, error = commissure("simulate", path, "--out", tmp_path / "out")
    assert status == 2 and all(part in error for part in words), error


def summary(commissure, path):
    status, _, error = commissure("simulate", path, "--out", path.parent / "out")
    assert status == 0, error
    return json.loads((path.parent / "out/fit/result.json").read_text())


def test_an_optional_source_leaves_out_who_has_no_file(commissure, tmp_path):
    replace(path := study(tmp_path), 'nii.gz"', 'nii.gz"\noptional = true')
    (tmp_path / "B" / IMAGE).unlink()
    assert summary(commissure, path)["n"] == 35


def test_a_site_on_another_grid_resamples_to_the_named_one_and_says_so(commissure, tmp_path):
    path = study(tmp_path, grid="A/sub-00000_brain.nii.gz")
    for file in (tmp_path / "B").glob("*.gz"):
        padded = np.pad(nib.load(file).get_fdata(), [(1, 2), (0, 0), (0, 0)])
        nib.Nifti1Image(padded, nib.affines.from_matvec(3 * np.eye(3), [-3, 0, 0])).to_filename(file)
    assert any("images at B were resampled" in warning for warning in summary(commissure, path)["warnings"])
    expected = np.linalg.lstsq(DESIGN, IMAGES.reshape(36, -1))[0][1].reshape(3, 4, 5)
    np.testing.assert_allclose(nib.load(tmp_path / "out/fit/maps/age_estimate.nii.gz").get_fdata(), expected, atol=1e-9)


def test_a_study_of_small_tables_loads_no_heavy_reader(tmp_path):
    words = ["simulate", str(study(tmp_path, "score")), "--out", str(tmp_path / "out")]
    heavy = {"pandas", "pyarrow", "nibabel", "pydicom", "PIL", "python_calamine"}
    code = f"import sys; from portal.cli import main; print(main({words}), {heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("0 set()\n")


def test_surface_data_is_an_outcome_like_any_image(commissure, tmp_path):
    replace(path := study(tmp_path), "_brain.nii.gz", "_hemi-?.gii")
    for row, sides in enumerate(values := IMAGES.reshape(36, 2, 30).astype(np.float32)):
        images = (nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(side)]) for side in sides)
        write(
            tmp_path / "ABC"[row // 12], {f"sub-{row:05d}_hemi-{s}.gii": i for s, i in zip("LR", images, strict=True)}
        )
    summary(commissure, path)
    found = nib.load(tmp_path / "out/fit/maps/age_estimate.dscalar.nii").get_fdata()[0]
    np.testing.assert_allclose(found, np.linalg.lstsq(DESIGN, values.reshape(36, 60).astype(float))[0][1], atol=1e-9)
