"""Pooled ComBat by neuroCombat, from files to files. Argument: table or images."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from neuroCombat import neuroCombat
from pooled_files import image_files, table

tables = Path().glob("*/participants.csv")
people = pd.concat(pd.read_csv(path, index_col=0).assign(site=path.parent.name) for path in tables).sort_index()


def harmonised(data):
    return neuroCombat(data.T, people, "site", categorical_cols=["sex"], continuous_cols=["age"])["data"].T


if sys.argv[1] == "images":
    import nibabel as nib

    images = [nib.load(path) for path in image_files("data")]
    clean = harmonised(np.array([np.asarray(image.dataobj).ravel("F") for image in images]))
    for key, image, row in zip(people.index, images, clean, strict=True):
        volume = row.astype(np.float32).reshape(image.shape, order="F")
        nib.Nifti1Image(volume, image.affine).to_filename(f"{key}_harmonised.nii.gz")
else:
    data = table("data")
    pd.DataFrame(harmonised(data.to_numpy()), data.index, data.columns).to_csv("harmonised.csv")
