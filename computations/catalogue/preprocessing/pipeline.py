"""What the preprocessing computations share: their parameters, and doing one scan at most once."""

import hashlib
import json
import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from computations import VERSION
from computations.catalogue.preprocessing.derivatives import Derivatives, write_json
from computations.catalogue.preprocessing.scans import Scan, digest
from computations.errors import BadInput
from computations.parameters import Attached, Output, Parameters, Uses
from computations.sidecars import read_sidecar
from computations.threads import blas_threads
from computations.variables import Variable

STANDARD = "space-MNI152NLin2009aSym"
REVISION = 2
"""Part of every cache key. Raise it when the same scan and parameters would give other files."""
ABANDONED = 6 * 3600
"""Seconds after which unfinished work is taken to be that of a killed process."""
VoxelSize = Annotated[float, Field(ge=1, le=12, description="The size of voxels in MNI space, in millimetres.")]
Smoothing = Annotated[float, Field(ge=0, le=30, description="The FWHM of Gaussian smoothing, in millimetres.")]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Product:
    """A variable for later steps: the derivative `file`, or else the measure or features of the same name."""

    variable: Variable
    file: str | None = None

    @classmethod
    def number(cls, unit: str, description: str) -> "Product":
        return cls(Variable(type="number", unit=unit, description=description))

    @classmethod
    def features(cls, description: str) -> "Product":
        return cls(Variable(type="features", description=description))

    @classmethod
    def image(cls, file: str, description: str) -> "Product":
        return cls(Variable(type="image", description=description), file)


@dataclass(frozen=True)
class References:
    """The files, the same for all subjects, that preprocessing refers to."""

    templates: Path | None = None
    attachments: Mapping[str, Path] = field(default_factory=dict)
    """By the name of the parameter."""


class Preprocessing(Parameters):
    images: Annotated[str, Uses("image")] = Field(description="The raw scans.")
    output: Output = None

    datatype: ClassVar[str] = "anat"
    roles: ClassVar[tuple[str, ...]] = ("image",)
    """The files of a subject that the method reads."""
    legend: ClassVar[str]
    """What is coloured in the top row of the quality picture."""

    def products(self) -> dict[str, Product]:
        raise NotImplementedError

    def methods(self) -> str:
        raise NotImplementedError

    def derive(self, scan: Scan, references: References, made: Derivatives) -> None:
        """Do the work, or raise BadInput to exclude the scan."""
        raise NotImplementedError

    def prepare(self, references: References) -> None:
        """Load what all scans need, so that a fault in it stops the step instead of excluding every scan."""
        from computations.catalogue.preprocessing.template import read_sources

        read_sources(references.templates)

    def unit(self, measure: str) -> str:
        product = self.products().get(measure)
        return product.variable.unit if product else ""

    def references(self, templates: Path | None, attachment: Callable[[str], Path]) -> References:
        return References(templates, {field: attachment(name) for field, _, name in self.with_role(Attached)})

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {f"{self.output}.{name}": one.variable for name, one in self.products().items()} if self.output else {}


def preprocess(parameters: Preprocessing, scan: Scan, references: References, cache: Path) -> Derivatives:
    """The scan's derivatives, from the cache if they were ever finished with the same inputs and parameters."""
    from computations.catalogue.preprocessing.template import template_digest

    used = {role: path for role, path in scan.files.items() if role in parameters.roles} | dict(references.attachments)
    provenance = {
        "Sources": [path.name for path in used.values()],
        "SourceDigests": {role: digest(path) for role, path in used.items()},
        "TemplateDigest": template_digest(references.templates),
        "Parameters": parameters.model_dump(
            mode="json", exclude={"images", "output", "where", *references.attachments}
        ),
        "Software": f"Commissure {VERSION}",
    }
    acquisition = [read_sidecar(scan.path), scan.repetition_time]
    key = json.dumps([type(parameters).__name__, REVISION, provenance, acquisition], sort_keys=True)
    entry = cache / f"preprocessed-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    if not entry.exists():
        _make(entry, lambda folder: _derive(parameters, scan, references, Derivatives(folder, provenance)))
    return Derivatives(entry / "files", provenance, **json.loads((entry / "record.json").read_bytes()))


def _derive(parameters: Preprocessing, scan: Scan, references: References, made: Derivatives) -> Derivatives:
    try:
        with blas_threads(1):
            parameters.derive(scan, references, made)
    except (ArithmeticError, LookupError, ValueError) as error:
        _log.warning("preprocessing failed on %s", scan.path, exc_info=True)
        raise BadInput(f"preprocessing failed on {scan.path}: {error}", code="failed") from None
    made.warnings[:0] = scan.warnings
    return made


def _make(entry: Path, derive: Callable[[Path], Derivatives]) -> None:
    """An entry appears whole or not at all."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    for left in entry.parent.glob("unfinished-*"):
        if time.time() - left.stat().st_mtime > ABANDONED:
            shutil.rmtree(left, ignore_errors=True)
    unfinished = Path(tempfile.mkdtemp(prefix="unfinished-", dir=entry.parent))
    try:
        (unfinished / "files").mkdir()
        made = derive(unfinished / "files")
        record = {"measures": made.measures, "features": made.features, "warnings": made.warnings}
        write_json(unfinished / "record.json", record)
        if not entry.exists():
            unfinished.rename(entry)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
