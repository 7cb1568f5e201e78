import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from computations.catalogue.multivariate import eigenvectors
from computations.catalogue.multivariate.pca import tracy_widom_test
from computations.errors import BadInput, Refusal
from computations.images import write_volume
from tests.examples.pca import example
from workers.simulator.simulation import simulate


def run(case, folder):
    simulate(case.write(folder / "data"), folder / "out")
    return folder / "out/patterns"


def volumes(path):
    data = nib.load(path).get_fdata()
    return data.reshape(-1, data.shape[-1]).T


@pytest.mark.parametrize("standardise", [False, True])
def test_features_equal_scikit_learn(tmp_path, standardise):
    case = example(shape=(15,), components=5, standardise=standardise)
    case.values["data"] *= np.geomspace(1, 100, 15)
    out, data = run(case, tmp_path), case.values["data"]
    data = data / data.std(axis=0, ddof=1) if standardise else data
    oracle = PCA(5, svd_solver="full").fit(data)

    variance = pd.read_csv(out / "variance.csv")
    np.testing.assert_allclose(variance.variance, oracle.explained_variance_, rtol=1e-10)
    np.testing.assert_allclose(variance.explained, oracle.explained_variance_ratio_, rtol=1e-10)
    np.testing.assert_allclose(pd.read_csv(out / "loadings.csv").filter(like="PC").T, oracle.components_, atol=1e-10)
    scores = pd.concat(pd.read_csv(path, index_col=0) for path in tmp_path.glob("out/sites/*/patterns/scores.csv"))
    np.testing.assert_allclose(scores.sort_index(), oracle.transform(data), atol=1e-8)


@pytest.mark.parametrize("basis", [2**24, 1], ids=["whole basis", "with restarts"])
def test_wide_images_equal_scikit_learn_also_within_the_noise(tmp_path, monkeypatch, basis):
    monkeypatch.setattr(eigenvectors, "BASIS_VALUES", basis)
    case = example(people=150, components=6)
    out, oracle = run(case, tmp_path), PCA(6, svd_solver="full").fit(case.values["data"].reshape(150, -1))
    np.testing.assert_allclose(volumes(out / "maps/loadings.nii.gz"), oracle.components_, atol=1e-7)
    variance = pd.read_csv(out / "variance.csv")
    np.testing.assert_allclose(variance.variance, oracle.explained_variance_, rtol=1e-10)
    assert list(variance.p < 0.01) == [True] * 3 + [False] * 3


def test_a_mask_limits_the_voxels(tmp_path):
    case = example(shape=(4, 4, 4), mask="mask.nii.gz")
    mask = np.arange(64).reshape(4, 4, 4) % 3 > 0
    case.attachments = {"mask.nii.gz": lambda path: write_volume(path, mask, case.affine)}
    found = volumes(run(case, tmp_path) / "maps/loadings.nii.gz")
    np.testing.assert_allclose(found[:, mask.ravel()], PCA(3).fit(case.values["data"][:, mask]).components_, atol=1e-9)
    assert not found[:, ~mask.ravel()].any()


def test_rare_and_constant_columns_keep_a_row_with_the_reason(tmp_path):
    case = example(shape=(8,))
    data = case.values["data"]
    data[4:, 0], data[:, 1] = 0, 7.1
    loadings = pd.read_csv(run(case, tmp_path) / "loadings.csv")
    assert "withheld" in loadings.note[0] and "same for everyone" in loadings.note[1]
    assert loadings.PC1[:2].isna().all()
    np.testing.assert_allclose(loadings.filter(like="PC")[2:].T, PCA(3).fit(data[:, 2:]).components_, atol=1e-9)


def test_scores_feed_a_later_step(tmp_path):
    case = example(shape=(8,), output="scores")
    case.steps.append({"name": "again", "computation": "pca", "features": "scores", "components": 3})
    first = pd.read_csv(run(case, tmp_path) / "variance.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/again/variance.csv").variance, first.variance)


@pytest.mark.parametrize("size", [(6,), (12, 11, 10)])
def test_data_of_low_rank_gives_the_components_that_exist(tmp_path, size):
    case = example(shape=size, components=4)
    rng = np.random.default_rng(1)
    case.values["data"] = (rng.normal(size=(90, 2)) @ rng.normal(size=(2, np.prod(size)))).reshape(90, *size)
    out = run(case, tmp_path)
    assert len(pd.read_csv(out / "variance.csv")) == 2
    assert "only 2 components" in json.loads((out / "result.json").read_text())["warnings"][0]


def test_a_component_that_is_one_person_is_refused(tmp_path):
    case = example(shape=(30,))
    case.values["data"][7] += np.random.default_rng(2).normal(0, 500, 30)
    with pytest.raises(Refusal, match="leverage"):
        run(case, tmp_path)


def test_more_components_than_a_third_of_the_people_are_refused(tmp_path):
    with pytest.raises(Refusal, match="people_per_term"):
        run(example(shape=(40,), components=31), tmp_path)


def test_more_components_than_columns_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="at most 4"):
        run(example(shape=(4,), components=5), tmp_path)


def test_tracy_widom_p_values_of_noise_are_uniform():
    rng, p = np.random.default_rng(0), []
    for _ in range(1000):
        variance = np.linalg.eigvalsh(np.cov(rng.normal(size=(40, 200))))[::-1]
        p.append(tracy_widom_test(variance[:1], variance.sum(), 200, 40)[1][0])
    assert 0.02 < np.mean(np.array(p) < 0.05) <= 0.06
    assert 0.42 < np.mean(np.array(p) < 0.5) < 0.58
