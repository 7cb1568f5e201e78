"""Reads files in the usual way, and prints the sum of each subject's values, in the order of their ids."""

import sys
from pathlib import Path

import numpy as np


def pandas(path, engine="c"):
    import pandas as pd

    if path.suffix == ".xlsx":
        table = pd.read_excel(path, index_col=0, engine="calamine")
    else:
        table = pd.read_csv(path, index_col=0, sep="," if ".csv" in path.name else "\t", engine=engine)
    return sum(table[column].to_numpy() for column in table)[table.index.argsort()]


def pandas_with_arrow(path):
    return pandas(path, "pyarrow")


def bed_reader(path):
    from bed_reader import open_bed

    with open_bed(path) as bed:
        parts = (np.s_[:, start : start + 1000] for start in range(0, len(bed.sid), 1000))
        return sum(bed.read(part, dtype="int8").sum(axis=1, dtype=int) for part in parts)


def python(path):
    """As asegstats2table does."""
    values = {}
    for line in path.read_text().splitlines():
        if line.startswith("# Measure"):
            fields = line.split(",")
            values[fields[1].strip()] = float(fields[3])
        elif not line.startswith("#"):
            fields = line.split()
            values[fields[4]] = float(fields[3])
    return sum(values.values())


def elementtree(path):
    from xml.etree import ElementTree

    vectors = ElementTree.parse(path).findall("*/data/*")
    return sum(np.array(one.text.strip("[]").split(";"), float).sum() for one in vectors)


def nibabel(path):
    import nibabel as nib

    image = nib.load(path)
    return np.asarray(image.darrays[0].data if path.suffix == ".gii" else image.dataobj).sum(dtype=float)


def numpy(path):
    return (np.load(path) if path.suffix == ".npy" else np.loadtxt(path)).sum()


def pydicom(path):
    from pydicom import dcmread

    slices = sorted(map(dcmread, path.iterdir()), key=lambda one: float(one.ImagePositionPatient[2]))
    scaled = [one.pixel_array * np.float32(one.RescaleSlope) + np.float32(one.RescaleIntercept) for one in slices]
    return np.stack(scaled).sum(dtype=float)


def pillow(path):
    from PIL import Image

    files = sorted(path.iterdir(), key=lambda file: int(file.stem))
    return np.stack([np.asarray(Image.open(file)) for file in files]).sum(dtype=float)


name, read = sys.argv[1], globals()[sys.argv[2].lower().replace(" ", "_").replace("-", "_")]
sums = [read(path) for path in sorted(Path().glob(name.format(subject="sub-*")))] if "{" in name else read(Path(name))
print(np.asarray(sums).tolist())
