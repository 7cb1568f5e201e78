import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from computations.errors import BadInput
from tests.examples.derive import example


def derived(found):
    parts = [pd.read_csv(path, index_col=0) for path in found.folder.parent.glob("sites/*/sides/derived.csv")]
    return pd.concat(parts).sort_index()


def test_left_and_right_pair_up_in_every_spelling_and_feed_a_later_step(run):
    study = example(left_right=True, divide_by="icv", times=100)
    study.steps.append({"name": "fit", "computation": "regression", "outcomes": "derived", "formula": "1"})
    found = run(study)
    expected = 100 * study.values["volumes"][:, :6].reshape(-1, 3, 2).mean(axis=2) / study.values["icv"][:, None]
    names = ["Putamen", "insula_area", "hippo"]
    assert_allclose(derived(found)[names], expected)
    assert_allclose(found.table(index=["outcome"]).estimate[names], expected.mean(axis=0))
    assert "Brain-Stem" in (found.folder.parent / "sides/result.json").read_text(encoding="utf-8")


def test_asymmetry_is_left_less_right_whatever_the_order_of_the_columns(run):
    study = example(left_right=True, combine="asymmetry", columns="?hippo")
    right, left = study.values["volumes"][:, 4:6].T
    assert_allclose(derived(run(study)).hippo, (left - right) / ((left + right) / 2))


def test_a_ratio_is_a_number_and_is_missing_only_where_its_own_parts_fail(run):
    study = example(combine="ratio", columns=["brain-stem", "Left-Putamen"])
    volumes = study.values["volumes"] = study.values["volumes"].astype(object)
    volumes[:5, 0], volumes[5:10, 6], volumes[10:20, 3] = 0, "", ""
    study.steps.append({"name": "fit", "computation": "regression", "outcomes": "icv", "formula": "derived"})
    found = run(study)
    assert found.summary["excluded"] == {"no value for derived": 10}
    slope = np.polyfit((volumes[10:, 6] / volumes[10:, 0]).astype(float), study.values["icv"][10:], 1)[0]
    assert_allclose(found.table().estimate["icv", "derived"], slope)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"combine": "ratio"}, "takes two columns, not 7"),
        ({"combine": "sum", "columns": "Amygdala"}, 'none matches "Amygdala"'),
        ({"left_right": True, "columns": "Left*"}, "no columns pair up"),
    ],
)
def test_a_recipe_that_does_not_fit_the_columns_is_bad_input(run, parameters, message):
    with pytest.raises(BadInput, match=message):
        run(example(**parameters))
