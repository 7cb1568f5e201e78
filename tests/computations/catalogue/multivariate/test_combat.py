import io

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from computations.errors import BadInput, Refusal
from computations.images import write_volume
from tests.examples.combat import example
from workers.simulator.simulation import simulate


def run(case, folder):
    simulate(case.write(folder / "data", np.arange(case.rows) % 3), folder / "out")
    return folder / "out"


def harmonised(out):
    tables = (pd.read_csv(path, index_col=0) for path in out.glob("sites/*/harmonise/harmonised.csv"))
    return pd.concat(tables).sort_index().to_numpy()


def neurocombat(case, data, covariates=True):
    peer = pytest.importorskip("neuroCombat")
    table = pd.DataFrame({"site": np.arange(case.rows) % 3, "age": case.values["age"], "sex": case.values["sex"]})
    kept = {"categorical_cols": ["sex"], "continuous_cols": ["age"]} if covariates else {}
    return peer.neuroCombat(data.T, table, "site", **kept)["data"].T


@pytest.mark.parametrize("keep", ["age + sex", "1"])
def test_features_equal_neurocombat(tmp_path, keep):
    case = example(keep=keep)
    out = run(case, tmp_path)
    np.testing.assert_allclose(harmonised(out), neurocombat(case, case.values["data"], keep != "1"), atol=1e-5)
    features = pd.read_csv(out / "harmonise/features.csv")
    assert features.site_shift_after.mean() < features.site_shift_before.mean() / 10


def test_images_equal_neurocombat_and_feed_a_later_step(tmp_path):
    case = example(shape=(5, 4, 3))
    data = case.values["data"]
    data[:, 0] = 0
    case.steps.append({"name": "fit", "computation": "regression", "outcomes": "clean", "formula": "age"})
    out = run(case, tmp_path)
    paths = sorted(out.glob("sites/*/harmonise/harmonised/*"), key=lambda path: path.name)
    found = np.stack([nib.load(path).get_fdata() for path in paths])
    assert not found[:, 0].any()
    expected = neurocombat(case, data[:, 1:].reshape(90, -1))
    np.testing.assert_allclose(found[:, 1:].reshape(90, -1), expected, atol=1e-5)
    slopes = nib.load(out / "fit/maps/age_estimate.nii.gz").get_fdata()[1:].ravel()
    np.testing.assert_allclose(slopes, np.polyfit(case.values["age"], expected, 1)[0], atol=1e-7)


def test_surfaces_are_harmonised_and_then_decomposed(tmp_path):
    case = example(shape=(40,))
    data = case.values["data"].astype(np.float32)

    def write(folder, rows, ids):
        for key, row in zip(ids, data[rows], strict=True):
            nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row)]).to_filename(folder / f"{key}.shape.gii")
        return {"files": "{subject}.shape.gii"}

    case.variables["data"], case.values["data"] = {"type": "image"}, write
    case.steps.append({"name": "patterns", "computation": "pca", "features": "clean", "components": 2})
    found = pd.read_csv(run(case, tmp_path) / "patterns/variance.csv").variance
    expected = np.linalg.eigvalsh(np.cov(neurocombat(case, data.astype(float)).T))[::-1][:2]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_constant_and_rare_features_pass_through_and_leave_the_rest_alone(tmp_path):
    case = example()
    data = case.values["data"]
    data[:, 0], data[3:, 1], data[:, 2] = 0.1, 0, 2.7 + np.arange(90) % 3
    out = run(case, tmp_path)
    np.testing.assert_allclose(harmonised(out)[:, :3], data[:, :3], rtol=1e-14)
    np.testing.assert_allclose(harmonised(out)[:, 3:], neurocombat(case, data[:, 3:]), atol=1e-5)
    features = pd.read_csv(out / "harmonise/features.csv")
    assert ["constant" in features.note[0], "withheld" in features.note[1], "constant" in features.note[2]] == [
        True
    ] * 3
    assert features.intercept_estimate[:3].isna().all()


def test_a_single_feature_gets_the_same_mean_and_variance_at_every_site(tmp_path):
    by_site = harmonised(run(example(shape=(1,), keep="1"), tmp_path)).reshape(30, 3)
    assert np.ptp(by_site.mean(axis=0)) < 1e-12 and np.ptp(by_site.std(axis=0)) < 1e-12


def test_the_saved_model_moves_a_site_as_the_run_did(tmp_path, commissure):
    case = example()
    out, folder = run(case, tmp_path), tmp_path / "data/B"
    table = pd.read_csv(folder / "participants.csv").merge(pd.read_csv(folder / "data.csv"))
    table.to_csv(tmp_path / "same.csv", index=False)
    status, printed, error = commissure("predict", out / "harmonise/model.safetensors", tmp_path / "same.csv")
    assert status == 0, error
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed), index_col=0), harmonised(out)[1::3], rtol=1e-9)

    table[:3].to_csv(tmp_path / "few.csv", index=False)
    status, _, error = commissure("predict", out / "harmonise/model.safetensors", tmp_path / "few.csv")
    assert status == 2 and "at least 5" in error


def test_the_saved_model_moves_images_of_an_unseen_scanner_to_the_reference(tmp_path, commissure):
    out, folder = run(example(shape=(5, 4, 3), keep="1"), tmp_path), tmp_path / "new"
    folder.mkdir()
    for number, data in enumerate(np.random.default_rng(1).normal(9, 2, (40, 5, 4, 3))):
        write_volume(folder / f"{number}.nii.gz", data, np.diag([3.0, 3, 3, 1]))
    status, _, error = commissure("predict", out / "harmonise/model.safetensors", folder, "--out", tmp_path / "moved")
    assert status == 0, error
    moved, known = (
        np.stack([nib.load(path).get_fdata() for path in place.rglob("*_harmonised.nii.gz")])
        for place in (tmp_path / "moved", out)
    )
    assert len(moved) == 40 and moved.mean() == pytest.approx(known.mean(), abs=0.01)
    assert moved.std(axis=0).mean() == pytest.approx(known.std(axis=0).mean(), rel=0.05)


def test_an_effect_that_is_one_site_cannot_be_kept(tmp_path):
    case = example()
    case.values["sex"] = np.where(np.arange(90) % 3 == 1, "female", "male")
    with pytest.raises(BadInput, match="collinear"):
        run(case, tmp_path)


def test_one_person_who_alone_sets_a_within_site_effect_is_protected(tmp_path):
    case = example()
    case.values["sex"] = np.where((np.arange(90) % 3 == 1) | (np.arange(90) == 0), "female", "male")
    with pytest.raises(Refusal, match="leverage"):
        run(case, tmp_path)


def test_site_cannot_be_kept(tmp_path):
    with pytest.raises(BadInput, match="site is what is removed"):
        run(example(keep="age + site"), tmp_path)


def test_a_feature_that_one_woman_has_among_many_men_is_withheld(tmp_path):
    case = example()
    case.values["data"][np.flatnonzero(case.values["sex"] == "female")[1:], 0] = 0
    simulate(case.write(tmp_path), tmp_path / "out")
    assert "single out too few people (data_0)" in (tmp_path / "out/harmonise/result.json").read_text()
