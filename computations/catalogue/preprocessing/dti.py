"""Diffusion tensor imaging: from a raw series to scalar maps, regional means and a connectivity matrix."""

from typing import Annotated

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
from computations.contract import computation
from computations.parameters import Attachment, Uses
from computations.results import Result
from computations.sites import Sites

SCALARS = {
    "fa": "fractional anisotropy",
    "md": "mean diffusivity",
    "ad": "axial diffusivity",
    "rd": "radial diffusivity",
}


def map_name(scalar: str, standard: bool) -> str:
    return f"{f'{STANDARD}_' * standard}model-tensor_param-{scalar}_dwimap.nii.gz"


class Dti(Preprocessing):
    images: Annotated[str, Uses("image")] = Field(description="The raw series, with bval, bvec and perhaps t1 files.")
    correct_motion: bool = Field(True, description="Correct motion and eddy currents, and rotate the gradients.")
    voxel_size: VoxelSize = 2
    smoothing: Smoothing = 0
    atlas: Attachment = Field(None, description="Labels in MNI space for means and connectivity. By default, 12 lobes.")
    seeds: int = Field(20_000, ge=0, le=1_000_000, description="Seeds of streamlines in white matter; 0 for none.")
    least_fa: float = Field(0.2, gt=0, lt=1, description="Streamlines start above this anisotropy, and stop below it.")
    max_angle: float = Field(45, gt=0, lt=90, description="A streamline stops at a sharper turn, in degrees a step.")

    datatype = "dwi"
    roles = ("image", "bval", "bvec", "t1")
    legend = "fractional anisotropy, with the white matter found in the unweighted or T1 image"

    def products(self) -> dict[str, Product]:
        maps = {name: Product.image(map_name(name, True), f"The {text} in MNI space") for name, text in SCALARS.items()}
        means = {f"regional_{name}": Product.features(f"Regional means of {text}") for name, text in SCALARS.items()}
        tracts = {"connectivity": Product.features("Streamlines between each two regions")} if self.seeds else {}
        moved = (
            {"mean_displacement": Product.number("mm", "Mean framewise displacement")} if self.correct_motion else {}
        )
        return maps | means | tracts | moved

    def prepare(self, references: References) -> None:
        from computations.catalogue.preprocessing.diffusion import atlas_of

        super().prepare(references)
        atlas_of(references)

    def derive(self, scan: Scan, references: References, made: Derivatives) -> None:
        from computations.catalogue.preprocessing.diffusion import preprocess_series

        preprocess_series(self, scan, references, made)

    def methods(self) -> str:
        corrected = (
            "Diffusion images were corrected for motion and linear eddy currents by alignment with their predicted "
            "signal, and the gradients were rotated accordingly. "
        )
        smoothed = f" and smoothed with a Gaussian of {self.smoothing:g} mm FWHM"
        tracked = (
            f" Streamlines followed the principal direction from {self.seeds:,} seeds, until anisotropy fell below "
            f"{self.least_fa:g} or they turned by over {self.max_angle:g}°, and were counted by their end regions."
        )
        return (
            f"{corrected * self.correct_motion}Tensors were fitted by weighted least squares. FA, MD, AD and RD "
            "were normalised non-linearly to MNI152 space, through the T1 image where there was one, at "
            f"{self.voxel_size:g} mm{smoothed * bool(self.smoothing)}.{tracked * bool(self.seeds)}"
        )


@computation("dti", title="Diffusion tensor imaging", site_steps=SITE_STEPS, max_rounds=2, requires=["nilearn"])
async def dti(sites: Sites, parameters: Dti) -> Result:
    """Turns diffusion scans into tensor maps, regional means and connectivity, which stay at the sites."""
    return await preprocess_everywhere(sites, parameters)
