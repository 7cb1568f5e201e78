import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

from computations.errors import Refusal
from computations.images import read_volume
from tests.examples.network_runs import kept, maps_of, match, restudied, run
from tests.examples.sbm import HEAD, LOADINGS, example


def test_planted_sources_are_found_and_their_loadings_feed_a_regression(tmp_path):
    study = example(output="loadings")
    study.variables["score"] = {"type": "number"}
    study.values["score"] = LOADINGS[:, 1] + np.random.default_rng(5).normal(0, 0.5, len(LOADINGS))
    study.steps.append({"name": "fit", "computation": "regression", "outcomes": "loadings", "formula": "score"})
    out = run(study, tmp_path)
    maps, loadings = maps_of(out / "sources/maps/components.nii.gz", HEAD), kept(out, "sources", "loadings.csv")
    order, r = match(maps, HEAD.maps)
    assert r.min() > 0.97
    assert np.diag(np.corrcoef(loadings.to_numpy().T[order], LOADINGS.T)[:3, 3:]).min() > 0.95
    t = pd.read_csv(out / "fit/estimates.csv").query("term == 'score'").statistic.to_numpy()
    assert t.argmax() == order[1]

    x = np.array([image[HEAD.brain] for image in study.values["grey"]])
    u, s, v = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    patterns = v[:3] - v[:3].mean(axis=1, keepdims=True)
    assert subspace_angles(patterns.T, maps.T).max() < 1e-5
    np.testing.assert_allclose(loadings @ maps, u[:, :3] * s[:3] @ patterns, atol=1e-6)


def test_more_sources_than_a_third_of_the_people_are_refused(tmp_path):
    with pytest.raises(Refusal, match="needs at least 63 people"):
        run(example(components=21), tmp_path)


def test_real_grey_matter_gives_stable_sources(shared, tmp_path):
    step = {"computation": "sbm", "images": "grey_matter", "components": 4, "mask_threshold": 0.4}
    out = restudied(shared / "grey-matter/study.toml", step, tmp_path)
    assert read_volume(out / "step/maps/components.nii.gz", "").data.shape[3] == 4
    assert pd.read_csv(out / "step/components_summary.csv").stability.median() > 0.9
    assert kept(out, "step", "loadings.csv").shape == (82, 4)
