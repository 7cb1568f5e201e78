"""Small generated folders, and the ways in which the tests of a site's data open them."""

import nibabel as nib
import numpy as np
import pytest

from computations.errors import BadInput
from computations.layout import Layout
from computations.variables import Variable
from workers.protocol.mapping import Supply
from workers.site.dataset import Dataset, Source
from workers.site.holdings import Holdings

AFFINE = np.array([[-2.0, 0, 0, 6], [0, 2, 0, -8], [0, 0, 2, -4], [0, 0, 0, 1]])


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            nib.save(nib.Nifti1Image(content, AFFINE), path)
        elif hasattr(content, "to_filename"):
            content.to_filename(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def opened(folder, **entry):
    return Holdings(Dataset.parse({"folder": folder, "subjects": {"table": "people.csv"}} | entry, "the test"))


def supplied(folder, variable, mapping=None, name="x", **entry):
    """A variable, with a mapping written as in a study file."""
    mapping = dict(mapping or {})
    if source := {key: mapping.pop(key) for key in list(mapping) if key in Source.model_fields}:
        entry["sources"], mapping["source"] = {"source": source}, "source"
    variable = Variable.parse({"type": variable} if isinstance(variable, str) else variable, "the test")
    return opened(folder, **entry).supply(name, variable, Supply.parse(mapping, "the test"), folder.joinpath)


def matrix(one):
    rows = np.arange(len(one.present(Layout())))
    one.require(rows)
    return np.vstack([block for _, block in one.blocks(rows, one.layout(rows), None)])


def numbers(*arguments, **settings):
    return matrix(supplied(*arguments, **settings))


def refused(message):
    return pytest.raises(BadInput, match=message)


def aseg(hippocampus, thalamus="Left-Thalamus-Proper", etiv=1.5e6):
    return (
        "# Title Segmentation Statistics\n"
        f"# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, {etiv}, mm^3\n"
        "# NRows 2\n"
        "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean\n"
        f"  1  10  9050  8727.9  {thalamus}  85.05\n"
        f"  2  17  4685  {hippocampus}  Left-Hippocampus  72.23\n"
    )


def aparc(side, thickness):
    return (
        f"# Table of FreeSurfer cortical parcellation anatomical statistics\n# hemi {side}\n"
        "# Measure Cortex, MeanThickness, Mean Thickness, 2.5, mm\n"
        "# Measure Cortex, CortexVol Total cortical gray matter volume, 553998.3, mm^3\n"
        "# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd\n"
        f"cuneus  3033  1969  4846  {thickness} 0.549\n"
    )
