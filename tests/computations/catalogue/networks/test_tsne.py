from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from computations.catalogue.networks.embedding.density import merged_bins
from computations.catalogue.networks.embedding.layout import affinities
from computations.errors import BadInput, Refusal
from computations.result_files import read_summary
from tests.examples.kmeans import blobs
from tests.examples.network_runs import kept, restudied, run
from tests.examples.tsne import example


def places(out, step="map"):
    return kept(out, step, "embedding.csv")[["x", "y"]].to_numpy()


def test_affinities_have_the_perplexity():
    p = affinities(np.random.default_rng(0).exponential(1e6, (5, 60)), 12)
    np.testing.assert_allclose(np.exp(-(p * np.log(p + 1e-300)).sum(axis=1)), 12, rtol=1e-3)


def test_the_map_is_as_trustworthy_as_pooled_tsne_and_shared_across_sites(tmp_path):
    label, x = blobs(450, 20, 6, 1.5, seed=0)
    study = example((label, x), colour_by="site")
    out = run(study, tmp_path)
    pooled = TSNE(random_state=0, max_iter=400).fit_transform(x)
    assert trustworthiness(x, places(out), n_neighbors=10) > trustworthiness(x, pooled, n_neighbors=10) - 0.03
    first = study.split((5, 3, 2)) == 0
    assert KNeighborsClassifier().fit(places(out)[first], label[first]).score(places(out)[~first], label[~first]) > 0.99
    assert read_summary(out / "map")["rounds"] <= 50
    density = pd.read_csv(out / "map/density.csv")
    assert density.people.min() >= 5
    assert density.groupby("group").people.sum().tolist() == [225, 135, 90]
    assert not (out / "map/points.csv").exists()


def test_an_outlier_is_named_at_its_site_alone(tmp_path):
    label, x = blobs(150, 10, 3, 3, seed=1)
    x[17] += 25
    out = run(example((label, x)), tmp_path)
    assert kept(out, "map", "embedding.csv").query("outlier").index.tolist() == ["sub-00017"]
    assert sum("sub-00017" in " ".join(read_summary(folder)["warnings"]) for folder in out.glob("sites/*/map")) == 1
    assert "sub-00017" not in (out / "report.html").read_text()


def test_small_bins_are_merged_and_a_small_group_is_not_shown(tmp_path):
    bins = np.array([[0.0, 0], [1, 0], [10, 0], [11, 0], [20, 0]])
    where, people = merged_bins(bins, np.array([1, 7, 2, 3, 0]), 5)
    assert (where[:, 0].tolist(), people.tolist()) == ([0.5, 10.5], [8, 5])
    out = run(example((np.arange(90) >= 3, blobs(90, 6, 3, 3.0, 0)[1])), tmp_path)
    assert set(pd.read_csv(out / "map/density.csv").group) == {"others"}
    assert "too few people to be shown: first" in read_summary(out / "map")["warnings"][0]


def test_visits_count_as_one_person(tmp_path):
    label, x = blobs(60, 6, 3, 3.0, 0)
    visits = np.repeat(x, 3, axis=0) + np.random.default_rng(0).normal(0, 0.1, (180, 6))
    out = run(replace(example((np.repeat(label, 3), visits)), person=np.arange(180) // 3), tmp_path)
    assert pd.read_csv(out / "map/density.csv").people.sum() == 60


def test_supplied_references_anchor_the_map_in_few_rounds(tmp_path):
    label, x = blobs(290, 6, 3, 3.0, 0)
    public = pd.DataFrame(x[90:]).add_prefix("x_")
    study = example((label[:90], x[:90]), reference="public.csv")
    out = run(replace(study, attachments={"public.csv": public.to_csv}), tmp_path)
    assert trustworthiness(x[:90], places(out)) > 0.9
    assert read_summary(out / "map")["rounds"] < 10


def test_wide_data_is_reduced_first(tmp_path):
    label, x = blobs(60, 1100, 3, 0.5, 0)
    out = run(example((label, x)), tmp_path)
    assert KNeighborsClassifier().fit(places(out), label).score(places(out), label) == 1


def test_points_leave_only_where_the_policy_allows(tmp_path):
    study = example(share_points=True)
    with pytest.raises(Refusal) as refused:
        run(study, tmp_path / "default")
    assert refused.value.code == "individual_points"
    out = run(replace(study, policy={"individual_points": True}), tmp_path / "allowed")
    np.testing.assert_allclose(np.sort(pd.read_csv(out / "map/points.csv").x), np.sort(places(out)[:, 0]))


def test_people_who_are_nearly_all_alike_are_explained(tmp_path):
    label = np.arange(90) % 2
    with pytest.raises(BadInput, match="4 distinct reference points"):
        run(example((label, np.outer(label, [2.0, 3.0]) + 2)), tmp_path)


def test_real_regional_volumes_keep_their_neighbours(shared, tmp_path):
    folder = shared / "schizophrenia"
    out = restudied(
        folder / "study.toml", {"computation": "tsne", "features": "regions", "colour_by": "site"}, tmp_path
    )
    own = kept(out, "step", "embedding.csv")
    x = pd.concat(pd.read_csv(path, index_col=0) for path in folder.glob("*/rois.csv")).loc[own.index]
    assert trustworthiness(x, own[["x", "y"]], n_neighbors=10) > 0.9
