import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("flags", [[], ["--live"]], ids=["in one process", "live"])
def test_volumes_at_six_sites_equal_the_pooled_fit(shared, commissure, tmp_path, flags):
    status, _, error = commissure("simulate", shared / "abide-volumes/study.toml", "--out", tmp_path, *flags)
    assert (status, error) == (0, "")
    expected = pd.read_csv(shared / "abide-volumes/expected.csv", index_col=[0, 1])
    found = pd.read_csv(tmp_path / "volumes/estimates.csv", index_col=[0, 1])
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, rtol=1e-8)
    assert found.loc["Left-WM-hypointensities", "note"].str.contains("not estimable").all()
    summary = json.loads((tmp_path / "volumes/result.json").read_text())
    assert (summary["n"], summary["excluded"]["no id"], summary["privacy"]) == (536, 54, None)
    assert (tmp_path / "sites/USM/volumes/fit.csv").exists()


def test_grey_matter_t_maps_equal_the_pooled_fit(shared, commissure, tmp_path):
    folder = shared / "grey-matter"
    assert commissure("simulate", folder / "study.toml", "--out", tmp_path)[0] == 0

    people = pd.concat(pd.read_csv(folder / s / "covariates.csv", skipinitialspace=True).assign(site=s) for s in "ABC")
    images = [nib.load(folder / site / name) for site, name in zip(people.site, people.niftifile, strict=True)]
    data = np.stack([image.get_fdata() for image in images])
    mask = data.mean(axis=0) > 0.2
    terms = [
        np.ones(len(people)),
        people.age,
        people.sex == "F",
        ~people.isControl,
        people.site == "B",
        people.site == "C",
    ]
    x = np.column_stack(terms).astype(float)
    beta, squares, *_ = np.linalg.lstsq(x, data[:, mask])
    t = beta / np.sqrt(np.outer(np.diag(np.linalg.inv(x.T @ x)), squares / (len(x) - 6)))

    np.testing.assert_array_equal(nib.load(tmp_path / "voxels/maps/mask.nii.gz").get_fdata(), mask)
    for row, term in enumerate(["intercept", "age", "sex-F", "diagnosis-patient"]):
        found = nib.load(tmp_path / f"voxels/maps/{term}_t.nii.gz")
        np.testing.assert_array_equal(found.affine, images[0].affine)
        np.testing.assert_allclose(found.get_fdata()[mask], t[row], atol=1e-8)
