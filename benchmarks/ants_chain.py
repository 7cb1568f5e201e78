"""The peer of `vbm`: N4, SyN and Atropos with ANTsPy's defaults. Usage: HEAD BRAIN_MASK OUT_FOLDER.

ANTsPy has no brain extraction without a downloaded network, so the chain is handed a brain mask for free.
"""

import sys
import time
from importlib.util import find_spec
from pathlib import Path

import ants

TEMPLATES = Path(find_spec("nilearn").origin).parent / "datasets" / "data"


def template(name):
    return ants.image_read(str(TEMPLATES / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"))


def lap(stage):
    print(f"{stage}: {time.process_time():.1f} CPU seconds so far", flush=True)


def main(head_file, mask_file, out):
    mask, fixed = ants.image_read(mask_file), template("t1")
    brain = ants.n4_bias_field_correction(ants.image_read(head_file), mask) * mask
    lap("N4")
    warp = ants.registration(fixed, brain, "SyN", outprefix=f"{out}/")
    lap("SyN")
    grey, white = (
        ants.apply_transforms(brain, prior / prior.max(), warp["invtransforms"], whichtoinvert=[True, False])
        for prior in (template("gm"), template("wm"))
    )
    fluid = brain.new_image_like((1 - grey.numpy() - white.numpy()).clip(0, 1)) * mask
    # The default neighbourhood is two-dimensional, and fails on a volume.
    tissue = ants.atropos(a=brain, x=mask, i=[fluid, grey, white], m="[0.2,1x1x1]")["probabilityimages"][1]
    lap("Atropos")
    ants.image_write(tissue, f"{out}/grey.nii.gz")
    jacobian = ants.create_jacobian_determinant_image(fixed, warp["fwdtransforms"][0])
    modulated = ants.apply_transforms(fixed, tissue, warp["fwdtransforms"]) * jacobian
    ants.image_write(ants.smooth_image(modulated, 8, FWHM=True), f"{out}/smoothed.nii.gz")
    lap("maps")


if __name__ == "__main__":
    main(*sys.argv[1:])
