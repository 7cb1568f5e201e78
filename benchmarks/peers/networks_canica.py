"""Pooled group ICA by nilearn's CanICA with its defaults. Arguments: the study's folder, components, output file."""

import sys
from pathlib import Path

from nilearn.decomposition import CanICA

folder = Path(sys.argv[1])
ica = CanICA(n_components=int(sys.argv[2]), mask=str(folder / "mask.nii.gz"), random_state=0)
ica.fit([str(path) for path in sorted(folder.glob("*/*_rest.nii.gz"))])
ica.components_img_.to_filename(sys.argv[3])
