"""The sites' folders in the working directory, read as one study whose rows are in the order of their ids."""

from pathlib import Path

import numpy as np
import pandas as pd


def table(name):
    return pd.concat(pd.read_csv(path, index_col=0) for path in Path().glob(f"[ABC]/{name}.csv")).sort_index()


def image_files(name):
    return sorted(Path().glob(f"[ABC]/*_{name}.nii.gz"), key=lambda path: path.name)


class Masked:
    """The voxels of each subject's image that lie in mask.nii.gz, in single precision as they are stored."""

    def __init__(self, name):
        import nibabel as nib

        self._mask, files = nib.load("mask.nii.gz"), image_files(name)
        self._inside = np.flatnonzero(self._mask.get_fdata().ravel("F"))
        self.ids = [path.name.partition("_")[0] for path in files]
        self.values = np.array([np.asarray(nib.load(path).dataobj).ravel("F")[self._inside] for path in files])

    def save(self, maps, file):
        import nibabel as nib

        volumes = np.zeros((len(maps), np.prod(self._mask.shape)), np.float32)
        volumes[:, self._inside] = maps
        nib.Nifti1Image(volumes.T.reshape((*self._mask.shape, -1), order="F"), self._mask.affine).to_filename(file)
