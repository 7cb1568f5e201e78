import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from sklearn.decomposition import PCA
from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.multivariate.manova import MANOVA

from computations.catalogue.multivariate.canonical import Whitening, canonical_pairs, rotation_test
from computations.errors import BadInput, Refusal
from tests.examples.cca import example
from workers.simulator.simulation import simulate


def run(case, folder):
    simulate(case.write(folder / "data"), folder / "out")
    return pd.read_csv(folder / "out/coupling/correlations.csv")


def z_scores(case):
    return [(v - v.mean(axis=0)) / v.std(axis=0, ddof=1) for v in (case.values["brain"], case.values["tests"])]


def kept_scores(folder):
    return pd.concat(pd.read_csv(p, index_col=0) for p in folder.glob("out/sites/*/coupling/scores.csv")).sort_index()


def test_correlations_weights_and_tests_equal_statsmodels(tmp_path):
    case = example(y_columns=5, components=5)
    found, (x, y) = run(case, tmp_path), z_scores(case)
    oracle = CanCorr(y, x)
    np.testing.assert_allclose(found.correlation, oracle.cancorr, rtol=1e-10)
    expected = oracle.corr_test().stats[["Wilks' lambda", "F Value", "Num DF", "Den DF", "Pr > F"]].astype(float)
    np.testing.assert_allclose(found[["wilks", "f", "df1", "df2", "p"]], expected, rtol=1e-8)

    weights = pd.read_csv(tmp_path / "out/coupling/x_weights.csv").filter(like="x").to_numpy()
    np.testing.assert_allclose(np.abs(weights), np.abs(oracle.x_cancoef) * np.sqrt(119), atol=1e-9)
    scores = kept_scores(tmp_path)
    np.testing.assert_allclose(scores.filter(like="x"), x @ weights, atol=1e-9)
    np.testing.assert_allclose(np.diag(np.corrcoef(scores.T), 5), oracle.cancorr)
    loadings = pd.read_csv(tmp_path / "out/coupling/y_loadings.csv").filter(like="y")
    np.testing.assert_allclose(loadings, np.corrcoef(y.T, scores.filter(like="y").T)[:5, 5:], atol=1e-10)


def test_sides_of_unequal_size_get_the_test_of_a_multivariate_regression(tmp_path):
    case = example(formula="age")
    x, y = z_scores(case)
    model = MANOVA(y, np.column_stack([x, np.ones(120), case.values["age"]]))
    expected = model.mv_test([("x", np.eye(5, 7))]).results["x"]["stat"].loc["Wilks' lambda"]
    found = run(case, tmp_path).loc[0, ["wilks", "df1", "df2", "f", "p"]]
    np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=1e-8)


def test_covariates_are_removed_from_both_sides_and_from_the_scores(tmp_path):
    case = example(formula="age")
    design = np.column_stack([np.ones(120), case.values["age"]])
    x, y = (z - design @ np.linalg.lstsq(design, z)[0] for z in z_scores(case))
    np.testing.assert_allclose(run(case, tmp_path).correlation, CanCorr(y, x).cancorr[:2], rtol=1e-10)
    np.testing.assert_allclose(design.T @ kept_scores(tmp_path), 0, atol=1e-7)


def test_ridge_equals_the_generalised_eigenproblem_with_more_columns_than_people(tmp_path):
    case = example(people=60, x_columns=80, y_columns=10, ridge=0.4, components=4)
    found, (x, y) = run(case, tmp_path), z_scores(case)
    joint = np.cov(x.T, y.T)
    within = scipy.linalg.block_diag(joint[:80, :80], joint[80:, 80:])
    values, vectors = scipy.linalg.eigh(joint - within, 0.6 * within + 0.4 * np.eye(90))
    np.testing.assert_allclose(found.penalised, values[::-1][:4], rtol=1e-9)
    assert found.correlation[0] == pytest.approx(np.corrcoef(x @ vectors[:80, -1], y @ vectors[80:, -1])[0, 1])
    assert found.p[0] == 0.001 and found.p[3] > 0.05


def test_a_wide_side_is_reduced_to_its_principal_components(tmp_path):
    case = example(x_columns=1100, reduce=8, output="variates")
    case.steps.append({"name": "later", "computation": "pca", "features": "variates.x", "components": 1})
    x, y = z_scores(case)
    oracle = CanCorr(y, PCA(8, svd_solver="full").fit_transform(x))
    np.testing.assert_allclose(run(case, tmp_path).correlation, oracle.cancorr[:2], rtol=1e-7)
    assert pd.read_csv(tmp_path / "out/later/variance.csv").variance[0] == pytest.approx(1)


def test_a_column_that_is_the_sum_of_others_changes_nothing(tmp_path):
    plain, padded = example(), example()
    padded.values["brain"] = np.column_stack([plain.values["brain"], plain.values["brain"].sum(axis=1)])
    pd.testing.assert_frame_equal(run(plain, tmp_path / "a"), run(padded, tmp_path / "b"), rtol=1e-7)


def test_the_rotation_test_holds_its_level_on_unrelated_data():
    rng, p = np.random.default_rng(0), []
    for _ in range(300):
        x, y = (rng.normal(size=(30, size)) + rng.normal(size=(30, 1)) for size in (40, 4))
        joint = np.corrcoef(x.T, y.T)
        sides = Whitening.of(joint[:40, :40], 0.5), Whitening.of(joint[40:, 40:], 0.5)
        p.append(rotation_test(canonical_pairs(*sides, joint[:40, 40:]).strength, *sides, 29, 19, rng)[0])
    assert 0.02 < np.mean(np.array(p) <= 0.05) < 0.08
    assert 0.42 < np.mean(np.array(p) <= 0.5) < 0.58


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"x_columns": 40}, Refusal, "people_per_term"),
        ({"components": 6}, BadInput, "at most 5"),
        ({"y": "brain"}, BadInput, "different variables"),
        ({"x_columns": 1001, "ridge": 0.5}, BadInput, "Set reduce"),
    ],
)
def test_what_cannot_be_fitted_says_why(tmp_path, settings, error, words):
    with pytest.raises(error, match=words):
        run(example(**settings), tmp_path)
