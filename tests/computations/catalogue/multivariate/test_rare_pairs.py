import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from computations.catalogue.multivariate import rare_pairs
from computations.errors import Refusal
from workers.protocol.conductor import Conductor
from workers.protocol.packing import leaves
from workers.simulator.generated import Example
from workers.simulator.simulation import simulate

STEPS = {
    "pca": {"features": "x", "components": 2},
    "mancova": {"outcomes": "x", "formula": "age"},
    "cca": {"x": "x", "y": "y", "components": 1},
}


def study(computation, rows=90, columns=6, **parameters):
    rng = np.random.default_rng(0)
    values = {
        "age": rng.uniform(20, 80, rows),
        "x": rng.normal(5, 1, (rows, columns)),
        "y": rng.normal(5, 1, (rows, 3)),
    }
    variables = {"age": {"type": "number"}, "x": {"type": "features"}, "y": {"type": "features"}}
    return Example(variables, [{"name": "step", "computation": computation} | STEPS[computation] | parameters], values)


def only(column, rows):
    column[np.setdiff1d(np.arange(len(column)), rows)] = 0
    return column


def run(case, folder):
    simulate(case.write(folder / "data"), folder / "out")
    return " ".join(json.loads((folder / "out/step/result.json").read_text())["warnings"])


@pytest.fixture
def seen(monkeypatch):
    """Every number in a total."""
    numbers, feed = [], Conductor.feed

    def recording(self, total, *arguments, **options):
        numbers.extend(number for leaf in leaves(total) if leaf is not None for number in np.ravel(leaf))
        feed(self, total, *arguments, **options)

    monkeypatch.setattr(Conductor, "feed", recording)
    return numbers


def reveals(numbers, a, b):
    """With the means and standard deviations, this total gives the sum of a times b."""
    return any(number == pytest.approx(np.corrcoef(a, b)[0, 1] * (len(a) - 1), rel=1e-9) for number in numbers)


@pytest.mark.parametrize("computation", STEPS)
def test_no_total_holds_a_product_that_is_one_persons(tmp_path, seen, computation):
    case = study(computation)
    x, y = case.values["x"].T, case.values["y"].T
    rare, common = only(x[0], range(12)), only(y[0] if computation == "cca" else x[1], range(11, 40))
    apart, sharing = only(x[2], range(60, 80)), only(x[3], range(20, 70))
    warnings = run(case, tmp_path)
    assert not reveals(seen, rare, common)
    assert reveals(seen, common, apart) and reveals(seen, common, sharing)
    assert "x: 1 of 6 features withheld: its product with another column" in warnings and "(x_0)" in warnings


def test_the_few_who_lack_an_indicator_are_a_group_too(tmp_path):
    case = study("pca")
    x = case.values["x"].T
    x[0], x[1] = only(x[0], range(20)), np.arange(90) >= 2
    x[1, 50:] = 0
    assert "(x_0)" in run(case, tmp_path)
    loadings = pd.read_csv(tmp_path / "out/step/loadings.csv").filter(like="PC")
    np.testing.assert_allclose(loadings[1:].T, PCA(2).fit(x[1:].T).components_, atol=1e-9)


def test_a_product_needs_both_values_in_one_visit_of_enough_people(tmp_path):
    case = study("pca", rows=180)
    case.person, x = np.arange(180) // 2, case.values["x"].T
    only(x[0], [*range(0, 180, 2), 1, 3, 5])
    only(x[1], [*range(1, 180, 2), 0, 2, 4])
    assert "x: 1 of 6 features withheld" in run(case, tmp_path)


def test_an_indicator_that_few_in_a_group_of_the_covariates_lack_is_withheld(tmp_path):
    case = study("cca", formula="smoker")
    case.variables["smoker"], case.values["smoker"] = {"type": "number"}, 1.0 * (np.arange(90) >= 30)
    case.values["x"][:, 0] = (np.arange(90) >= 2) & (np.arange(90) < 60)
    assert "(x_0)" in run(case, tmp_path)


def test_of_more_sparse_voxels_than_can_be_paired_the_sparsest_are_withheld(tmp_path, monkeypatch):
    monkeypatch.setattr(rare_pairs, "MOST_PAIRED", 10)
    case = study("pca", columns=1100)
    x = case.values["x"]
    x[np.random.default_rng(1).random(x.shape) < np.repeat([0.85, 0.2, 0], [50, 50, 1000])] = 0
    case.variables["x"], case.values["x"] = {"type": "image"}, x.reshape(90, 11, 10, 10)
    run(case, tmp_path)
    used = nib.load(tmp_path / "out/step/maps/loadings.nii.gz").get_fdata().reshape(1100, -1).any(axis=1)
    overlaps = (x[:, used] != 0).T.astype(float) @ (x[:, used] != 0)
    assert used[50:].all() and not ((overlaps > 0) & (overlaps < 5)).any()


@pytest.mark.parametrize("computation", ["pca", "cca"])
def test_sites_refuse_products_of_columns_that_were_not_judged_together(tmp_path, monkeypatch, computation):
    judge = rare_pairs.withhold_rare_pairs

    async def not_at_all(sites, *variables):
        return variables

    async def one_by_one(sites, *variables):
        return [(await judge(sites, variable))[0] for variable in variables]

    monkeypatch.setattr(rare_pairs, "withhold_rare_pairs", not_at_all if computation == "pca" else one_by_one)
    with pytest.raises(Refusal, match="counted first"):
        run(study(computation), tmp_path)
