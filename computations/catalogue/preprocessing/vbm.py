"""Voxel-based morphometry: from a T1 image to maps of tissue volume in MNI space."""

from typing import Annotated

import numpy as np
from pydantic import Field

from computations.catalogue.preprocessing.batch import SITE_STEPS, preprocess_everywhere
from computations.catalogue.preprocessing.derivatives import Derivatives
from computations.catalogue.preprocessing.pipeline import (
    STANDARD,
    Preprocessing,
    Product,
    References,
    Smoothing,
    VoxelSize,
)
from computations.catalogue.preprocessing.scans import Scan
from computations.cohort import Volume
from computations.contract import computation
from computations.errors import BadInput
from computations.parameters import Uses
from computations.results import Result
from computations.sites import Sites

LABELS = {"grey": "GM", "white": "WM", "csf": "CSF"}
LEAST_COVERAGE = 0.8


class Vbm(Preprocessing):
    images: Annotated[str, Uses("image", "scan")] = Field(description="The raw T1-weighted scans.")
    voxel_size: VoxelSize = 2
    smoothing: Smoothing = 8
    modulate: bool = Field(True, description="Scale maps by the warp's change of volume, so that totals are kept.")

    legend = "the grey matter that was found"

    def products(self) -> dict[str, Product]:
        maps = {
            f"{name}_matter": Product.image(_map_name(name, "smoothed"), f"Smoothed {name} matter in MNI space")
            for name in ("grey", "white")
        }
        volumes = {f"{name}_volume": Product.number("mL", f"Volume ({name})") for name in (*LABELS, "intracranial")}
        return maps | volumes | {"volumes": Product.features("Tissue and intracranial volumes in mL")}

    def derive(self, scan: Scan, references: References, made: Derivatives) -> None:
        from computations.catalogue.preprocessing import normalisation, review, space
        from computations.catalogue.preprocessing.tissues import FLUID, GREY, WHITE

        head = scan.read()
        way = normalisation.normalise(head, "T1w", None, references.templates, self.voxel_size)
        anatomy, grid = way.anatomy, way.template.grey
        if not anatomy.mixture.means[FLUID] < anatomy.mixture.means[GREY] < 0.97 * anatomy.mixture.means[WHITE]:
            raise BadInput(f"{scan.path} is not T1-weighted: its white matter is not brightest", code="wrong-source")
        tissues = {name: anatomy.tissue(which) for which, name in enumerate(LABELS)}
        volumes = {name: float(one.data.sum(dtype=float)) * space.millilitres(one) for name, one in tissues.items()}
        made.features["volumes"] = volumes = volumes | {"intracranial": sum(volumes.values())}
        made.measures |= {f"{name}_volume": volume for name, volume in volumes.items()}
        review.review(made, way, anatomy.corrected, tissues["grey"], LEAST_COVERAGE)

        points = space.voxel_points(grid)
        shifts = np.moveaxis((way.sources - points).reshape(3, *grid.data.shape), 0, -1)
        meaning = "Add each voxel's vector, in RAS millimetres, to its position to find its source in the T1 image"
        made.image(f"{STANDARD}_desc-displacement_xfm.nii.gz", Volume(shifts, grid.affine), Description=meaning)
        made.image("desc-preproc_T1w.nii.gz", anatomy.corrected, SkullStripped=False)
        made.image("desc-brain_mask.nii.gz", Volume(anatomy.brain, head.affine), Type="Brain")
        made.image(f"{STANDARD}_desc-preproc_T1w.nii.gz", way.normalised(anatomy.corrected), SkullStripped=False)
        stretch = anatomy.stretch(points).reshape(grid.data.shape)
        for name, tissue in tissues.items():
            made.image(f"label-{LABELS[name]}_probseg.nii.gz", tissue)
            if name != "csf":
                warped = way.normalised(tissue)
                modulated = Volume(warped.data * stretch, grid.affine)
                made.image(_map_name(name, "warped"), warped)
                made.image(_map_name(name, "modulated"), modulated)
                made.image(
                    _map_name(name, "smoothed"), space.blurred(modulated if self.modulate else warped, self.smoothing)
                )

    def methods(self) -> str:
        return (
            "T1-weighted images were corrected for bias and segmented into grey matter, white matter and cerebrospinal "
            "fluid by a Gaussian mixture with partial volumes and spatial priors, in turns with their affine and "
            f"non-linear (demons) registration to MNI152 space. Tissue maps were resampled to {self.voxel_size:g} mm"
            f"{', modulated by the Jacobian determinant of the whole transform,' if self.modulate else ''} and "
            f"smoothed with a Gaussian of {self.smoothing:g} mm FWHM."
        )


def _map_name(tissue: str, stage: str) -> str:
    return f"{STANDARD}_label-{LABELS[tissue]}_desc-{stage}_probseg.nii.gz"


@computation("vbm", title="Voxel-based morphometry", site_steps=SITE_STEPS, max_rounds=2, requires=["nilearn"])
async def vbm(sites: Sites, parameters: Vbm) -> Result:
    """Turns T1 scans into smoothed tissue maps in MNI space and tissue volumes, which stay at the sites."""
    return await preprocess_everywhere(sites, parameters)
