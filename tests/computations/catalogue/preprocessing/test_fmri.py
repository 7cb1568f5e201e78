import json

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from computations.catalogue.preprocessing import motion, time_courses
from computations.catalogue.preprocessing.first_level import read_events
from computations.catalogue.preprocessing.fmri import Fmri
from computations.cohort import Volume
from computations.errors import BadInput
from computations.images import write_volume
from tests.examples.heads import Head, rigid

REAL_GRID = np.diag([-4.0, 4, 6, 1])


@pytest.fixture
def real_run(shared):
    return nib.load(shared / "raw/fmri/filtered_func_data.nii.gz").get_fdata(dtype=np.float32)


def blocks(volumes, period):
    """Thirty seconds on, thirty off, through a gamma response that is not the one fitted."""
    seconds = np.arange(0, volumes * period, 0.5)
    response = seconds[:60] ** 5 * np.exp(-seconds[:60])
    return np.convolve(seconds % 60 >= 30, response / response.sum())[int(period) : len(seconds) : int(2 * period)]


def write_events(path):
    path.write_text("onset\tduration\ttrial_type\n" + "".join(f"{30 + 60 * i}\t30\ttap\n" for i in range(4)))


def peak(path):
    image = nib.load(path)
    data = np.nan_to_num(image.get_fdata())
    return nib.affines.apply_affine(image.affine, np.unravel_index(data.argmax(), data.shape)), data.max()


def test_motion_planted_in_a_real_run_is_recovered(real_run):
    planted = np.random.default_rng(0).uniform(-2, 2, (10, 6)) * (np.arange(10) > 0)[:, None]
    centre, volumes = (REAL_GRID @ (31.5, 31.5, 10, 1))[:3], []
    for frame, row in zip(np.moveaxis(real_run, 3, 0), planted, strict=False):
        back = np.linalg.inv(rigid(row[:3], row[3:], centre) @ REAL_GRID)[:3] @ REAL_GRID
        volumes.append(Volume(ndimage.affine_transform(frame, back), REAL_GRID))
    found = motion.parameters(motion.realign(volumes), volumes[0])
    assert np.abs(found[:, :3] - planted[:, :3]).max() < 0.2
    assert np.abs(np.degrees(found[:, 3:]) - planted[:, 3:]).max() < 0.2


def test_framewise_displacement_adds_shifts_and_arcs_of_fifty_millimetres():
    movement = np.array([[0, 0, 0, 0, 0, 0], [0.1, -0.2, 0, 0.002, 0, 0], [0.1, -0.2, 0, 0.002, 0, -0.01]])
    assert motion.framewise_displacement(movement) == pytest.approx([0, 0.4, 0.5])


@pytest.mark.parametrize("direction", ["k", "j-"])
def test_slices_are_brought_to_the_middle_of_the_volume(direction):
    times, starts = np.array([0, 1, 0.5, 1.5]), 2.0 * np.arange(40)
    acquired = np.sin(0.3 * (starts + (times if direction == "k" else times[::-1])[:, None])).astype(np.float32)
    run = Volume(np.moveaxis(np.tile(acquired, (2, 3, 1, 1)), 2, "ijk".index(direction[0])), np.eye(4))
    time_courses.correct_slice_timing(run, {"SliceTiming": times.tolist(), "SliceEncodingDirection": direction}, 2.0)
    assert np.abs(run.data - np.sin(0.3 * (starts + 1)))[..., 2:-2].max() < 0.01


@pytest.mark.parametrize("times", [[0, 1], [0, 500, 1000, 1500], "interleaved"])
def test_slice_times_that_do_not_fit_are_refused(times):
    with pytest.raises(BadInput, match="SliceTiming"):
        time_courses.correct_slice_timing(Volume(np.ones((2, 2, 4, 9)), np.eye(4)), {"SliceTiming": times}, 2.0)


def test_cleaning_keeps_the_band_and_the_mean_and_nothing_of_a_confound():
    seconds, confound = 2.0 * np.arange(300), np.random.default_rng(0).normal(size=(300, 1))
    slow, kept, fast = (np.sin(2 * np.pi * hertz * seconds)[:, None] for hertz in (1 / 300, 0.04, 0.2))
    nuisance = time_courses.nuisance_basis(confound, time_courses.stop_band(300, 2.0, 0.01, 0.1))
    clean = time_courses.cleaned(100 + slow + kept + fast + 3 * (confound - confound.mean()), nuisance)
    assert np.corrcoef(clean.T, kept.T)[0, 1] > 0.98
    assert clean.mean() == pytest.approx(100)
    assert abs(np.corrcoef(clean.T, confound.T)[0, 1]) < 1e-9


def test_a_run_with_nothing_left_after_cleaning_is_refused():
    with pytest.raises(BadInput, match="too few"):
        time_courses.nuisance_basis(np.random.default_rng(0).normal(size=(12, 8)))


def test_a_bad_event_is_named_by_its_line(tmp_path):
    (tmp_path / "events.tsv").write_text("onset\tduration\n1\tn/a\nsoon\t2\n")
    with pytest.raises(BadInput, match="line 3"):
        read_events(tmp_path / "events.tsv")


@pytest.mark.parametrize("settings", [{"low_pass": 0.005}, {"contrasts": {"bold": {"a": 1}}}])
def test_settings_that_contradict_are_refused(settings):
    with pytest.raises(BadInput):
        Fmri.parse({"images": "runs"} | settings, "step")


def test_an_activation_planted_in_a_real_run_is_found(real_run, commissure, tmp_path):
    centre = np.add(ndimage.center_of_mass(real_run[..., 0]), (-10, 0, 3))
    offsets = (np.indices(real_run.shape[:3]).T - centre) * (4, 4, 6)
    real_run *= 1 + 0.03 * (np.linalg.norm(offsets, axis=-1).T < 11)[..., None] * blocks(64, 3)
    write_volume(tmp_path / "run_bold.nii.gz", real_run[..., :40], REAL_GRID, 3.0)
    (tmp_path / "tap.tsv").write_text("onset\tduration\n30\t30\n90\t30\n")
    words = ["--events", tmp_path / "tap.tsv", "--set", "voxel_size=6", "--out", tmp_path / "out"]
    assert commissure("preprocess", "fmri-preprocess", tmp_path / "run_bold.nii.gz", *words)[0] == 0
    (x, y, z), _ = peak(next((tmp_path / "out").glob("sub-*/func/*contrast-task_stat-t_statmap.nii.gz")))
    # It lies 40 mm right of the brain's centre and 18 mm above it, which in MNI space is about here.
    assert np.linalg.norm([x - 44, y + 16, z - 26]) < 15


def test_a_run_goes_through_its_t1_image_to_the_planted_place(commissure, tmp_path):
    t1 = Head(3, 6)
    head = Head(3, 6, pose=rigid((4, -5, 3), (8, 0, -5)))
    signal = head.clean("bold")[..., None] * (1 + 0.04 * head.ball((-42, -24, 52), 12)[..., None] * blocks(42, 3))
    signal[..., :2] *= (1.3, 1.1)
    write_volume(tmp_path / "sub-1_task-tap_bold.nii.gz", head.noisy(signal, 5), rigid((60, 0, -70)) @ head.affine)
    write_volume(tmp_path / "t1.nii.gz", t1.image("T1w"), t1.affine)
    write_events(tmp_path / "sub-1_task-tap_events.tsv")
    sidecar = {"RepetitionTime": 3, "SliceTiming": [1.5] * signal.shape[2]}
    (tmp_path / "sub-1_task-tap_bold.json").write_text(json.dumps(sidecar))
    words = ["--t1", tmp_path / "t1.nii.gz", "--set", "voxel_size=6", "--set", "contrasts={tapping={tap=1}}"]
    status = commissure(
        "preprocess", "fmri-preprocess", tmp_path / "sub-1_task-tap_bold.nii.gz", *words, "--out", tmp_path
    )
    assert status[0] == 0

    def made(name):
        return tmp_path / "sub-1/func" / f"sub-1_task-tap_space-MNI152NLin2009aSym_{name}"

    effect = nib.load(made("contrast-tapping_stat-effect_statmap.nii.gz"))
    active = np.array(np.nonzero(effect.get_fdata() > 2)).mean(axis=1)
    assert np.linalg.norm(nib.affines.apply_affine(effect.affine, active) - (-42, -24, 52)) < 3
    assert peak(made("contrast-tapping_stat-effect_statmap.nii.gz"))[1] == pytest.approx(4, rel=0.25)
    assert peak(made("contrast-tapping_stat-t_statmap.nii.gz"))[1] > 8
    described = json.loads(made("desc-denoised_bold.json").read_text())
    assert (described["NumberOfVolumesDiscardedByUser"], described["SliceTimingCorrected"]) == (2, True)
    assert nib.load(made("desc-denoised_bold.nii.gz")).shape == (31, 37, 31, 40)
    assert np.loadtxt(made("desc-denoised_timeseries.tsv"), skiprows=1).shape == (40, 160)
