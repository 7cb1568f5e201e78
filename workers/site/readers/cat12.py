"""CAT12's XML files: regional measures in label/catROI_*.xml, and whole-brain volumes in report/cat_*.xml."""

from pathlib import Path
from xml.etree import ElementTree

from computations.damage import require_within

MAX_BYTES = 2**25


def read_regions(path: Path) -> list[tuple[str, float]]:
    """Regions are named ATLAS_REGION_MEASURE, such as neuromorphometrics_lHip_Vgm."""
    require_within(path.stat().st_size, MAX_BYTES, path, "bytes")
    root = ElementTree.parse(path).getroot()
    measures: list[tuple[str, float]] = []
    for atlas in root:
        names = [f"{atlas.tag}_{(item.text or '').strip()}_" for item in atlas.findall("names/item")]
        for measure in atlas.findall("data/*") if names else []:
            measures += zip([name + measure.tag for name in names], _vector(measure.text), strict=True)
    measures += zip(["TIV"], _vector(root.findtext("subjectmeasures/vol_TIV")), strict=False)
    measures += zip(["CSF", "GM", "WM"], _vector(root.findtext("subjectmeasures/vol_abs_CGW")), strict=False)
    if not measures:
        raise ValueError("it holds neither CAT12's regions nor its volumes")
    return measures


def _vector(text: str | None) -> list[float]:
    """MATLAB's notation: [1.5;2.25;NaN]."""
    return [float(value) for value in (text or "").strip().strip("[]").replace(";", " ").replace(",", " ").split()]
