"""Raw scans to derivatives, beside ANTsPy. Small has coarse scans and maps; large has usual scans and the defaults.

Time grows with the number of scans on both sides, so each site has only one: the same head, with fresh noise.
"""

import json
import os
from dataclasses import replace

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.trial import Peer, Trial, at_least, script, within
from computations.images import write_volume
from tests.examples.heads import Head, rigid, write_series
from workers.simulator.generated import Example

SITE_OF_SCAN = [0, 1, 2]
FIRST = "A/sub-00000.nii.gz"
"""The scan that the peer takes."""
ANTS = ("antspyx", "nilearn", "dipy")


def load(path):
    return nib.load(path).get_fdata(dtype=np.float32)


def made(out, ending):
    return min(out.glob(f"sites/A/prepare/sub-00000/*/*_{ending}"), key=lambda path: len(path.name))


def dice(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def report(printed):
    return json.loads(printed.splitlines()[-1])


def for_all_scans(timing):
    """As if the peer kept every core busy with scans of their own."""
    one = report(timing.output)
    work = one["cpu_seconds"] * len(SITE_OF_SCAN) / min(len(os.sched_getaffinity(0)), len(SITE_OF_SCAN))
    return replace(timing, seconds=timing.seconds - one["seconds_spent"] + work)


def trial(folder, computation, head, write, voxel_size, peer, agreement):
    def scans(site, rows, ids):
        for key in ids:
            write(site / f"{key}.nii.gz")
        return {"files": "{subject}.nii.gz"}

    step = {"name": "prepare", "computation": computation, "images": "scans", "voxel_size": voxel_size}
    example = Example(
        variables={"age": {"type": "number"}, "scans": {"type": "image"}},
        steps=[step | {"output": "prepared"}],
        values={"age": [30, 40, 50], "scans": scans},
        policy={"min_cohort": 1, "min_cell": 1},
    )
    study = example.write(folder, SITE_OF_SCAN)
    write_volume(folder / "mask.nii.gz", head.grey + head.white + head.fluid > 0.5, head.affine)

    def checked(out, printed):
        within("scans without derivatives", len(SITE_OF_SCAN) - len(list(out.glob("sites/*/prepare/sub-*"))), 0)
        return agreement(out, printed)

    command = script(
        "preprocessing_ants", computation.partition("-")[0], FIRST, "mask.nii.gz", voxel_size, requirements=ANTS
    )
    size = f"{len(SITE_OF_SCAN)} scans of {'×'.join(map(str, nib.load(folder / FIRST).shape))}, to {voxel_size} mm"
    return Trial(size, study, [Peer(peer, command, checked, scaled=for_all_scans)])


def wandering(rng, head, volumes):
    """The volumes as a restless head gives them, and how far each has moved the grid's middle voxel."""
    poses = np.cumsum(rng.normal(0, 0.06, (volumes.shape[3], 6)), axis=0) + rng.normal(0, 0.15, (volumes.shape[3], 6))
    poses[0], centre = 0, nib.affines.apply_affine(head.affine, np.array(head.grey.shape) // 2)
    moved = np.empty(volumes.shape, np.float32, order="F")
    for index, pose in enumerate(poses):
        matrix = np.linalg.inv(rigid(pose[:3], pose[3:], centre) @ head.affine) @ head.affine
        ndimage.affine_transform(volumes[..., index], matrix[:3], output=moved[..., index], order=1)
    return moved, poses[:, :3]


def vbm(folder, rng, large):
    head = Head(rng.integers(2**32), 1 if large else 2)
    clean = head.clean("T1w")

    def agreement(out, printed):
        greys = (made(out, "label-GM_probseg.nii.gz"), folder / "peer_grey.nii.gz")
        return at_least("grey-matter Dice", *(dice(load(one) > 0.5, head.grey > 0.5) for one in greys), 0.02)

    def write(path):
        write_volume(path, head.noisy(clean), head.affine)

    return trial(folder, "vbm", head, write, 2 if large else 4, "ANTsPy", agreement)


def wmh(folder, rng, large):
    head = Head(rng.integers(2**32), 1 if large else 2)
    centres = rng.normal([(-27, -10, 32), (26, 14, 26), (30, -44, 24)], 1)
    lesions = sum(head.ball(centre, rng.uniform(6, 9)) for centre in centres) * head.white
    clean = head.clean("FLAIR") + 650 * lesions * head.bias

    def agreement(out, printed):
        masks = (made(out, "label-WMH_mask.nii.gz"), folder / "peer_lesions.nii.gz")
        return at_least("lesion Dice", *(dice(load(one) > 0, lesions > 0.5) for one in masks), 0.15)

    def write(path):
        write_volume(path, head.noisy(clean), head.affine)

    return trial(folder, "wmh", head, write, 2 if large else 4, "ANTsPy", agreement)


def fmri(folder, rng, large):
    head = Head(rng.integers(2**32), 3.5 if large else 4)
    still = head.clean("bold")[..., None]
    run, shifts = wandering(rng, head, np.broadcast_to(still, (*still.shape[:3], 100 if large else 30)))

    def agreement(out, printed):
        table = np.genfromtxt(made(out, "desc-confounds_timeseries.tsv"), names=True)
        ours, theirs = np.transpose([table[f"trans_{axis}"] for axis in "xyz"]), np.array(report(printed)["shifts"])
        words = within("motion from the planted, in mm,", np.abs(ours - shifts).max(), 0.2)
        return f"{words}; the peer's within {np.abs(theirs - shifts[1 : 1 + len(theirs)]).max():.1g}"

    def write(path):
        write_volume(path, head.noisy(run, 6), head.affine, 2.0)

    return trial(folder, "fmri-preprocess", head, write, 3 if large else 4, "ANTsPy and nilearn", agreement)


def dti(folder, rng, large):
    head = Head(rng.integers(2**32), 2.5 if large else 4)
    directions = rng.normal(size=(30 if large else 20, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    signals, _ = wandering(rng, head, head.diffusion(directions))

    def agreement(out, printed):
        ours, theirs = load(made(out, "model-tensor_param-fa_dwimap.nii.gz")), load(folder / "peer_fa.nii.gz")
        return within("median FA of white matter", np.median(np.abs(ours - theirs)[head.white > 0.95]), 0.05)

    def write(path):
        write_series(path, head, signals, directions)

    return trial(folder, "dti", head, write, 2 if large else 4, "ANTsPy and dipy", agreement)


CASES = {"vbm": vbm, "fmri-preprocess": fmri, "dti": dti, "wmh": wmh}
