"""The backbone and a whole scan, beside eager ResNet-50 from Transformers. Models are loaded before timing."""

import numpy as np
import torch
from PIL import Image
from transformers import ResNetModel

from benchmarks.ct_studies import public_slices
from benchmarks.harness import compare, time_call
from computations.catalogue.learning.ct.backbone import network_input
from computations.catalogue.learning.ct.parameters import CtClassifier
from computations.catalogue.learning.ct.slices import every_slice
from computations.catalogue.learning.learner import initial_weights
from computations.catalogue.learning.normalisation import Scaling
from computations.cohort import Volume
from tests.examples.ct_classifier import as_pictures, phantom, write_pictures
from workers.site.readers.scans import read_scan

SLICES, PADDED, BATCH = 300, 700, 8


def eager_features(resnet, pictures):
    batches = (network_input(pictures[start : start + BATCH]) for start in range(0, len(pictures), BATCH))
    return torch.cat([resnet(batch).pooler_output.flatten(1) for batch in batches])


def eager_recipe(resnet, folder):
    """As the baseline is usually written: padding goes through the CNN like any other slice."""
    pictures = np.zeros((PADDED, 224, 224), np.uint8)
    for index in range(SLICES):
        pictures[index] = Image.open(folder / f"{index}.jpg").resize((224, 224), Image.Resampling.BILINEAR)
    states, _ = torch.nn.GRU(2048, 128)(torch.nn.BatchNorm1d(2048).eval()(eager_features(resnet, pictures)))
    return torch.nn.Linear(128, 2)(states[SLICES - 1]).softmax(0)


def time_recipe(recipe, scan, cache):
    parameters = CtClassifier(scans="ct", label="label", recipe=recipe)
    backbone, weights = parameters.load_backbone(), parameters.head_shapes(2048, 2)
    weights = initial_weights(weights, np.random.default_rng(0))
    cache.mkdir()

    def score():
        scans = parameters.read_scans(1, lambda row: read_scan(scan), lambda row: cache, 2048, cache)
        network = parameters.network(backbone, scans, Scaling(np.zeros(2048), np.ones(2048)), 2)
        return network.outputs(weights, np.array([0]))

    return time_call(score)[0]


@torch.no_grad()
def main(folder):
    parameters = CtClassifier(scans="ct", label="label")
    backbone, resnet = parameters.load_backbone(), ResNetModel.from_pretrained(parameters.backbone).eval()
    pictures = np.concatenate([every_slice(Volume(one[:1].T, np.eye(4))).pictures for one in public_slices()[0][::8]])
    backbone.features(pictures[:BATCH]), eager_features(resnet, pictures[:BATCH])
    ours, found = time_call(lambda: backbone.features(pictures))
    theirs, expected = time_call(lambda: eager_features(resnet, pictures).numpy())
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    rates = f"{len(pictures) / ours.seconds:.1f} and {len(pictures) / theirs.seconds:.1f} slices a second"
    work = f"ResNet-50 in {backbone.dtype}, {len(pictures)} public slices"
    compare(work, ours, "Transformers, eager", theirs, f"{rates}; features differ by {error:.1%}")

    chest = as_pictures(phantom(np.random.default_rng(0), True, slices=SLICES // 10, side=256)[0])
    write_pictures(folder / "scan", chest.repeat(10, 0).repeat(2, 1).repeat(2, 2), "jpg")
    theirs, _ = time_call(lambda: eager_recipe(resnet, folder / "scan"))
    for recipe in ("fast", "baseline"):
        ours = time_recipe(recipe, folder / "scan", folder / recipe)
        compare(f"A generated scan of {SLICES} JPEGs of 512×512, {recipe}", ours, f"eager, padded to {PADDED}", theirs)
