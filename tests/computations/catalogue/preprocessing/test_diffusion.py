import nibabel as nib
import numpy as np
import pytest

from computations.catalogue.preprocessing import eddy, motion, tensors
from computations.catalogue.preprocessing.scans import Scan
from computations.catalogue.preprocessing.tracking import track
from computations.cohort import Volume
from computations.errors import BadInput
from computations.images import write_volume
from tests.examples.heads import DIRECTIONS, Head, rigid, write_series


def test_tensors_of_a_real_scan_are_dipys(shared):
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    files = {"image": shared / "raw/dwi/dwi.nii.gz"} | {one: shared / f"raw/dwi/dwi.{one}" for one in ("bval", "bvec")}
    run = Scan(files).read(dimensions=4)
    gradients = eddy.read_gradients(files["bval"], files["bvec"], run)
    signals = run.data[run.data[..., 0] > 2 * run.data[..., 0].mean()][::5]
    expected = TensorModel(gradient_table(gradients.strengths, bvecs=gradients.directions)).fit(signals.astype(float))

    field = tensors.fit_tensors(signals.T, gradients.design())
    values = tensors.eigenvalues(field)
    for name, found in tensors.scalars(values).items():
        np.testing.assert_allclose(found, getattr(expected, name), rtol=1e-3, atol=1e-3 if name == "fa" else 1e-8)
    alike = np.abs((tensors.principal_directions(field, values).T * expected.evecs[..., 0]).sum(axis=1))
    assert alike[expected.fa > 0.1].min() > 0.9999


@pytest.mark.parametrize("first_moves", [False, True])
def test_planted_motion_and_eddy_currents_are_recovered_and_gradients_turn(first_moves):
    still, directions = Head(size=5), DIRECTIONS[:14]
    shifted = rigid((3, 0, -3)) if first_moves else np.eye(4)
    poses = [np.eye(4), *[shifted] * 7, *[rigid((1.5, -1, 1), (2, 0, 4)) @ shifted] * 7]
    volumes, planted = [Volume(still.image("b0").astype(np.float32), still.affine)], [np.eye(4)]
    for direction, pose in zip(directions, poses[1:], strict=True):
        currents = np.eye(4)
        currents[1] += (*(0.015 * direction), 1.5 * direction[1])
        planted.append(currents @ pose)
        head = Head(size=5, pose=planted[-1])
        signal = head.diffusion([direction @ pose[:3, :3]])[..., 0]
        volumes.append(Volume(still.noisy(signal, 5).astype(np.float32), head.affine))
    gradients = eddy.Gradients(np.array([0, *[1000] * 14]), np.vstack([np.zeros(3), directions]))

    found = eddy.estimate_distortions(volumes, gradients, 1)
    brain = np.vstack([still.points[:, still.white > 0.5], np.ones((still.white > 0.5).sum())])
    errors = np.linalg.norm((np.array(found) - planted) @ brain, axis=1).mean(axis=1)
    assert errors.max() < 5 / 4 < 4 < np.linalg.norm((planted[-1] - np.eye(4)) @ brain, axis=0).mean()
    turned = gradients.turned(eddy.head_motion(found, gradients, volumes[0], 1)).directions[1:]
    seen = np.array([direction @ pose[:3, :3] for direction, pose in zip(directions, poses[1:], strict=True)])
    assert np.degrees(np.linalg.norm(turned - seen, axis=1)).max() < 0.7


def test_gradient_files_mean_the_same_whichever_way_the_image_is_stored(tmp_path):
    np.savetxt(tmp_path / "a.bval", [[0] + [1000] * 16])
    np.savetxt(tmp_path / "a.bvec", np.vstack([np.zeros(3), DIRECTIONS]).T)
    for x in (2, -2):
        run = Volume(np.zeros((8, 8, 8, 17)), np.diag([x, 2, 2, 1]))
        found = eddy.read_gradients(tmp_path / "a.bval", tmp_path / "a.bvec", run)
        np.testing.assert_allclose(found.directions[1:], DIRECTIONS * (-1, 1, 1), atol=1e-12)


@pytest.mark.parametrize(
    ("strengths", "vectors", "complaint"),
    [
        ([0] + [1000] * 15, DIRECTIONS, "17 volumes, but a.bval has 16"),
        ([1000] * 17, DIRECTIONS, "some near zero"),
        ([0] + [1000] * 16, DIRECTIONS / 2, "no unit vector"),
        ([0] + [1000] * 16, np.tile(DIRECTIONS[:4], (4, 1)), "six independent directions"),
    ],
)
def test_unusable_gradients_are_named(tmp_path, strengths, vectors, complaint):
    np.savetxt(tmp_path / "a.bval", [strengths])
    np.savetxt(tmp_path / "a.bvec", np.vstack([np.zeros(3), vectors]).T)
    with pytest.raises(BadInput, match=complaint):
        eddy.read_gradients(tmp_path / "a.bval", tmp_path / "a.bvec", Volume(np.zeros((8, 8, 8, 17)), np.eye(4)))


def test_a_streamline_follows_a_half_circle_to_both_ends():
    x, y, _ = np.indices((40, 24, 5)) * 2.0 - np.reshape([40, 4, 0], (3, 1, 1, 1))
    radius = np.hypot(x, y) + 1e-9
    (u, v), inside = (-y / radius, x / radius), (np.abs(radius - 30) < 6) & (y >= 0)
    parts = [0.3 + 1.4 * u * u, 1.4 * u * v, 0.3 + 1.4 * v * v, 0 * u, 0 * u, 0.3 + 0 * u]
    field = [Volume(1e-3 * part * inside, rigid((-40, -4, 0)) @ np.diag([2, 2, 2, 1])) for part in parts]
    (line,) = track(field, np.array([[0.0, 0], [30, 5], [4, 4]]), 0.2, 45)
    assert np.abs(np.hypot(*line.T[:2]) - 30).max() < 1
    assert sorted(line[[0, -1], 0].round(-1)) == [-30, 30]
    assert np.linalg.norm(np.diff(line, axis=0), axis=1) == pytest.approx(1, abs=1e-3)


def test_a_series_gives_the_planted_tensors_and_joins_left_to_right(commissure, tmp_path):
    head = Head(size=6)
    write_series(tmp_path / "sub-7_dwi.nii.gz", head, head.diffusion(DIRECTIONS), DIRECTIONS)
    halves = np.broadcast_to(np.array([4, 9], np.uint8).repeat(10)[:, None, None], (20, 24, 20))
    write_volume(tmp_path / "halves.nii.gz", halves, rigid((-95, -130, -80)) @ np.diag([10, 10, 10, 1]))
    settings = ["--set", "voxel_size=8", "--set", "seeds=500", "--set", f"atlas={tmp_path / 'halves.nii.gz'}"]
    assert commissure("preprocess", "dti", tmp_path / "sub-7_dwi.nii.gz", "--out", tmp_path / "out", *settings)[0] == 0

    def made(name):
        return tmp_path / "out/sub-7/dwi" / f"sub-7_{name}"

    pure = head.white > 0.97
    for name, planted in {"fa": 0.8, "md": 0.77e-3, "ad": 1.7e-3, "rd": 0.3e-3}.items():
        found = nib.load(made(f"model-tensor_param-{name}_dwimap.nii.gz")).get_fdata()[pure]
        assert np.median(found) == pytest.approx(planted, rel=0.06, abs=6e-5)
    assert np.abs(nib.load(made("model-tensor_param-v1_dwimap.nii.gz")).get_fdata()[pure, 0]).min() > 0.99
    counts = np.loadtxt(made("model-tensor_meas-count_relmat.tsv"), skiprows=1, usecols=(1, 2), delimiter="\t")
    assert counts[0, 1] == counts[1, 0] > 25
    assert np.triu(counts).sum() == len(nib.streamlines.load(made("model-tensor_streamlines.tck")).streamlines)
    movement = np.loadtxt(made("desc-confounds_timeseries.tsv"), skiprows=1)[:, :6]
    assert motion.framewise_displacement(movement).mean() < 0.6
