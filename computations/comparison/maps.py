"""How well the t maps of two runs agree, over the voxels that both analysed."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from computations.arrays import Array
from computations.comparison.tables import add_agreement
from computations.layout import Grid
from computations.results import Result

_MASK, _T, _P = "maps/mask.nii.gz", "_t.nii.gz", "_p_fdr.nii.gz"


def compare_maps(result: Result, files: Mapping[str, tuple[Path, Path]]) -> None:
    stems = [name.removesuffix(_T) for name in files if name.endswith(_T) and name.removesuffix(_T) + _P in files]
    if _MASK not in files or not stems:
        return
    from computations.images import read_volume

    masks = [read_volume(path, str(path)) for path in files[_MASK]]
    first, second = (Grid.of(mask.data.shape, mask.affine) for mask in masks)
    if not first.matches(second):
        result.warnings.append(f"The maps are not compared, since one run has {first} and the other {second}.")
        return
    both = (masks[0].data > 0) & (masks[1].data > 0)

    def read(name: str) -> Array:
        return np.array([read_volume(path, str(path)).data[both] for path in files[name]])

    add_agreement(result, {Path(stem).name: (read(stem + _T), read(stem + _P)) for stem in stems}, "voxels")
