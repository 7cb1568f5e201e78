"""Functional MRI: from a raw run to clean images and regional time series in MNI space, and contrast maps."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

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
from computations.variables import Variable

BOLD, TIMESERIES = f"{STANDARD}_desc-denoised_bold.nii.gz", f"{STANDARD}_desc-denoised_timeseries.tsv"
Confound = Literal["motion", "motion_derivatives", "motion_squares", "white_matter", "csf", "global_signal"]
ContrastName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w*$", max_length=40)]


def contrast_label(name: str) -> str:
    return "".join(letter for letter in name if letter.isascii() and letter.isalnum())


def contrast_file(name: str, statistic: str) -> str:
    return f"{STANDARD}_contrast-{contrast_label(name)}_stat-{statistic}_statmap.nii.gz"


class Fmri(Preprocessing):
    images: Annotated[str, Uses("image")] = Field(
        description="The raw runs, with t1 and events files where there are any."
    )
    drop_volumes: int | None = Field(
        None, ge=0, le=100, description="First volumes to drop. By default, those before the steady state."
    )
    slice_timing: bool = Field(True, description="Correct slice timing where the sidecar gives it.")
    voxel_size: VoxelSize = 3
    smoothing: Smoothing = 6
    confounds: tuple[Confound, ...] = Field(("motion", "white_matter", "csf"), description="Signals to regress out.")
    high_pass: float = Field(0.008, ge=0, le=1, description="Frequencies below this, in hertz, are removed.")
    low_pass: float | None = Field(None, gt=0, description="Frequencies above this are removed, except for contrasts.")
    scrub: float | None = Field(
        None, gt=0, description="Regress out volumes that moved more than this, in millimetres."
    )
    max_displacement: float | None = Field(
        None, gt=0, description="Exclude a run whose mean framewise displacement is above this, in millimetres."
    )
    atlas: Attachment = Field(None, description="Labels in MNI space for the time series. By default, 160 parcels.")
    contrasts: dict[ContrastName, Annotated[dict[str, float], Field(min_length=1)]] = Field(
        {}, max_length=50, description="Weights on trial types, such as { words = { word = 1, pseudoword = -1 } }."
    )

    datatype = "func"
    roles = ("image", "t1", "events")
    legend = "the mean image, with the grey matter found in it or in its T1 image"

    def products(self) -> dict[str, Product]:
        return self._own_products() | {
            name: Product.image(contrast_file(name, "effect"), "A contrast, in percent of the brain's mean signal")
            for name in self.contrasts
        }

    def _own_products(self) -> dict[str, Product]:
        return {
            "bold": Product.image(BOLD, "The clean run in MNI space"),
            "timeseries": Product(Variable(type="timeseries", description="Clean regional means"), TIMESERIES),
            "mean_displacement": Product.number("mm", "Mean framewise displacement"),
            "peak_displacement": Product.number("mm", "Greatest framewise displacement"),
        }

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.low_pass and self.low_pass <= self.high_pass:
            raise ValueError("low_pass must be above high_pass")
        if taken := set(self.contrasts) & set(self._own_products()):
            raise ValueError(f'contrasts: "{min(taken)}" is another output\'s name')
        if len({contrast_label(name).lower() for name in self.contrasts}) < len(self.contrasts):
            raise ValueError("contrasts: names must differ by more than letter case and underscores")
        return self

    def prepare(self, references: References) -> None:
        from computations.catalogue.preprocessing.bold import atlas_of

        super().prepare(references)
        atlas_of(references)

    def derive(self, scan: Scan, references: References, made: Derivatives) -> None:
        from computations.catalogue.preprocessing.bold import preprocess_run

        preprocess_run(self, scan, references, made)

    def methods(self) -> str:
        dropped = (
            "Volumes before the steady state" if self.drop_volumes is None else f"The first {self.drop_volumes} volumes"
        )
        band = f"below {self.high_pass:g} Hz" + (f" and above {self.low_pass:g} Hz" if self.low_pass else "")
        confounds = [name.replace("_", " ").replace("csf", "CSF") for name in self.confounds]
        confounds += [f"volumes displaced by over {self.scrub:g} mm"] if self.scrub else []
        model = (
            " Contrasts came from a linear model of the smoothed run with SPM's haemodynamic response, the same "
            "confounds and high-pass filter, and AR(1) noise (nilearn)."
        )
        return (
            f"{dropped} were dropped{', and slice timing was corrected where it was recorded' * self.slice_timing}. "
            "Runs were realigned to their first volume and normalised non-linearly to MNI152 space, through the T1 "
            f"image where there was one, in a single cubic interpolation to {self.voxel_size:g} mm. They were smoothed "
            f"within the brain with a Gaussian of {self.smoothing:g} mm FWHM and scaled to a mean of 100. Frequencies "
            f"{band} and confounds ({', '.join(confounds) or 'none'}) were removed in one regression."
            f"{model * bool(self.contrasts)}"
        )


@computation("fmri-preprocess", title="fMRI preprocessing", site_steps=SITE_STEPS, max_rounds=2, requires=["nilearn"])
async def fmri_preprocess(sites: Sites, parameters: Fmri) -> Result:
    """Turns raw runs into clean images, time series and contrast maps in MNI space, which stay at the sites."""
    return await preprocess_everywhere(sites, parameters)
