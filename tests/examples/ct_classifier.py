"""Generated chest phantoms, and a tiny ResNet with random weights in a site's folder of models."""

import json
import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file
from scipy.ndimage import gaussian_filter

from computations.catalogue.learning.ct.pretrained import MODELS
from workers.simulator.generated import Example

LEVELS = ["non-covid", "covid"]
TINY = "tiny/resnet"
WINDOW = (-1150, 350)


def phantom(rng, covid, slices=3, side=64, haze=450):
    """Slices × rows × columns in HU, and where the opacities are. Anyone may have vessels and a solid nodule."""
    z = np.linspace(-1, 1, slices + 2)[1:-1, None, None]
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j] / rng.uniform(0.85, 1.05, (2, 1, 1))
    body = np.broadcast_to((x / 0.9) ** 2 + (y / 0.72) ** 2 < 1, (slices, side, side))
    lungs = ((np.abs(x) - 0.42) / 0.33) ** 2 + (y / 0.54) ** 2 < 1 - 0.8 * z**2

    def texture(width):
        field = gaussian_filter(rng.normal(size=body.shape), (0, width * side, width * side))
        return field / field.std()

    def blob(radius):
        angle, reach = rng.uniform(-1.4, 1.4), rng.uniform(0.5, 0.85)
        across, down = rng.choice([-1, 1]) * (0.42 + 0.33 * reach * np.cos(angle)), 0.54 * reach * np.sin(angle)
        return np.exp(-(((x - across) ** 2 + (y - down) ** 2) / radius**2 + ((z - rng.uniform(-0.5, 0.5)) / 0.6) ** 2))

    opacities = np.zeros(body.shape)
    for _ in range(rng.integers(2, 6) * covid):
        opacities = np.maximum(opacities, blob(rng.uniform(0.1, 0.2)) * lungs)
    lung = rng.normal(-850, 30) + 500 * np.clip(texture(0.008) - 1.7, 0, 1)
    lung += haze * opacities * (1 + 0.25 * texture(0.012)) + 800 * (blob(0.06) > 0.5) * (rng.random() < 0.4)
    scan = np.where(lungs, lung, np.where(body, 30 + 25 * texture(0.03), -1000))
    return np.where(x**2 + (y - 0.5) ** 2 < 0.012, 600, scan) + rng.normal(0, 15, scan.shape), opacities


def as_pictures(scan):
    return np.rint(255 * np.clip((scan - WINDOW[0]) / (WINDOW[1] - WINDOW[0]), 0, 1)).astype(np.uint8)


def write_pictures(folder, pictures, suffix="png"):
    folder.mkdir(parents=True)
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{index}.{suffix}", compress_level=1, quality=92)


def write_backbone(folder, seed=0, widths=(8, 16), stem=4):
    """In the format of Transformers' ResNetModel, with one basic block a stage. Its features rise with brightness."""
    rng, arrays = np.random.default_rng(seed), {}

    def convolution(name, inputs, outputs, size):
        arrays[f"{name}.convolution.weight"] = rng.random((outputs, inputs, size, size)) * 2 / inputs / size**2
        for part, middle in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            arrays[f"{name}.normalization.{part}"] = middle + rng.uniform(-0.3, 0.3, outputs)

    convolution("embedder.embedder", 3, stem, 7)
    for stage, (inputs, outputs) in enumerate(zip((stem, *widths), widths, strict=False)):
        convolution(f"encoder.stages.{stage}.layers.0.shortcut", inputs, outputs, 1)
        convolution(f"encoder.stages.{stage}.layers.0.layer.0", inputs, outputs, 3)
        convolution(f"encoder.stages.{stage}.layers.0.layer.1", outputs, outputs, 3)
    config = {"model_type": "resnet", "layer_type": "basic", "depths": [1] * len(widths), "hidden_sizes": widths}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(
        json.dumps(config | {"embedding_size": stem, "downsample_in_first_stage": True})
    )
    save_file({name: array.astype(np.float32) for name, array in arrays.items()}, folder / "model.safetensors")


@cache
def _models():
    folder = tempfile.TemporaryDirectory(prefix="commissure-models-")
    write_backbone(Path(folder.name, TINY))
    return folder


def use_tiny_backbone():
    os.environ[MODELS] = _models().name


def study_of(scans, labels, values=(), variables=(), suffix="png", **parameters):
    """`scans` has each person's 8-bit pictures, and `labels` their level or an empty text."""

    def write(folder, rows, ids):
        for row, key in zip(rows, ids, strict=True):
            write_pictures(folder / key, scans[row], suffix)
        return {"files": "{subject}"}

    return Example(
        variables={"label": {"type": "category", "levels": LEVELS}, "ct": {"type": "scan"}, **dict(variables)},
        steps=[{"name": "detect", "computation": "ct-classifier", "scans": "ct", "label": "label"} | parameters],
        values={"label": labels, "ct": write, **dict(values)},
    )


@cache
def generated_scans(people, slices=1):
    rng, covid = np.random.default_rng(0), np.arange(people) % 2
    return [as_pictures(phantom(rng, one, slices, haze=700)[0]) for one in covid], np.array(LEVELS)[covid]


def example(people=72, **parameters):
    use_tiny_backbone()
    settings = {"backbone": TINY, "holdout": 0.3, "epochs": 2, "anchors": 2, "samples": 2, "overlays": "none"}
    return study_of(*generated_scans(people), **settings | parameters)
