"""Pooled voxel regression in plain nibabel and numpy: five t maps, saved."""

import csv
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

folder = Path(sys.argv[1])
tables = sorted(folder.glob("*/participants.csv"))
people = [row | {"folder": path.parent} for path in tables for row in csv.DictReader(path.read_text().splitlines())]
mask_image = nib.load(folder / "mask.nii.gz")
mask = np.asarray(mask_image.dataobj) > 0
y = np.empty((len(people), mask.sum()))
for row, person in enumerate(people):
    y[row] = np.asarray(nib.load(person["folder"] / f"{person['participant_id']}_grey.nii.gz").dataobj)[mask]
x = np.array([[1, p["age"], p["sex"] == "female", p["icv"], p["score"]] for p in people], object).astype(float)
inverse = np.linalg.pinv(x)
beta = inverse @ y
y -= x @ beta
variance = np.einsum("ij,ij->j", y, y) / (len(x) - x.shape[1])
t = beta / np.sqrt(np.outer((inverse**2).sum(axis=1), variance))
for term, values in zip(["intercept", "age", "sex", "icv", "score"], t, strict=True):
    volume = np.zeros(mask.shape, np.float32)
    volume[mask] = values
    nib.Nifti1Image(volume, mask_image.affine).to_filename(f"numpy_{term}_t.nii.gz")
