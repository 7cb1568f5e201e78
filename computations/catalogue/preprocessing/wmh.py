"""White-matter hyperintensities: from a FLAIR image to a mask of lesions and their volumes."""

from typing import Annotated

from pydantic import Field

from computations.catalogue.preprocessing.batch import SITE_STEPS, preprocess_everywhere
from computations.catalogue.preprocessing.derivatives import Derivatives
from computations.catalogue.preprocessing.pipeline import STANDARD, Preprocessing, Product, References, VoxelSize
from computations.catalogue.preprocessing.scans import Scan
from computations.cohort import Volume
from computations.contract import computation
from computations.errors import BadInput
from computations.parameters import Uses
from computations.results import Result
from computations.sites import Sites

LESION_MAP = f"{STANDARD}_label-WMH_probseg.nii.gz"
LEAST_COVERAGE = 0.6


class Wmh(Preprocessing):
    images: Annotated[str, Uses("image", "scan")] = Field(description="The raw FLAIR scans, with t1 files if any.")
    threshold: float = Field(3, ge=1, le=10, description="Standard deviations above grey matter for a lesion's core.")
    least_size: float = Field(10, ge=0, description="Smaller lesions, in cubic millimetres, are ignored.")
    periventricular: float = Field(
        10, gt=0, le=30, description="The width of the zone around the ventricles, in millimetres."
    )
    voxel_size: VoxelSize = 2

    roles = ("image", "t1")
    legend = "the lesions that were found"

    def products(self) -> dict[str, Product]:
        kinds = ("total", "periventricular", "deep")
        return {f"{kind}_volume": Product.number("mL", f"Volume of lesions ({kind})") for kind in kinds} | {
            "intracranial_volume": Product.number("mL", "Intracranial volume"),
            "volumes": Product.features("Total, periventricular and deep lesion volumes in mL"),
            "lesions": Product.image(LESION_MAP, "The share of each voxel of MNI space that is lesion"),
        }

    def derive(self, scan: Scan, references: References, made: Derivatives) -> None:
        from computations.catalogue.preprocessing import anatomy, lesions, normalisation, review, space
        from computations.catalogue.preprocessing.tissues import FLUID, GREY

        image, t1 = scan.read(), scan.read_t1()
        way = normalisation.normalise(image, "FLAIR", t1, references.templates, self.voxel_size)
        flair = anatomy.model_head(image, "FLAIR", references.templates, max(self.voxel_size, 4)) if t1 else way.anatomy
        if not flair.mixture.means[FLUID] < flair.mixture.means[GREY] > 0.9:
            raise BadInput(f"{scan.path} is not FLAIR: it has bright fluid or dark grey matter", code="wrong-source")
        found = lesions.find_lesions(flair, way, self.threshold, self.least_size)
        near = lesions.near_ventricles(found, way, self.periventricular)
        masks = {"total": found, "periventricular": near, "deep": found & ~near}
        made.features["volumes"] = {kind: int(mask.sum()) * space.millilitres(image) for kind, mask in masks.items()}
        made.measures |= {f"{kind}_volume": volume for kind, volume in made.features["volumes"].items()}
        cavity = way.anatomy.tissues.sum(dtype=float) * space.millilitres(way.anatomy.corrected)
        made.measures["intracranial_volume"] = float(cavity)

        mask = Volume(found, image.affine)
        review.review(made, way, flair.corrected, mask, LEAST_COVERAGE)
        made.image("desc-preproc_FLAIR.nii.gz", flair.corrected, SkullStripped=False)
        made.image("label-WMH_mask.nii.gz", mask, Type="Lesion")
        zones = Volume(2 * found.astype("uint8") - near, image.affine)
        made.image("desc-lesions_dseg.nii.gz", zones, Description="1 is periventricular, and 2 is deep")
        made.image(LESION_MAP, way.normalised(mask))

    def methods(self) -> str:
        return (
            "FLAIR images were corrected for bias and registered non-linearly to MNI152 space, through the T1 image "
            "where there was one. Hyperintensities were clusters in white matter of at least "
            f"{self.least_size:g} mm³, grown from voxels {self.threshold:g} standard deviations brighter than grey "
            f"matter. Those within {self.periventricular:g} mm of the lateral ventricles counted as periventricular, "
            "and the rest as deep."
        )


@computation("wmh", title="White-matter hyperintensities", site_steps=SITE_STEPS, max_rounds=2, requires=["nilearn"])
async def wmh(sites: Sites, parameters: Wmh) -> Result:
    """Finds white-matter lesions in FLAIR scans. Their masks and volumes stay at the sites."""
    return await preprocess_everywhere(sites, parameters)
