import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from benchmarks.private_trials import Trial, private_step
from computations.errors import BadInput
from tests.examples.regression import example
from workers.simulator.simulation import simulate


def bounded(people=90, **parameters):
    study = example(people, **parameters)
    study.variables["age"]["bounds"], study.variables["volumes"]["bounds"] = [18, 80], [2500, 5000]
    return study


def test_with_little_noise_it_is_least_squares(tmp_path):
    study = bounded(3000, epsilon=1000, formula="age * sex", contrasts={"at 50": "sex[female] + 50 * age:sex[female]"})
    study.policy = {"epsilon_budget": 1000}
    simulate(study.write(tmp_path / "data"), tmp_path / "out")
    found = pd.read_csv(tmp_path / "out/fit/estimates.csv").query("outcome == 'volumes_2'")
    frame = pd.DataFrame({"y": study.values["volumes"][:, 2], "age": study.values["age"]})
    fit = smf.ols("y ~ age * female", frame.assign(female=1.0 * (study.values["sex"] == "female"))).fit()
    expected = fit.t_test(np.vstack([np.eye(4), [0, 0, 1, 50]]))
    assert (np.abs(found.estimate - expected.effect) < 6 * found.noise_se).all()
    np.testing.assert_allclose(found.se, expected.sd, rtol=0.1)
    summary = json.loads((tmp_path / "out/fit/result.json").read_text())
    assert (summary["privacy"], summary["n"]) == ({"epsilon": 1000, "delta": 1e-6}, None)


@pytest.mark.parametrize(("people", "epsilon", "highest"), [(3000, 1, 0.985), (3000, 10, 0.985), (300, 0.5, 1)])
def test_intervals_cover_the_planted_coefficients(seeded_noise, people, epsilon, highest):
    study, rng, covered = bounded(), np.random.default_rng(1), []
    step = private_step(
        study.variables, computation="regression", outcomes="volumes", formula="age + sex", epsilon=epsilon
    )
    for _ in range(200):
        age, sex = rng.uniform(18, 80, people), rng.integers(0, 2, people)
        volume = 4000 - 9 * age + 150 * sex + rng.normal(0, 200, people)
        data = {site: {"age": age[i::3], "sex": sex[i::3], "volumes": volume[i::3]} for i, site in enumerate("ABC")}
        table = Trial(step, data).run().tables[0].columns
        covered.append((table["ci_low"] < [4000, -9, 150]) & (table["ci_high"] > [4000, -9, 150]))
    assert np.mean(covered, axis=0).min() >= 0.92 and np.mean(covered) <= highest


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"robust": "HC3"}, "robust and epsilon"),
        ({"formula": "age - 1"}, "needs its intercept"),
        ({"contrasts": {"both": ["age", "sex[female]"]}}, "F tests and epsilon"),
    ],
)
def test_settings_that_have_no_private_form_are_refused(tmp_path, settings, words):
    with pytest.raises(BadInput, match=words):
        simulate(bounded(epsilon=1, **settings).write(tmp_path / "data"), tmp_path / "out")
