"""Every reader at a small and a large size, as a whole process, beside the usual way to read the same files.

Commissure also opens the dataset, joins by id and runs its checks. Both sides print the sum of each subject's values.
"""

import json
import os
import shutil
import sys

import numpy as np

from benchmarks import reader_files as write
from benchmarks.harness import ROOT, compare, time_process
from benchmarks.trial import script, within

PEERS = ("pandas", "python-calamine", "nibabel", "pydicom", "pillow", "bed-reader")
ARROW = ("pandas", "pyarrow")
DISTINCT = 4
"""Further subjects' files are links to those of the first few."""
MNI = (91, 109, 91)

# The format, the file, the variable's type, the writer, the peer, and the subjects and size, small and large.
FORMATS = [
    ("CSV, long", "data.csv", "features", write.table, "pandas with Arrow", (600, 30), (300_000, 30)),
    ("CSV, wide", "data.csv", "features", write.table, "pandas", (100, 2000), (2000, 10_000)),
    ("TSV, as asegstats2table", "data.tsv", "features", write.table, "pandas", (600, 70), (40_000, 70)),
    ("Gzipped CSV", "data.csv.gz", "features", write.table, "pandas", (600, 70), (40_000, 70)),
    ("Workbook", "data.xlsx", "features", write.workbook, "pandas", (600, 30), (10_000, 100)),
    ("aseg.stats", "{subject}/stats/aseg.stats", "features", write.stats, "Python", (200, 45), (10_000, 45)),
    ("CAT12 XML", "catROI_{subject}.xml", "features", write.cat12, "ElementTree", (200, 136), (4000, 136)),
    ("NIfTI", "{subject}.nii", "image", write.volume, "nibabel", (20, MNI), (400, MNI)),
    ("Gzipped NIfTI", "{subject}.nii.gz", "image", write.volume, "nibabel", (20, MNI), (200, MNI)),
    ("MGZ", "{subject}.mgz", "image", write.volume, "nibabel", (20, MNI), (200, MNI)),
    ("MGH overlay", "{subject}.lh.mgh", "image", write.surface, "nibabel", (20, 163_842), (1000, 163_842)),
    ("GIFTI", "{subject}.func.gii", "image", write.surface, "nibabel", (20, 32_492), (1000, 32_492)),
    ("CIFTI", "{subject}.dscalar.nii", "image", write.surface, "nibabel", (20, 32_492), (100, 32_492)),
    ("Time series, .1D", "{subject}.1D", "timeseries", write.series, "numpy", (20, (200, 200)), (400, (200, 200))),
    ("Time series, .npy", "{subject}.npy", "timeseries", write.series, "numpy", (20, (200, 200)), (2000, (200, 200))),
    ("PLINK", "data.bed", "genotypes", write.plink, "bed-reader", (600, 10_000), (4000, 100_000)),
    ("DICOM", "{subject}", "scan", write.dicom, "pydicom", (2, 30), (30, 30)),
    ("JPEG slices", "{subject}_jpg", "scan", write.pictures, "Pillow", (2, 30), (40, 30)),
    ("PNG slices", "{subject}_png", "scan", write.pictures, "Pillow", (2, 30), (20, 30)),
]


def write_dataset(folder, rng, name, writer, subjects, size):
    folder.mkdir()
    ids = [f"sub-{number:06d}" for number in range(subjects)]
    (folder / "participants.csv").write_text("id,age\n" + "".join(f"{key},40\n" for key in ids))
    if "{" not in name:
        return writer(folder / name, rng, ids, size)
    paths = [folder / name.format(subject=key) for key in ids]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < DISTINCT:
            writer(path, rng, ids[number : number + 1], size)
        elif (original := paths[rng.integers(DISTINCT)]).is_dir():
            shutil.copytree(original, path, copy_function=os.link)
        else:
            os.link(original, path)


def main(folder, only=""):
    rng, data = np.random.default_rng(), folder / "data"
    for label, name, kind, writer, peer, *sizes in (row for row in FORMATS if only in row[0]):
        usual = script("readers_usual", name, peer, requirements=ARROW if "Arrow" in peer else PEERS)()
        for subjects, size in sizes:
            write_dataset(data, rng, name, writer, subjects, size)
            site = [sys.executable, "-m", "benchmarks.reader_site", name, kind]
            ours = time_process(site, cwd=data, env=os.environ | {"PYTHONPATH": str(ROOT)})
            theirs = time_process(usual, cwd=data)
            sums, expected = (np.array(json.loads(one.output)) for one in (ours, theirs))
            within("subjects", abs(len(sums) - subjects), 0)
            agreement = within("each subject's sum", np.abs(sums / expected - 1).max(), 1e-9)
            shape = " × ".join(f"{one:,}" for one in np.append(subjects, size))
            compare(f"{label}, {shape}", ours, peer, theirs, agreement)
            shutil.rmtree(data)
