"""The streaming floor: decompress every map on two threads and add it to running sums. Prints its seconds."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from threadpoolctl import threadpool_limits

folder = Path(sys.argv[1])
voxels = np.flatnonzero(np.asarray(nib.load(folder / "mask.nii.gz").dataobj).ravel(order="F"))
files = sorted(folder.glob("*/*_grey.nii.gz"))


def sums(paths):
    products, squares = np.zeros((5, voxels.size)), np.zeros(voxels.size)
    for start in range(0, len(paths), 10):
        maps = (np.frombuffer(igzip.decompress(path.read_bytes()), "<f4", offset=352) for path in paths[start:][:10])
        block = np.array([values[voxels] for values in maps], float)
        products += np.ones((5, len(block))) @ block
        squares += np.einsum("ij,ij->j", block, block)
    return products, squares


start = time.perf_counter()
with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
    list(pool.map(sums, [files[::2], files[1::2]]))
print(time.perf_counter() - start)
