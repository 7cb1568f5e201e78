import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from computations.errors import BadInput
from tests.examples.gwas import Chip
from tests.examples.network_runs import kept, maps_of, match, run
from tests.examples.parallel_ica import PROFILES, example, loadings
from tests.examples.sbm import HEAD


def links(out):
    return pd.read_csv(out / "links/correlations.csv")


def test_the_planted_link_is_found_and_no_other(tmp_path):
    out = run(example(), tmp_path, (6, 3, 3, 4))
    x_order, x_r = match(maps_of(out / "links/maps/x_components.nii.gz", HEAD), HEAD.maps)
    y_order, y_r = match(pd.read_csv(out / "links/y_components.csv").filter(like="Y").to_numpy().T, PROFILES)
    assert min(*x_r, *y_r) > 0.95
    found, own = links(out), kept(out, "links", "loadings.csv")
    (link,) = found[found.linked].itertuples()
    assert (link.x, link.y) == (f"X{x_order[1] + 1}", f"Y{y_order[2] + 1}")
    assert link.correlation > link.uncoupled > 0.6
    np.testing.assert_allclose(found.correlation, [own[row.x].corr(own[row.y]) for row in found.itertuples()])


def test_nothing_is_linked_in_null_data_and_p_is_pearsons(tmp_path):
    out = run(example(loadings(link=0)), tmp_path)
    found, own = links(out), kept(out, "links", "loadings.csv")
    assert not found.linked.any()
    np.testing.assert_allclose(found.p, [pearsonr(own[row.x], own[row.y]).pvalue for row in found.itertuples()])


def test_a_link_through_age_alone_goes_when_age_is_held_constant(tmp_path):
    (x, y), age = loadings(link=0), np.linspace(20, 80, 72)
    x[:, 0] += age / 10
    y[:, 0] += age / 10
    assert links(run(example((x, y)), tmp_path / "plain")).linked.any()
    study = example((x, y), formula="age")
    study.variables["age"], study.values["age"] = {"type": "number"}, age
    out = run(study, tmp_path / "held")
    own, found = kept(out, "links", "loadings.csv"), links(out)
    rest = own - np.vander(age, 2) @ np.polyfit(age, own, 1)
    assert not found.linked.any()
    np.testing.assert_allclose(found.correlation, [rest[row.x].corr(rest[row.y]) for row in found.itertuples()])


def test_too_few_features_for_the_sources_are_explained(tmp_path):
    study = example()
    study.values["markers"] = study.values["markers"][:, :8]
    with pytest.raises(BadInput, match="at least 9 features, and markers has 8"):
        run(study, tmp_path)


def test_a_haplotype_is_linked_with_an_image_however_the_sites_list_its_alleles(tmp_path):
    rng, people = np.random.default_rng(0), 150
    haplotypes = rng.binomial(2, 0.35, (3, people))
    calls = rng.binomial(2, 0.35, (150, people)).astype(np.int8)
    calls[:36] = np.where(rng.random((36, people)) < 0.9, np.repeat(haplotypes, 12, axis=0), calls[:36])
    x = rng.standard_normal((people, 3))
    x[:, 0] += 1.5 * haplotypes[1]

    def other_way_round(site, variants, calls):
        return ([[*v[:3], v[4], v[3]] for v in variants], 2 - calls) if site == "B" else (variants, calls)

    study = example((x, x))
    study.variables["markers"] = {"type": "genotypes"}
    study.values["markers"] = Chip([(1, f"rs{j}", 100 * j + 1, "A", "G") for j in range(150)], calls, other_way_round)
    out = run(study, tmp_path)
    (link,) = links(out).query("linked").itertuples()
    sources = pd.read_csv(out / "links/y_components.csv", index_col="feature")
    assert set(sources[link.y].nlargest(12).index) == {f"rs{j}_A" for j in range(12, 24)}
    own = kept(out, "links", "loadings.csv")
    assert np.corrcoef(own[link.y], haplotypes[1])[0, 1] > 0.95
    assert link.correlation == pytest.approx(own[link.x].corr(own[link.y]))
