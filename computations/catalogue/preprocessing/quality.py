"""The site's own account of preprocessing: the BIDS dataset, a table of measures and the quality page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from computations import VERSION
from computations.catalogue.preprocessing import derivatives
from computations.catalogue.preprocessing.derivatives import Derivatives
from computations.catalogue.preprocessing.pipeline import Preprocessing
from computations.errors import BadInput

REASONS = {
    "missing-file": "a file is missing",
    "unreadable-file": "a file cannot be read",
    "wrong-source": "it is another kind of scan",
    "other-grid": "left and right cannot be told",
    "acquisition": "its timing, gradients or events do not fit",
    "no-brain": "no whole brain was found",
    "motion": "the head moved too much",
    "too-large": "it is too large for the site's memory",
    "failed": "preprocessing failed",
}
OUTLIER_SCORE, FEWEST_COMPARED = 3.5, 8
_pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)


@dataclass(frozen=True)
class Outcome:
    subject: str
    stem: Path
    """Within the dataset."""
    made: Derivatives | None = None
    reason: str = ""
    detail: str = ""

    @classmethod
    def of(cls, subject: str, stem: Path, result: Derivatives | BadInput) -> "Outcome":
        if isinstance(result, BadInput):
            return cls(subject, stem, None, REASONS.get(result.code, REASONS["failed"]), str(result))
        return cls(subject, stem, result)


def outliers(measures: dict[str, list[float]]) -> dict[str, list[bool]]:
    """By the modified z score of Iglewicz and Hoaglin. A difference under 2% of the median is never one."""
    flags = {}
    for name, values in measures.items():
        known = np.array(values)[~np.isnan(values)]
        flags[name] = [False] * len(values)
        if len(known) >= FEWEST_COMPARED:
            median = np.median(known)
            limit = max(OUTLIER_SCORE * 1.4826 * np.median(np.abs(known - median)), 0.02 * abs(median))
            flags[name] = (np.abs(values - median) > limit).tolist()
    return flags


def _label(measure: str) -> str:
    return re.sub(r"(?i)\b(csf|fa|snr)\b", lambda word: word[0].upper(), measure.replace("_", " ").capitalize())


def write_summary(root: Path, parameters: Preprocessing, outcomes: Sequence[Outcome], site: str = "") -> None:
    """Publish the derivatives under `root`, with qc.tsv and qc.html."""
    place = f"at {site}" if site else f"of {outcomes[0].subject}"
    root.mkdir(parents=True, exist_ok=True)
    names = dict.fromkeys(name for one in outcomes if one.made for name in one.made.measures)
    measures = {
        name: [one.made.measures.get(name, np.nan) if one.made else np.nan for one in outcomes] for name in names
    }
    unusual = outliers(measures)
    scans: list[dict[str, Any]] = []
    for row, one in enumerate(outcomes):
        odd = [name for name in measures if unusual[name][row]]
        notes = [one.detail]
        if one.made:
            derivatives.publish(one.made, root / one.stem)
            notes = [*one.made.warnings, *(f"Unusual for this site: {_label(name)}." for name in odd)]
        status = "excluded" if one.reason else "flagged" if notes else "passed"
        picture = derivatives.named(one.stem, derivatives.PICTURE).as_posix()
        scans.append({"outcome": one, "status": status, "notes": notes, "odd": odd, "picture": picture})

    columns = {
        "subject": [one.subject for one in outcomes],
        "status": [scan["status"] for scan in scans],
        "notes": [" ".join(scan["notes"]) or "n/a" for scan in scans],
    }
    derivatives.write_tsv(root / "qc.tsv", columns | measures)
    derivatives.describe_dataset(root, f"Preprocessed scans {place}", parameters.methods())
    groups = {
        status: [scan for scan in scans if scan["status"] == status] for status in ("excluded", "flagged", "passed")
    }
    page = _pages.get_template("qc.html").render(
        groups=groups, parameters=parameters, place=place, site=site, label=_label, version=VERSION
    )
    (root / "qc.html").write_text(page, encoding="utf-8")
