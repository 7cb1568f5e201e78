"""One scan through ANTsPy's defaults, with nilearn for cleaning and dipy for tensors. Usage: CHAIN SCAN MASK MM.

ANTsPy has no brain extraction without a downloaded network, so each chain is handed a brain mask for free. Motion is
corrected in the first few volumes only. The last line printed is JSON, with the CPU seconds that a whole scan takes.
"""

import json
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, which would count as work.

import ants
import nibabel as nib
import numpy as np
from scipy import ndimage

CHAIN, SCAN, MASK, SIZE = *sys.argv[1:4], float(sys.argv[4])
if CHAIN == "fmri":
    from nilearn import maskers
if CHAIN == "dti":
    from dipy.core.gradients import gradient_table
    from dipy.data import default_sphere
    from dipy.direction.peaks import PeaksAndMetrics
    from dipy.reconst.dti import TensorModel, quantize_evecs
    from dipy.tracking import utils
    from dipy.tracking.local_tracking import LocalTracking
    from dipy.tracking.stopping_criterion import ThresholdStoppingCriterion

TEMPLATES = Path(find_spec("nilearn").origin).parent / "datasets" / "data"
CORRECTED_VOLUMES = 4
found = {"left_undone": 0}


def template(name):
    whole = ants.image_read(str(TEMPLATES / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"))
    return ants.resample_image(whole / whole.max(), [SIZE] * 3, interp_type=0)


def normalise(brain):
    warp = ants.registration(STANDARD, brain, "SyN", outprefix="peer_")

    def forth(one, **options):
        return ants.apply_transforms(STANDARD, one, warp["fwdtransforms"], **options)

    def back(one, **options):
        return ants.apply_transforms(brain, one, warp["invtransforms"], whichtoinvert=[True, False], **options)

    return forth, back, warp["fwdtransforms"][0]


def save(**images):
    for name, one in images.items():
        ants.image_write(one, f"peer_{name}.nii.gz")


def realign(run, transform):
    """Corrects the first volumes in place, and returns how far each moved the image's centre, in RAS millimetres."""
    started, first, shifts = time.process_time(), ants.slice_image(run, 3, 0), []
    centre = ants.transform_index_to_physical_point(first, [size // 2 for size in first.shape])
    for volume in range(1, 1 + CORRECTED_VOLUMES):
        fit = ants.registration(first, ants.slice_image(run, 3, volume), transform, outprefix="peer_motion_")
        run.view()[..., volume] = fit["warpedmovout"].view()
        shifts.append((ants.read_transform(fit["fwdtransforms"][0]).apply_to_point(centre) - centre) * (-1, -1, 1))
    found["left_undone"] = (time.process_time() - started) * ((run.shape[3] - 1) / CORRECTED_VOLUMES - 1)
    return first, np.array(shifts)


def vbm(head, mask):
    brain = ants.n4_bias_field_correction(head, mask) * mask
    forth, back, field = normalise(brain)
    grey, white = back(GREY), back(WHITE)
    fluid = brain.new_image_like((1 - grey.numpy() - white.numpy()).clip(0, 1)) * mask
    # The default neighbourhood is two-dimensional, and fails on a volume.
    fluid, grey, white = ants.atropos(a=brain, x=mask, i=[fluid, grey, white], m="[0.2,1x1x1]")["probabilityimages"]
    jacobian = ants.create_jacobian_determinant_image(STANDARD, field)
    maps = [ants.smooth_image(forth(tissue) * jacobian, 8, FWHM=True) for tissue in (grey, white)]
    save(corrected=brain, grey=grey, white=white, fluid=fluid, standard_grey=maps[0], standard_white=maps[1])


def wmh(head, mask):
    brain = ants.n4_bias_field_correction(head, mask) * mask
    forth, back, _ = normalise(brain)
    grey, white, values = back(GREY).numpy(), back(WHITE).numpy(), brain.numpy()
    low, centre, high = np.percentile(values[grey > 0.7], [25, 50, 75])
    bright = (values > centre + 3 * (high - low) / 1.349) & (white > 0.3)
    lesions = ants.label_clusters(brain.new_image_like(bright.astype("f4")), int(10 / np.prod(brain.spacing)) + 1) > 0
    ventricles = ndimage.binary_erosion(mask.numpy(), iterations=int(25 / brain.spacing[0])) & (values < centre / 2)
    near = ants.iMath(brain.new_image_like(ventricles.astype("f4")), "MaurerDistance") < 10
    save(corrected=brain, lesions=lesions, periventricular=lesions * near, standard_lesions=forth(lesions))


def fmri(run, mask):
    first, shifts = realign(run, "BOLDRigid")
    forth, _, _ = normalise(first * mask)
    standard = forth(run, imagetype=3).numpy()
    affine = np.eye(4)
    affine[:3] = np.diag([-1, -1, 1]) @ np.column_stack([STANDARD.direction * SIZE, STANDARD.origin])
    inside, white = STANDARD.numpy() > 0.1, WHITE.numpy() > 0.9
    fluid = ndimage.binary_erosion(inside, iterations=3) & (GREY.numpy() + WHITE.numpy() < 0.3)
    confounds = np.column_stack(
        [standard[white].mean(0), standard[fluid].mean(0), np.resize(shifts, (run.shape[3], 3))]
    )
    masker = maskers.NiftiMasker(
        nib.Nifti1Image(inside.astype("u1"), affine), smoothing_fwhm=6, high_pass=0.008, t_r=2.0, standardize=None
    )
    clean = masker.inverse_transform(masker.fit_transform(nib.Nifti1Image(standard, affine), confounds=confounds))
    clean.to_filename("peer_clean.nii.gz")
    found["shifts"] = shifts.tolist()


def dti(run, mask):
    first, _ = realign(run, "AffineFast")
    stem, affine, inside = SCAN.removesuffix(".nii.gz"), nib.load(SCAN).affine, mask.numpy() > 0
    table = gradient_table(np.loadtxt(f"{stem}.bval"), bvecs=np.loadtxt(f"{stem}.bvec").T * (-1, 1, 1))
    fit = TensorModel(table).fit(run.numpy(), inside)
    forth, _, _ = normalise(first * mask)
    maps = {name: first.new_image_like(getattr(fit, name).astype("f4")) for name in ("fa", "md", "ad", "rd")}
    save(corrected=run, **maps, **{f"standard_{name}": forth(one) for name, one in maps.items()})
    peaks = PeaksAndMetrics()
    peaks.sphere, peaks.qa, peaks.ang_thr, peaks.qa_thr, peaks.total_weight = (
        default_sphere,
        fit.fa[..., None],
        45,
        0,
        0.5,
    )
    peaks.peak_values = peaks.qa
    peaks.peak_indices = quantize_evecs(fit.evecs, odf_vertices=default_sphere.vertices)[..., None]
    seeds = utils.random_seeds_from_mask(fit.fa > 0.2, affine, seeds_count=20_000, seed_count_per_voxel=False)
    lines = list(LocalTracking(peaks, ThresholdStoppingCriterion(fit.fa, 0.2), seeds, affine, first.spacing[0] / 2))
    nib.streamlines.save(nib.streamlines.Tractogram(lines, affine_to_rasmm=np.eye(4)), "peer_streamlines.tck")


STANDARD, GREY, WHITE = (template(name) for name in ("t1", "gm", "wm"))
cpu, wall = time.process_time(), time.perf_counter()
{"vbm": vbm, "wmh": wmh, "fmri": fmri, "dti": dti}[CHAIN](ants.image_read(SCAN), ants.image_read(MASK))
whole = time.process_time() - cpu + found.pop("left_undone")
print(json.dumps(found | {"cpu_seconds": whole, "seconds_spent": time.perf_counter() - wall}))
