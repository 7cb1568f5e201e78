"""The accuracy of preprocessing on public scans and planted truths, and the tensor fit beside dipy's."""

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.cases.preprocessing import ANTS, dice, load
from benchmarks.harness import COMMISSURE, SHARED, NotRun, compare, note, time_call, time_process
from benchmarks.trial import script
from computations.catalogue.preprocessing import eddy, motion, space, tensors
from computations.catalogue.preprocessing.scans import Scan
from computations.catalogue.preprocessing.template import load_template
from computations.cohort import Volume
from computations.images import write_volume
from tests.examples.heads import ATROPHY, DLMUSE_GREY, atrophy_study, rigid

RAW = SHARED / "raw"


def made(out, ending):
    return load(next(out.glob(f"sub-*/*/*_{ending}.nii.gz")))


def preprocess(name, scan, out, *words):
    return time_process([*COMMISSURE, "preprocess", name, scan, "--out", out, *words])


def labels_of(head):
    return load(str(head).replace("_ds.", "_ds_DLMUSE."))


def against_ants(folder):
    """A real 2 mm head, interpolated to 1 mm. It is not one of those on which the defaults were chosen."""
    source = RAW / "t1/IXI033-HH-1259-T1_ds.nii.gz"
    affine = nib.load(source).affine @ rigid((-0.25, -0.25, -0.25)) @ np.diag([0.5, 0.5, 0.5, 1])
    head = ndimage.zoom(load(source), 2, grid_mode=True, mode="nearest").clip(0)
    write_volume(folder / "head.nii.gz", head, affine)
    labelled = np.isin(labels_of(source), DLMUSE_GREY).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    ours = preprocess("vbm", folder / "head.nii.gz", folder / "ours")
    mask = next((folder / "ours").glob("sub-*/anat/*_desc-brain_mask.nii.gz"))
    theirs = time_process(script("preprocessing_ants", "vbm", "head.nii.gz", mask, 2, requirements=ANTS)(), cwd=folder)
    scores = (
        dice(grey > 0.5, labelled)
        for grey in (made(folder / "ours", "label-GM_probseg"), load(folder / "peer_grey.nii.gz"))
    )
    compare("VBM of a 1 mm head", ours, "ANTs", theirs, "Dice {:.3f} against {:.3f}".format(*scores))


def against_dipy(folder):
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    run = Scan({"image": RAW / "dwi/dwi.nii.gz"}).read(dimensions=4)
    gradients = eddy.read_gradients(RAW / "dwi/dwi.bval", RAW / "dwi/dwi.bvec", run)
    real = run.data[space.solid(run.data[..., 0] > run.data[..., 0].mean())]
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(65, 3))
    many = eddy.Gradients(np.r_[0, [1000] * 64], directions / np.linalg.norm(directions, axis=1, keepdims=True))
    decay = np.exp(many.design() @ (1.5, 0.2, 0.5, 0, 0.1, 0.4, 7))
    generated = np.abs(decay + rng.normal(0, 30, (96 * 96 * 60, 65))).astype(np.float32)

    def race(work, signals, table, repeats):
        def fit():
            return tensors.scalars(tensors.eigenvalues(tensors.fit_tensors(signals.T, table.design())))["fa"]

        model = TensorModel(gradient_table(table.strengths, bvecs=table.directions))
        (ours, found), (theirs, expected) = time_call(fit, repeats), time_call(lambda: model.fit(signals).fa, repeats)
        compare(work, ours, "dipy", theirs, f"FA differs by at most {np.abs(found - expected).max():.1e}")

    race(f"Tensor fit, real, {len(real):,} voxels × 21", real, gradients, 3)
    race("Tensor fit, generated, 96×96×60×65", generated, many, 1)


def real_heads(folder):
    template = load_template(None, 2)
    for head in sorted(RAW.glob("t1/*_ds.nii.gz")):
        timing, out = preprocess("vbm", head, folder / head.name), folder / head.name
        score = dice(made(out, "label-GM_probseg") > 0.5, np.isin(labels_of(head), DLMUSE_GREY))
        smoothed, alike = made(out, "label-GM_desc-smoothed_probseg"), space.blurred(template.grey, 8).data
        r = [np.corrcoef(smoothed.ravel(), one.ravel())[0, 1] for one in (template.grey.data, alike)]
        r.append(np.corrcoef(*(one[template.cavity.data > 0.5] for one in (smoothed, alike)))[0, 1])
        note(f"VBM, {head.name[:6]}", "{}; Dice {:.3f}; r {:.3f}, {:.3f}, {:.3f}".format(timing, score, *r))


def planted_atrophy(folder):
    file = atrophy_study(people=30, size=3, voxel_size=4).write(folder / "data")
    first, again = (time_process([*COMMISSURE, "simulate", file, "--out", folder / "out"]) for _ in range(2))
    t = nib.load(folder / "out/fit/maps/group-patient_t.nii.gz")
    lost = (load(folder / "out/fit/maps/group-patient_p_fdr.nii.gz") < 0.05) & (t.get_fdata() < 0)
    distances = np.linalg.norm(nib.affines.apply_affine(t.affine, np.argwhere(lost)) - ATROPHY["centre"], axis=1)
    peak, inside = distances[t.get_fdata()[lost].argmin()], (distances < ATROPHY["radius"] + 8).sum()
    finding = (
        f"peak t {np.nanmin(t.get_fdata()):.1f}, {peak:.0f} mm from the centre; {inside} of {lost.sum()} within 8 mm"
    )
    note("VBM and regression, 30 generated heads", f"{first}; repeated {again}; {finding}")


def planted_motion(folder):
    grid, run = np.diag([-4.0, 4, 6, 1]), load(RAW / "fmri/filtered_func_data.nii.gz")
    planted = np.random.default_rng(1).uniform(-2, 2, (run.shape[3], 6)) * (np.arange(run.shape[3]) > 0)[:, None]
    for frame, row in zip(np.moveaxis(run, 3, 0), planted, strict=True):
        pose = rigid(row[:3], row[3:], space.centre(Volume(run, grid)))
        frame[:] = ndimage.affine_transform(frame.copy(), np.linalg.inv(pose @ grid)[:3] @ grid)
    write_volume(folder / "bold.nii.gz", run, grid, 3.0)
    timing = preprocess("fmri-preprocess", folder / "bold.nii.gz", folder / "out")
    table = np.genfromtxt(next(folder.glob("out/sub-*/func/*confounds*.tsv")), names=True)
    errors = np.abs(
        np.transpose([table[name] for name in motion.PARAMETERS]) * np.repeat([1, 180 / np.pi], 3) - planted
    )
    note("fMRI, 64 volumes", f"{timing}; worst error {errors[:, :3].max():.2f} mm and {errors[:, 3:].max():.2f}°")


def real_diffusion(folder):
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    source = RAW / "dwi/dwi.nii.gz"
    for correct in ("true", "false"):
        timing, out = (
            preprocess("dti", source, folder / correct, "--set", f"correct_motion={correct}"),
            folder / correct,
        )
        brain, findings = made(out, "desc-brain_mask") > 0, []
        for name, series in (
            ("raw", source),
            *(("corrected", one) for one in out.glob("sub-*/dwi/*preproc_dwi.nii.gz")),
        ):
            strengths, directions = (np.loadtxt(str(series).replace("nii.gz", one)) for one in ("bval", "bvec"))
            expected = TensorModel(gradient_table(strengths, bvecs=directions)).fit(load(series)[brain]).fa
            gap = np.abs(load(out / "sub-dwi/dwi/sub-dwi_model-tensor_param-fa_dwimap.nii.gz")[brain] - expected)
            findings.append(f"from dipy's FA of the {name} series: mean {gap.mean():.1e}, most {gap.max():.1e}")
        note(f"DTI, correct_motion = {correct}", "; ".join([str(timing), *findings]))


def real_lesions(folder):
    for patient in ("patient19", "patient07"):
        timing = preprocess("wmh", RAW / f"flair/{patient}_flair.nii.gz", folder / patient)
        found, drawn = made(folder / patient, "label-WMH_mask") > 0, load(RAW / f"flair/{patient}_lesions.nii.gz") > 0
        volumes = f"{found.sum() * 0.003:.1f} mL against {drawn.sum() * 0.003:.1f}"
        note(f"Lesions, {patient}", f"{timing}; Dice {dice(found, drawn):.2f}; {volumes}")


PARTS = [against_dipy, real_heads, planted_atrophy, planted_motion, real_diffusion, real_lesions, against_ants]


def main(folder):
    if not RAW.is_dir():
        raise NotRun("the public test data is absent")
    for part in PARTS:
        (folder / part.__name__).mkdir()
        part(folder / part.__name__)
