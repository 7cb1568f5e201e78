import numpy as np
import pandas as pd
import pytest

from computations.catalogue.privacy.exact_summaries import bin_edges, bins_of
from computations.errors import BadInput
from tests.examples.describe import example
from workers.simulator.simulation import simulate


@pytest.fixture
def described(tmp_path):
    def run(study, file="summary.csv"):
        simulate(study.write(tmp_path / "data"), tmp_path / "out")
        return pd.read_csv(tmp_path / "out/sample" / file)

    return run


def test_means_and_deviations_equal_pandas_and_quartiles_are_near(described):
    study = example(900)
    study.values["lesions"] = np.random.default_rng(1).lognormal(0, 1.5, 900)
    study.values["score"] = np.random.default_rng(2).integers(0, 5, 900)
    study.variables |= {"lesions": {"type": "number"}, "score": {"type": "number"}}
    study.steps[0]["variables"] += ["lesions", "score"]
    found = described(study).set_index(["variable", "group"]).sort_index()
    frame = pd.DataFrame({**study.values, "volumes": study.values["volumes"][:, 1]}).rename(
        columns={"volumes": "volumes_1"}
    )
    for group, people in [("all", frame), *frame.groupby("diagnosis")]:
        for name in ("age", "volumes_1", "lesions", "score"):
            row, values = found.loc[[(name, group)]].iloc[0], people[name]
            np.testing.assert_allclose([row.n, row["mean"], row.sd], [len(values), values.mean(), values.std()], 1e-12)
            quartiles = values.quantile([0.25, 0.5, 0.75])
            spread = quartiles[0.75] - quartiles[0.25]
            np.testing.assert_allclose([row.q25, row["median"], row.q75], quartiles, atol=0.07 * spread)
        assert dict(found.loc[[("sex", group)], ["level", "n"]].values) == people.sex.value_counts().to_dict()


def test_bins_hold_five_or_more_and_do_not_show_the_extremes(described):
    study = example()
    study.values["age"][0] = 131.0
    bins = described(study, "histograms.csv")
    assert bins.n.min() >= 5 and bins.query("variable == 'age'").high.max() < 82
    frame = pd.DataFrame({"age": study.values["age"], "group": study.values["diagnosis"]})
    for row in bins.query("variable == 'age'").fillna({"low": -np.inf, "high": np.inf}).itertuples():
        assert row.n == ((frame.group == row.group) & frame.age.between(row.low, row.high, "left")).sum()


def test_a_small_cell_is_merged_in_every_group(described):
    study = example(variables=["hand"])
    control = np.cumsum(study.values["diagnosis"] == "control") * (study.values["diagnosis"] == "control")
    study.values["hand"] = np.where(control > 0, np.where(control < 3, "both", "right"), "right").astype(object)
    study.values["hand"][-30:] = "left"
    study.values["hand"][np.flatnonzero(control == 0)[:6]] = "both"
    study.variables["hand"] = {"type": "category", "levels": ["right", "left", "both"]}
    found = described(study)
    assert set(found.query("group != 'all'").level) == {"right", "left or both"}
    assert found.n.min() >= 5 and found.query("group == 'all'").n.sum() == 120


def test_a_small_group_joins_another(described):
    study = example(variables=["age"])
    study.variables["diagnosis"]["levels"] += ["unsure", "nobody"]
    study.values["diagnosis"] = np.repeat(["control", "patient", "unsure"], [70, 47, 3])
    assert dict(described(study)[["group", "n"]].values) == {"all": 120, "control": 70, "patient or unsure": 50}


@pytest.mark.parametrize("usual", [0, 1, 30])
@pytest.mark.parametrize(("odd", "shown"), [([0, 1, 2], []), ([0, 1, *range(60, 70)], ["all"])])
def test_a_number_in_which_few_differ_is_withheld(described, usual, odd, shown):
    study = example(variables=["age"])
    study.values["diagnosis"] = np.repeat(["control", "patient"], 60)
    study.values["age"] = np.where(np.isin(np.arange(120), odd), study.values["age"] + 20, usual)
    found = described(study)
    assert list(found.group[found["mean"].notna()]) == shown
    assert found.note[found["mean"].isna()].str.startswith("withheld").all()


def test_the_visits_of_one_person_do_not_fill_a_bin(described):
    study = example(360, variables=["age"])
    del study.steps[0]["by"]
    study.person = np.arange(360) // 6
    study.values["age"] = 20.0 + study.person
    assert described(study, "histograms.csv").n.min() >= 30


def test_a_table_by_site(described):
    assert dict(described(example(variables=["age"], by="site"))[["group", "n"]].values) == {
        "all": 120
    } | dict.fromkeys("ABC", 40)


def test_private_figures_lie_within_their_stated_noise(described):
    study = example(3000, epsilon=5)
    study.values["age"][:300] = 1000
    found = described(study).set_index(["variable", "group"]).sort_index()
    frame = pd.DataFrame({"age": np.minimum(study.values["age"], 90), "group": study.values["diagnosis"]})
    for group, people in [("all", frame), *frame.groupby("group")]:
        row = found.loc[[("age", group)]].iloc[0]
        assert 0 < abs(row["mean"] - people.age.mean()) < 6 * row.mean_noise_sd < 1.5
        np.testing.assert_allclose([row.sd, row["median"]], [people.age.std(), people.age.median()], atol=4)
        assert abs(row.n - len(people)) < 40


def test_epsilon_needs_bounds(described):
    study = example(epsilon=1)
    del study.variables["age"]["bounds"]
    with pytest.raises(BadInput, match="public limits on age"):
        described(study)


@pytest.mark.parametrize(("mean", "sd"), [(0.3, 0.1), (1, 5), (4e6, 0), (0, 0), (-7, 30)])
def test_values_fall_into_the_bins_that_a_search_finds(mean, sd):
    edges = bin_edges(mean, sd, negative=mean < 0)
    inner = edges[1:-1]
    values = np.concatenate([inner, np.nextafter(inner, -np.inf), [-1e300, 1e300], mean + sd * np.linspace(-6, 6, 999)])
    np.testing.assert_array_equal(bins_of(values, edges), np.digitize(values, inner))
