import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from tests.examples.regression import example
from workers.simulator.simulation import simulate


@pytest.fixture
def two_runs(tmp_path):
    def run(image=False):
        for name, formula in (("first", "age + sex"), ("second", "age")):
            study = example(formula=formula)
            if image:
                study.variables["volumes"] = {"type": "image"}
                study.values["volumes"] = study.values["volumes"].reshape(-1, 2, 2, 1)
            simulate(study.write(tmp_path / f"{name}-data"), tmp_path / name)
        return tmp_path / "first", tmp_path / "second"

    return run


def test_tables_are_joined_by_outcome_and_term(two_runs, commissure, tmp_path):
    runs = two_runs()
    assert commissure("compare", *runs, "--out", tmp_path / "out")[0] == 0
    first, second, both = (pd.read_csv(f / "fit/estimates.csv", index_col=[0, 1]) for f in (*runs, tmp_path / "out"))
    np.testing.assert_array_equal(both.estimate_first, first.estimate)
    np.testing.assert_array_equal(both.p_second, second.p.reindex(both.index))
    settings = pd.read_csv(tmp_path / "out/fit/settings.csv", index_col=0)
    assert list(settings.index[settings.differs == "yes"]) == ["formula"]
    agreement = pd.read_csv(tmp_path / "out/fit/agreement.csv", index_col=0).loc["age"]
    one, other = first.xs("age", level=1), second.xs("age", level=1)
    assert agreement.correlation == pytest.approx(one.statistic.corr(other.statistic))
    assert agreement.in_both == ((one.p_fdr < 0.05) & (other.p_fdr < 0.05)).sum()
    assert "Two runs side by side" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_maps_of_two_steps_are_compared_voxel_by_voxel(two_runs, commissure, tmp_path):
    steps = [run / "fit" for run in two_runs(image=True)]
    assert commissure("compare", *steps, "--out", tmp_path / "out")[0] == 0
    expected = np.corrcoef([nib.load(step / "maps/age_t.nii.gz").get_fdata().ravel() for step in steps])[0, 1]
    assert pd.read_csv(tmp_path / "out/fit/agreement.csv", index_col=0).correlation["age"] == pytest.approx(expected)


def test_what_is_no_result_or_would_be_overwritten_is_bad_input(two_runs, commissure, tmp_path):
    first, second = two_runs()

    def refused(*words):
        status, _, error = commissure("compare", *words)
        assert status == 2
        return error

    assert "holds no results" in refused(first, tmp_path / "absent", "--out", tmp_path / "out")
    assert "not an empty folder" in refused(first, second, "--out", first)
    (second / "fit/result.json").write_text("[]")
    assert "cannot be read as results" in refused(first, second, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
