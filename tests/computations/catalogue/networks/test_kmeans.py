import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import orth
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from computations.catalogue.networks.clustering import lloyd, span
from computations.errors import BadInput, Refusal
from computations.result_files import read_summary
from tests.examples.kmeans import blobs, example
from tests.examples.network_runs import kept, run


def centres(out, name="centres"):
    return pd.read_csv(out / f"groups/{name}.csv").filter(like="cluster_").to_numpy().T


def with_start(study, text):
    steps = [study.steps[0] | {"start": "start.csv"}]
    return replace(study, steps=steps, attachments={"start.csv": lambda path: path.write_text(text)})


@pytest.mark.parametrize("supplied", [False, True], ids=["drawn start", "supplied start"])
def test_centres_equal_scikit_learn_up_to_the_last_step(tmp_path, supplied):
    x = blobs(1500, 6, 4, 0.5, seed=1)[1] * [1, 1, 1, 1, 1, 2] + 1000
    study = example(x, clusters=4, elbow=0)
    if supplied:
        start = pd.DataFrame(1000 + np.eye(4, 6), columns=[f"X_{j}" for j in range(6)])
        study = with_start(study, start.iloc[:, ::-1].to_csv())
    out = run(study, tmp_path)
    fit = pd.read_csv(out / "groups/fit.csv").iloc[0]
    pooled = KMeans(4, init=centres(out, "start"), max_iter=fit.iterations, tol=0).fit(x)
    assert fit.iterations > 2
    np.testing.assert_allclose(centres(out), pooled.cluster_centers_, rtol=1e-12)
    behind = KMeans(4, init=centres(out, "start"), max_iter=fit.iterations - 1, tol=0).fit(x).labels_
    assert fit.inertia == pytest.approx(((x - pooled.cluster_centers_[behind]) ** 2).sum(), rel=1e-9)
    np.testing.assert_array_equal(kept(out, "groups", "clusters.csv").cluster - 1, pooled.labels_)


def test_drawn_starts_are_nobody_and_lead_to_the_planted_clusters(tmp_path):
    label, x = blobs(300, 20, 6, 1.5, seed=2)
    out = run(example(x, clusters=6, restarts=10, elbow=8), tmp_path)
    assert adjusted_rand_score(label, kept(out, "groups", "clusters.csv").cluster) == 1
    assert np.linalg.norm(centres(out, "start")[:, None] - x, axis=2).min() > 1
    elbow = pd.read_csv(out / "groups/elbow.csv", index_col="clusters").inertia
    assert elbow[1] == pytest.approx(((x - x.mean(axis=0)) ** 2).sum())
    assert elbow.is_monotonic_decreasing
    assert elbow[6] < 0.8 * elbow[5]


def test_correlation_distance_ignores_each_subjects_level_and_gain(tmp_path):
    label, x = blobs(120, 12, 3, 2, seed=3)
    rng = np.random.default_rng(0)
    x = x * rng.uniform(0.2, 5, (120, 1)) + rng.normal(0, 50, (120, 1))
    out = run(example(x, distance="correlation"), tmp_path)
    found = kept(out, "groups", "clusters.csv").cluster
    assert adjusted_rand_score(label, found) == 1
    np.testing.assert_allclose(centres(out), pd.DataFrame(x).groupby(found.to_numpy()).mean(), rtol=1e-10)


def test_standardising_keeps_a_large_unit_from_deciding(tmp_path):
    label, x = blobs(120, 8, 3, 4, seed=4)
    x = np.column_stack([x, np.random.default_rng(0).normal(0, 1e6, 120)])
    out = run(example(x, standardise=True), tmp_path)
    assert adjusted_rand_score(label, kept(out, "groups", "clusters.csv").cluster) == 1


def isolated(released, person):
    """Whether a combination of these indicators is zero but for 1 to 4 people, by search through all such groups."""
    axes = orth(np.transpose(released).astype(float))
    own = [axes[person == one] for one in np.unique(person)]
    # Such a group's rows have a singular value of 1, so only those with the longest rows need to be tried.
    lengths = np.array([np.linalg.norm(rows, 2) ** 2 for rows in own])
    likely = np.flatnonzero(lengths + np.sort(lengths)[-3:].sum() > 0.999)
    groups = itertools.combinations(likely[np.argsort(-lengths[likely])], min(4, len(likely))) if len(likely) else []
    return any(np.linalg.norm(np.vstack([own[i] for i in group]), 2) > 1 - 1e-9 for group in groups)


@pytest.mark.parametrize(("people", "visits", "seed"), [(100, 1, 0), (100, 1, 1), (150, 1, 3), (150, 3, 3)])
def test_no_combination_of_released_totals_covers_a_few_people(tmp_path, monkeypatch, people, visits, seed):
    """Memberships are rebuilt from the centres that were sent, without the method's own bookkeeping.

    On the first three, totals that differ two by two by at least five people combine to sums over one to three.
    """
    x, released, asked = blobs(people * visits, 2, 3, 1, seed)[1], [], {}
    person, original = np.arange(len(x)) // visits, lloyd.Sites.sum

    def watch(sites, step, *args, **kwargs):
        asked[step] = args
        if step is lloyd.cluster_sums:
            for centres in itertools.compress(asked[lloyd.cluster_counts][1], asked[lloyd.leverage_counts][0][args[0]]):
                nearest = np.linalg.norm((x - x.mean(axis=0))[:, None] - centres, axis=2).argmin(axis=1)
                released.extend(nearest == j for j in range(len(centres)))
        return original(sites, step, *args, **kwargs)

    monkeypatch.setattr(lloyd.Sites, "sum", watch)
    run(replace(example(x, clusters=3, restarts=10, elbow=8), person=person), tmp_path)
    assert len(released) >= 6
    assert not isolated(released, person)


def exposure_after(*runs):
    known, person = span.Span.empty(len(runs[0])), np.arange(len(runs[0]))
    for labels in runs:
        proposal = span.Proposal(known, labels[None], [labels.max() + 1])
        remainder = span.Remainder(proposal, proposal.overlaps())
        every = np.ones(labels.max() + 1, bool)
        leverages, known = remainder.leverages(every, person, 4), remainder.released(every)
    return span.exposure(span.on_ladder(leverages, 4), 4)


@pytest.mark.parametrize(("strays", "safe"), [(0, True), (1, False), (4, False), (6, True)])
def test_a_cluster_that_two_others_almost_add_up_to_is_judged_by_the_rest(strays, safe):
    three = np.arange(180) // 60
    two = (np.arange(180) >= 120 + strays).astype(int)
    finer = np.where(np.arange(180) < 150, three, 3)
    assert (exposure_after(finer, two) <= 1) == safe
    assert isolated([*(finer == np.c_[:4]), *(two == np.c_[:2])], np.arange(180)) != safe


def test_the_elbow_is_near_the_inertia_but_not_linear_in_the_totals(tmp_path):
    label, x = blobs(600, 5, 3, 6, seed=8)
    x += 60 * np.eye(5)[0] * (label == 2)[:, None]
    elbow = pd.read_csv(run(example(x), tmp_path) / "groups/elbow.csv", index_col="clusters").inertia
    exact = sum(((x[side] - x[side].mean(axis=0)) ** 2).sum() for side in (label == 2, label != 2))
    assert 1e-5 < abs(elbow[2] / exact - 1) < 0.01


def test_leverages_of_people_with_several_points_equal_those_of_the_projection():
    rng, known, person = np.random.default_rng(0), span.Span.empty(90), np.arange(90) // 6
    runs = rng.integers(3, size=(4, 90))
    runs[0, ::2], runs[2] = span.OUTSIDE, runs[1]
    for labels in (runs[:1], runs[1:3], runs[3:]):
        proposal = span.Proposal(known, labels, [3] * len(labels))
        remainder = span.Remainder(proposal, proposal.overlaps())
        every = np.ones(3 * len(labels), bool)
        found, known = remainder.leverages(every, person, 4), remainder.released(every)
    axes = orth(np.vstack([run == np.c_[:3] for run in runs]).T.astype(float))
    np.testing.assert_allclose(found, [np.linalg.norm(axes[person == one], 2) ** 2 for one in range(15)])


def test_five_people_may_form_a_cluster_and_four_may_not():
    assert exposure_after(1 * (np.arange(50) < 5)) <= 1 < exposure_after(1 * (np.arange(50) < 4))


def test_a_site_refuses_totals_that_the_counts_forbid(tmp_path, monkeypatch):
    monkeypatch.setattr(lloyd, "exposure", lambda *_: 0)
    with pytest.raises(Refusal, match="could combine to a sum over fewer than 5"):
        run(example(blobs(200, 4, 4, 0.3, seed=6)[1], clusters=4), tmp_path)


def test_a_cluster_of_two_outliers_is_never_released(tmp_path):
    x = blobs(90, 3, 1, 0, seed=7)[1]
    x[:2] += 50
    with pytest.raises(Refusal, match="at least 5 people each"):
        run(with_start(example(x, clusters=2), "x_0,x_1,x_2\n0,0,0\n50,50,50\n"), tmp_path)


def test_constant_and_rare_columns_are_left_out_and_named(tmp_path):
    x = np.column_stack([blobs(90, 4, 3, 3, seed=0)[1], np.full(90, 7.0), np.r_[3.5, 2.5, np.zeros(88)]])
    out = run(example(x), tmp_path)
    assert np.isnan(centres(out)[:, 4:]).all()
    assert np.isfinite(centres(out)[:, :4]).all()
    assert all(name in " ".join(read_summary(out / "groups")["warnings"]) for name in ("x_4", "x_5"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "has 0 rows"),
        ("x_0,x_1\n1,2\n", "has no column x_2"),
        ("x_0,x_1,x_2,x_3,x_4\n1,2,3,4,5\n1,forty,3,4,5\n", 'x_1: "forty" in row 3 of start.csv'),
        ("x_0,x_1,x_2,x_3,x_4\n1,2,3,4,5\n", "has 1 centres, but clusters is 3"),
    ],
)
def test_a_bad_start_is_explained(tmp_path, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        run(with_start(example(), text), tmp_path)
