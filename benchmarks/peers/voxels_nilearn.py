"""Pooled voxel regression as nilearn's users write it: one contrast, saved."""

import sys
from pathlib import Path

import pandas as pd
from nilearn.glm.second_level import SecondLevelModel

folder = Path(sys.argv[1])
people = pd.concat(pd.read_csv(path).assign(folder=path.parent) for path in sorted(folder.glob("*/participants.csv")))
maps = [str(row.folder / f"{row.participant_id}_grey.nii.gz") for row in people.itertuples()]
design = (
    people[["age", "icv", "score"]].assign(sex=(people.sex == "female") * 1.0, intercept=1.0).reset_index(drop=True)
)
model = SecondLevelModel(mask_img=str(folder / "mask.nii.gz")).fit(maps, design_matrix=design)
model.compute_contrast("age", output_type="stat").to_filename("nilearn_age_t.nii.gz")
