import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmarks.peers.dfnc_sklearn import states_of, windows_of
from computations.catalogue.networks.states.dynamics import measure, releasable_measures
from computations.catalogue.networks.states.windows import exemplars, taper, window_connectivity
from computations.errors import BadInput
from computations.result_files import read_summary
from computations.sites import Thresholds
from tests.examples.dfnc import STATES, example
from tests.examples.network_runs import kept, match, run
from workers.simulator.simulation import simulate


def pairs(matrices):
    return matrices[:, *np.triu_indices(matrices.shape[1], 1)]


def effects(out):
    return pd.read_csv(out / "states/estimates.csv", index_col="outcome").query("term == 'diagnosis[patient]'")


@pytest.mark.parametrize(("blur", "stride"), [(0, 1), (0.15, 3)])
def test_windows_equal_weighted_correlations(blur, stride):
    series = np.random.default_rng(0).normal(5000, 3, (50, 4))
    shape, expected = taper(20, blur), []
    margin = (len(shape) - 20) // 2
    for start in range(0, 31, stride):
        weights = np.pad(shape, (start, 30 - start))[margin : margin + 50]
        covariance = np.cov(series.T, aweights=weights)
        expected.append(np.arctanh(pairs(covariance[None] / np.sqrt(np.outer(*[np.diag(covariance)] * 2)))[0]))
    np.testing.assert_allclose(np.vstack(list(window_connectivity(series, 20, blur, stride))), expected, atol=1e-5)


def test_exemplars_are_the_local_maxima_and_never_none():
    assert exemplars(np.array([3.0, 1, 2, 1, 4, 4, 0])).tolist() == [2, 4]
    assert exemplars(np.array([1.0, 2, 3])).tolist() == [2]


def test_measures_of_a_known_sequence():
    values, changes = measure(np.array([0, 0, 0, 1, 1, 0, 1]), states=3, interval=2)
    np.testing.assert_allclose(values, [4 / 7, 3 / 7, 0, 4, 3, 0, 15])
    assert changes.tolist() == [[0, 2, 0], [1, 0, 0], [0, 0, 0]]


def test_a_withheld_occupancy_cannot_be_had_from_the_others():
    differing = np.array([[30, 3, 12, 0] * 2 + [25], [30] * 9, [0] * 9])
    assert releasable_measures(differing, Thresholds())[:4].tolist() == [True, False, False, True]


def test_planted_states_and_group_difference_are_found(tmp_path):
    study = example(volumes=(120, 200), output="dynamics")
    study.steps.append({"name": "again", "computation": "regression", "outcomes": "dynamics", "formula": "diagnosis"})
    out = run(study, tmp_path)
    partners, r = match(pairs(np.load(out / "states/states.npy")), pairs(STATES))
    assert r.min() > 0.95
    found = effects(out)
    favourite = found.loc[f"occupancy_{partners[0] + 1}"]
    assert favourite.estimate > 0.2
    assert favourite.p_fdr < 0.001

    design = sm.add_constant((study.values["diagnosis"] == "patient").astype(float))
    for name, values in kept(out, "states", "dynamics.csv").items():
        fit = sm.OLS(values.to_numpy(), design).fit()
        expected = [fit.params[1], fit.bse[1], fit.pvalues[1]]
        np.testing.assert_allclose(found.loc[name, ["estimate", "se", "p"]].astype(float), expected, rtol=1e-8)
    again = pd.read_csv(out / "again/estimates.csv").query("term != 'intercept'")
    np.testing.assert_allclose(again.estimate, found.estimate, rtol=1e-9)


def test_no_difference_is_found_in_null_data(tmp_path):
    assert effects(run(example(preference=1), tmp_path)).p_fdr.min() > 0.05


def test_sites_with_other_repetition_times_report_dwell_in_seconds(tmp_path):
    study = example(formula=None)
    del study.steps[0]["formula"]
    file = study.write(tmp_path / "data")
    file.write_text(file.read_text().replace("repetition_time = 2.0", "repetition_time = 1.0", 1))
    simulate(file, tmp_path / "out")
    for site, width, interval in (("A", 40, 1), ("B", 20, 2)):
        folder = tmp_path / "out/sites" / site / "states"
        first, sequence = pd.read_csv(folder / "dynamics.csv").iloc[0], np.load(folder / "sequences.npy")[0]
        assert np.count_nonzero(sequence) == len(study.values["regions"][int(first.subject[4:])]) - width + 1
        stays = re.findall(f"{sequence[0]}+", "".join(map(str, sequence)))
        assert first[f"dwell_{sequence[0]}"] == pytest.approx(interval * np.mean([len(stay) for stay in stays]))


def test_constant_regions_are_reported_and_the_rest_finishes(tmp_path):
    study = example(distance="correlation")
    for row, series in enumerate(study.values["regions"]):
        series[:, 7] = 3
        series[: 30 if row % 9 else None, 0] *= row > 2
    out = run(study, tmp_path)
    states, warnings = np.load(out / "states/states.npy"), read_summary(out / "states")["warnings"]
    assert not states[:, 7, :7].any()
    assert match(pairs(states[:, :7, :7]), pairs(STATES[:, :7, :7]))[1].min() > 0.95
    warnings = [warning for warning in warnings if "withheld" not in warning]
    assert ["not estimable" in w and "column 8" in w for w in warnings] == [True, False]
    assert "column 1 of 8" in warnings[1]


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"window_seconds": 190}, r"sub-\d+ has \d+ time points, fewer than the window's 95"),
        ({"window_seconds": 4}, "fewer than 5 time points"),
        ({"window": 20}, "either window or window_seconds"),
    ],
)
def test_a_window_that_does_not_fit_is_explained(tmp_path, parameters, complaint):
    with pytest.raises(BadInput, match=complaint):
        run(example(**parameters), tmp_path)


def test_real_states_equal_those_of_the_pooled_people(shared, tmp_path):
    study = shared / "abide-timeseries/study.toml"
    simulate(study, tmp_path)
    windows = [
        np.clip(windows_of(series, round(44 / site["mapping"]["regions"]["repetition_time"])), -3.8, 3.8)
        for name, site in tomllib.loads(study.read_text())["sites"].items()
        for series in map(np.loadtxt, sorted((study.parent / name).glob("*.1D")))
    ]
    found = pairs(np.load(tmp_path / "states/states.npy"))
    assert match(found, states_of([np.nan_to_num(z) for z in windows], 4)[0])[1].min() > 0.99


def test_no_state_is_mostly_one_persons(tmp_path):
    study, rng = example(states=4, restarts=6), np.random.default_rng(1)
    for row, series in enumerate(study.values["regions"][:6]):
        shared = rng.normal(size=(600 if row == 0 else 21, 1))
        study.values["regions"][row] = np.vstack([shared + rng.normal(0, 0.3, (len(shared), 8)), series])
    states = pairs(np.load(run(study, tmp_path) / "states/states.npy"))
    assert states.min(axis=1).max() < 0.7
