"""Pooled group ICA by nilearn's CanICA with its defaults. Argument: the number of components."""

import sys

from nilearn.decomposition import CanICA
from pooled_files import image_files

ica = CanICA(n_components=int(sys.argv[1]), mask="mask.nii.gz", random_state=0)
ica.fit([str(path) for path in image_files("rest")])
ica.components_img_.to_filename("components.nii.gz")
