import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import ndimage, stats
from statsmodels.stats.multitest import multipletests

from computations.catalogue.statistics.clusters import find_clusters
from computations.catalogue.statistics.random_fields import RandomField
from computations.errors import BadInput
from computations.images import write_volume
from workers.simulator.generated import Example

SHAPE, FWHM = (24, 26, 20), np.array([3.0, 4.0, 3.5])


def smooth_noise(rng, count, shape=SHAPE, fwhm=FWHM):
    noise = ndimage.gaussian_filter(rng.normal(size=(count, *shape)), (0, *fwhm / np.sqrt(8 * np.log(2))), mode="wrap")
    return noise / noise.std()


def example(images, **parameters):
    rng = np.random.default_rng(1)
    step = {"name": "fit", "computation": "regression", "outcomes": "maps", "formula": "age + sex"}
    variables = {
        "age": {"type": "number"},
        "sex": {"type": "category", "levels": ["m", "f"]},
        "maps": {"type": "image"},
    }
    values = {"age": rng.normal(size=len(images)), "sex": np.resize(["m", "f"], len(images)), "maps": images}
    return Example(variables, [step | parameters], values)


def test_planted_clusters_and_the_smoothness_are_found(run):
    study = example(smooth_noise(np.random.default_rng(0), 48), random_field=True)
    study.values["maps"][:, 4:10, 4:10, 4:10] += 1.2 * study.values["age"][:, None, None, None]
    study.values["maps"][:, 15:20, 15:20, 12:17] -= 1.2 * study.values["age"][:, None, None, None]
    found = run(study)
    assert_allclose(found.table("smoothness", ["voxels"]).iloc[0, :3], 3 * FWHM, rtol=0.02)
    clusters = found.table("clusters", ["term", "cluster"])
    surviving = clusters[clusters.p_fwe_cluster < 0.05]
    assert list(surviving.index) == [("age", 1), ("age", 2)]
    assert list(np.sign(surviving.peak_t)) == [1, -1]
    t, numbers = found.map("age_t"), found.map("age_clusters")
    for (_, number), row in surviving.iterrows():
        peak = tuple(int(row[axis] / 3) for axis in "xyz")
        assert (numbers[peak], (numbers == number).sum()) == (number, row.voxels)
        assert_allclose([t[peak], found.map("age_p_fwe")[peak]], [row.peak_t, row.p_fwe_peak])
    assert (numbers[5:9, 5:9, 5:9] == 1).all()
    assert ((numbers > 0) == (found.map("age_p") < 0.0001)).all()


def test_a_cluster_counts_for_less_where_the_noise_is_smoother(run):
    rng = np.random.default_rng(0)
    rough, smooth = (smooth_noise(rng, 48, (16, 16, 16), np.full(3, fwhm)) for fwhm in (2.5, 6))
    study = example(np.concatenate([rough, smooth], axis=1), random_field=True, cluster_p=0.001)
    for start in (6, 22):
        study.values["maps"][:, start : start + 3, 6:9, 6:9] += 0.9 * study.values["age"][:, None, None, None]
    clusters = run(study).table("clusters", ["term"]).loc["age"].iloc[:2].sort_values("x")
    assert abs(clusters.voxels.diff().iloc[1]) <= 3
    assert clusters.p_fwe_cluster.iloc[0] < 0.05 < clusters.p_fwe_cluster.iloc[1]


def test_smoothness_is_not_summed_over_voxels_that_few_people_share(run):
    rng = np.random.default_rng(0)
    lesions = rng.random((60, 4, 4, 4)) * (rng.random((60, 4, 4, 4)) < 0.2)
    with pytest.raises(BadInput, match="zero for most people"):
        run(example(lesions, random_field=True))


def test_resels_of_a_box_are_its_intrinsic_volumes():
    a, b, c = (np.array(SHAPE) - 1) / FWHM
    assert_allclose(
        RandomField(np.ones(SHAPE, bool), FWHM, 20).resels, [1, a + b + c, a * b + a * c + b * c, a * b * c]
    )


def test_the_expected_euler_characteristic_is_that_of_simulated_t_fields():
    rng, fwhm, shape = np.random.default_rng(0), np.full(3, 6.0), (24, 24, 24)
    noise = smooth_noise(rng, 600, shape, fwhm)
    fields = [stats.ttest_1samp(noise[rng.choice(600, 12, replace=False)], 0).statistic for _ in range(300)]
    counted = np.mean([RandomField(sign * t > 3.5, fwhm, 11).resels[0] for t in fields for sign in (1, -1)])
    assert 2 * counted == pytest.approx(RandomField(np.ones(shape, bool), fwhm, 11).expected_clusters(3.5), rel=0.15)


def test_family_wise_error_on_null_fields_stays_within_five_percent():
    rng, people, tests = np.random.default_rng(0), 40, 400
    noise, field = smooth_noise(rng, people).reshape(people, -1), RandomField(np.ones(SHAPE, bool), FWHM, people - 1)
    covariates = rng.normal(size=(tests, people))
    r = (covariates / np.linalg.norm(covariates, axis=1, keepdims=True)) @ (noise / np.linalg.norm(noise, axis=0))
    fields = r * np.sqrt((people - 1) / (1 - r**2))
    largest = [
        np.bincount(find_clusters(t.reshape(SHAPE), field.height(0.001)).ravel())[1:].max(initial=0) for t in fields
    ]
    for p in (field.peak_p(np.abs(fields).max(axis=1)), field.cluster_p(np.array(largest), 0.001)):
        assert 2 <= (p < 0.05).sum() <= stats.binom.ppf(0.95, tests, 0.05)


def test_maps_of_every_option_equal_statsmodels_and_skip_voxels_that_few_have(run):
    images = np.random.default_rng(0).normal(size=(60, 4, 3, 2))
    images[4:, 0, 0, 0], images[:, 1, 0, 0], images[7, 2, 0, 0] = 0, 3, np.nan
    options = {"robust": "HC3", "extra_maps": ["se", "p_holm", "cohens_d"], "per_site": "age", "mask": "mask.nii.gz"}
    study = example(images, contrasts={"both": ["age", "sex"]}, **options)
    mask = np.arange(24).reshape(4, 3, 2) != 23
    study.attachments = {"mask.nii.gz": lambda path: write_volume(path, mask.copy(), study.affine)}
    found = run(study)
    tested = mask.copy()
    tested[:3, 0, 0] = False
    assert (found.map("mask") == tested).all()
    x = sm.add_constant(np.column_stack([study.values["age"], study.values["sex"] == "f"]))
    fits = [sm.OLS(y, x).fit(cov_type="HC3", use_t=True) for y in images[:, tested].T]
    assert_allclose(found.map("age_se")[tested], [fit.bse[1] for fit in fits])
    assert_allclose(found.map("both_f")[tested], [fit.fvalue for fit in fits])
    assert_allclose(found.map("age_p_holm")[tested], multipletests([fit.pvalues[1] for fit in fits], method="holm")[1])
    at_b = (found.people.site == "B").to_numpy()
    assert_allclose(found.map("age_at_B_estimate")[tested], np.linalg.lstsq(x[at_b], images[at_b][:, tested])[0][1])
    for name in found.summary["maps"]:
        stem = name.removeprefix("maps/").removesuffix(".nii.gz")
        assert (found.map(stem)[~tested] == ("p" in stem.split("_"))).all(), stem
    assert "maps/age_cohens_d.nii.gz" not in found.summary["maps"]
