"""Studies over CT scans for the benchmarks: the public slices, and a site whose scanner differs."""

import csv
import hashlib
from contextlib import contextmanager
from unittest import mock

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.metrics import f1_score

from benchmarks.harness import KEPT, SHARED, NotRun
from computations.catalogue.learning.ct.backbone import Backbone
from tests.examples.ct_classifier import study_of
from workers.simulator.simulation import simulate


def public_slices():
    """Each patient's pictures and label, whether they are for validation, and their site's number."""
    if not (folders := sorted((SHARED / "chest-ct").glob("*/*/*/*"))):
        raise NotRun("the public data is absent")
    files = [sorted(folder.glob("*.jpg"), key=lambda file: int(file.stem)) for folder in folders]
    scans = [np.stack([np.asarray(Image.open(file)) for file in own]) for own in files]
    site, split, label = np.array([folder.parts[-4:-1] for folder in folders]).T
    return scans, label, split == "validation", np.unique(site, return_inverse=True)[1]


def shifted(pictures, rng):
    """Another scanner: a window of −1000 to 200 HU where it was −1150 to 350, a blur, and noise of 45 HU."""
    windowed = (pictures / 255 * 1500 - 150) / 1200
    blurred = gaussian_filter(windowed, (0, *[pictures.shape[1] / 170] * 2))
    return np.rint(255 * np.clip(blurred + rng.normal(0, 45 / 1200, pictures.shape), 0, 1)).astype(np.uint8)


@contextmanager
def remembered_features():
    """Each simulation starts with empty caches. This spares accuracy studies from extracting features again."""
    extract, folder = Backbone.features, KEPT / "ct-features"
    folder.mkdir(parents=True, exist_ok=True)

    def features(backbone, pictures, changed=None):
        if changed:
            return extract(backbone, pictures, changed)
        key = hashlib.sha256(f"{backbone.pretrained.digest}{backbone.dtype}".encode() + pictures.tobytes())
        if not (file := folder / f"{key.hexdigest()}.npy").exists():
            np.save(file, extract(backbone, pictures))
        return np.load(file)

    with mock.patch.object(Backbone, "features", features):
        yield


def predictions(folder, scans, labels, tested, site, **settings):
    """Run ct-classifier, and return each person's predicted level. A person with the label "" may be left out."""
    split = {"type": "category", "levels": ["train", "test"]}
    settings = {"holdout": {"split": "test"}, "anchors": 0, "overlays": "none"} | settings
    study = study_of(scans, labels, {"split": np.where(tested, "test", "train")}, {"split": split}, **settings)
    simulate(study.write(folder, site), folder / "out")
    found = np.full(len(scans), "", object)
    for table in folder.glob("out/sites/*/detect/predictions.csv"):
        for row in csv.DictReader(table.read_text("utf-8").splitlines()):
            found[int(row["subject"].removeprefix("sub-"))] = row["predicted"]
    return found


def macro_f1(labels, found, among):
    return f1_score(labels[among], found[among].astype(str), average="macro")
