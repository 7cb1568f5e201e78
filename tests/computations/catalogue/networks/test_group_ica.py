import tracemalloc
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.ndimage import gaussian_filter
from scipy.signal import detrend

from computations.catalogue.networks.ica.back_reconstruction import log_spectra
from computations.catalogue.networks.ica.runs import brain_of
from computations.catalogue.networks.ica.smoothing import smoothed_changes
from computations.errors import BadInput
from computations.images import read_volume, write_volume
from computations.layout import Grid
from portal.local import demo_networks
from tests.examples.group_ica import HEAD, courses, example
from tests.examples.network_runs import kept, maps_of, match, run
from workers.simulator.generated_fmri import Head, Runs, state_correlations
from workers.simulator.simulation import Simulation


def attach(study, field, image):
    return replace(
        study,
        steps=[study.steps[0] | {field: f"{field}.nii.gz"}],
        attachments={f"{field}.nii.gz": lambda path: write_volume(path, image, HEAD.affine)},
    )


def own_files(out, row):
    (path,) = out.glob(f"sites/*/ica/subjects/*sub-{row:05d}_timecourses.csv")
    return pd.read_csv(path).to_numpy(), path.with_name(path.name.replace("timecourses.csv", "maps.nii.gz"))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    study = example(Runs(HEAD, courses(volumes=40), noise=0.5), output="networks", smoothing=0)
    for kind in ("connectivity", "spectra"):
        study.steps.append(
            {"name": kind, "computation": "regression", "outcomes": f"networks.{kind}", "formula": "site"}
        )
    return study.values["rest"], run(study, tmp_path_factory.mktemp("ica"))


def test_components_span_the_pooled_subspace(fitted):
    runs, out = fitted
    reduced = []
    for row in range(len(runs)):
        x = detrend(runs[row][HEAD.brain].T.astype(float), axis=0)
        reduced.append(np.linalg.svd(x - x.mean(axis=1, keepdims=True), full_matrices=False)[2][:13])
    pooled = np.linalg.svd(np.vstack(reduced), full_matrices=False)[2][:3]
    assert subspace_angles(pooled.T, maps_of(out / "ica/maps/components.nii.gz", HEAD).T).max() < 2e-3
    np.testing.assert_array_equal(read_volume(out / "ica/maps/mask.nii.gz", "").data, HEAD.brain)


@pytest.mark.filterwarnings("ignore")
def test_maps_are_recovered_at_least_as_well_as_by_canica(fitted):
    from nilearn.decomposition import CanICA

    runs, out = fitted
    images = [nib.Nifti1Image(runs[row], HEAD.affine) for row in range(len(runs))]
    mask = nib.Nifti1Image(HEAD.brain.astype(np.uint8), HEAD.affine)
    pooled = CanICA(n_components=3, mask=mask, random_state=0).fit(images).components_img_.get_fdata()[HEAD.brain].T
    ours = match(maps_of(out / "ica/maps/components.nii.gz", HEAD), HEAD.maps)[1]
    assert ours.min() > 0.98
    assert np.median(ours) >= np.median(match(pooled, HEAD.maps)[1])
    assert pd.read_csv(out / "ica/components.csv").stability.min() > 0.95


def test_each_site_keeps_its_subjects_maps_courses_and_connectivity(fitted):
    runs, out = fitted
    order = match(maps_of(out / "ica/maps/components.nii.gz", HEAD), HEAD.maps)[0]
    found, maps = own_files(out, 7)
    assert np.diag(np.corrcoef(found[:, order].T, detrend(runs.series[7], axis=0).T)[:3, 3:]).min() > 0.95
    assert np.diag(np.corrcoef(maps_of(maps, HEAD)[order], HEAD.maps)[:3, 3:]).min() > 0.75
    connectivity = kept(out, "ica", "connectivity.csv")
    np.testing.assert_allclose(connectivity.iloc[7], np.arctanh(np.corrcoef(found.T)[np.triu_indices(3, 1)]))
    np.testing.assert_allclose(np.load(out / "ica/connectivity.npy")[0, 1], np.tanh(connectivity["IC1-IC2"].mean()))
    assert pd.read_csv(out / "spectra/estimates.csv").outcome.nunique() == 3 * 7
    assert pd.read_csv(out / "connectivity/estimates.csv").outcome.nunique() == 3


@pytest.mark.parametrize("repetition_time", [0.8, 3.0])
def test_spectra_use_the_same_bands_at_any_repetition_time(repetition_time):
    wave = np.sqrt(2) * np.sin(2 * np.pi * 0.06 * np.arange(0, 600, repetition_time))[:, None]
    spectrum = log_spectra(wave, repetition_time)[0]
    assert spectrum.argmax() == 2
    assert 0.02 * 10 ** spectrum[2] == pytest.approx(1, rel=0.05)
    assert np.isnan(log_spectra(wave, None)).all()


def test_a_rough_template_is_drawn_to_the_true_networks_in_its_own_order(tmp_path):
    rough = (HEAD.maps > 0.3)[::-1] + 0.25 * HEAD.maps[[0, 2, 1]]
    out = run(attach(example(), "template", HEAD.image(rough)), tmp_path)
    order, r = match(maps_of(out / "ica/maps/components.nii.gz", HEAD), HEAD.maps)
    assert order.tolist() == [2, 1, 0]
    assert r.min() > max(0.97, match(rough, HEAD.maps)[1].max())
    assert match(own_files(out, 0)[0].T, detrend(courses()[0], axis=0).T)[1].min() > 0.95


def test_smoothing_equals_scipys_and_ignores_what_is_outside_the_brain():
    image = Runs(HEAD, courses())[0].astype(float)
    changes = image - image.mean(axis=3, keepdims=True)
    sigmas = 25 / 2.35482 / np.array([16, 12, 20])
    brain, grid = HEAD.brain.ravel(order="F"), Grid.of(HEAD.shape, np.diag([16, 12, 20, 1]))
    expected = gaussian_filter(changes, [*sigmas, 0], mode="constant").reshape(-1, 24, order="F")[brain].T
    series = np.where(brain, image.reshape(-1, 24, order="F").T, np.nan)
    found = smoothed_changes(series, series.mean(axis=0), brain, grid, 25)
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=1e-3)


def test_the_brain_is_found_in_noise_and_in_series_without_a_mean():
    series = Runs(HEAD, courses())[0].reshape(-1, 24).T.astype(np.float32)
    brain = HEAD.brain.ravel()
    noisy = series + np.random.default_rng(0).rayleigh(20, series.shape)
    np.testing.assert_array_equal(brain_of(noisy, None)[0], brain)
    np.testing.assert_array_equal(brain_of(series - series.mean(axis=0), None)[0], brain)


def test_voxels_of_a_few_people_are_left_out_and_gaps_do_no_harm(tmp_path):
    runs = [Runs(HEAD, courses(), 0.2)[row].astype(np.float32) for row in range(60)]
    for image in runs[:3]:
        image[0, 0, 0] = 900 + np.arange(24) % 5
        image[5, 6, 5, 3] = np.nan
    out = run(attach(example(runs), "mask", np.ones(HEAD.shape, bool)), tmp_path)
    np.testing.assert_array_equal(read_volume(out / "ica/maps/mask.nii.gz", "").data, HEAD.brain)
    assert match(maps_of(out / "ica/maps/components.nii.gz", HEAD), HEAD.maps)[1].min() > 0.98


def test_a_sites_memory_does_not_grow_with_its_runs(tmp_path):
    head, held = Head((16, 18, 16), networks=3), []

    class Measuring(Simulation):
        def exchange(self, frames):
            replies = super().exchange(frames)
            held[-1] = max(held[-1], tracemalloc.get_traced_memory()[0])
            return replies

    for people in (30, 90):
        held.append(0)
        tracemalloc.start()
        try:
            run(example(Runs(head, courses(people))), tmp_path / str(people), (1, 1, 1), Measuring)
        finally:
            tracemalloc.stop()
    one_reduced_run = 13 * head.brain.sum() * 4
    assert held[1] - held[0] < 6 * one_reduced_run


@pytest.mark.parametrize(
    ("study", "complaint"),
    [
        (lambda: example(components=30), r"the run of sub-\d+ has 24 volumes, but 30 components need 32"),
        (lambda: example([HEAD.image(HEAD.brightness)] * 60), "1 volumes|one volume|3-D"),
        (lambda: attach(example(), "template", HEAD.image(HEAD.maps[:2])), "components is 3, but .* holds 2"),
        (lambda: attach(example(), "template", HEAD.image(HEAD.maps * [[1], [0], [1]])), "map 2 of .* is flat"),
    ],
    ids=["short runs", "3-D images", "another number of maps", "a flat map"],
)
def test_unfit_input_is_explained(tmp_path, study, complaint):
    with pytest.raises(BadInput, match=complaint):
        run(study(), tmp_path)


@pytest.mark.parametrize("preference", [5, 1], ids=["planted", "null"])
def test_the_demo_goes_from_fmri_to_the_group_difference(tmp_path, preference):
    study = demo_networks.example(preference=preference, shape=(14, 16, 14))
    out, head = run(study, tmp_path), study.values["rest"].head
    order, r = match(maps_of(out / "networks/maps/components.nii.gz", head), head.maps)
    assert r.min() > 0.95
    upper = np.triu_indices(head.networks, 1)
    states = np.load(out / "states/states.npy")[:, order][:, :, order]
    partners, r = match(states[:, *upper], state_correlations(head.networks, demo_networks.STATES)[:, *upper])
    assert r.min() > 0.95
    found = pd.read_csv(out / "states/estimates.csv", index_col="outcome").query("term == 'diagnosis[patient]'")
    if preference == 1:
        assert found.p_fdr.min() > 0.05
    else:
        assert found.statistic[f"occupancy_{partners[0] + 1}"] > 4
