"""Why a scan got its prediction: the uncertainty, the slices that mattered, and where in them. It stays local."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from computations.arrays import Array, Integers, Mask
from computations.catalogue.learning.ct.backbone import network_input
from computations.catalogue.learning.ct.heads import head
from computations.catalogue.learning.ct.network import ScanNetwork
from computations.catalogue.learning.ct.slices import SIDE, Pictures
from computations.catalogue.learning.devices import as_array, on_device
from computations.catalogue.learning.evaluation import prediction_columns
from computations.catalogue.learning.learner import Noise
from computations.catalogue.learning.perceptron import as_outputs
from computations.figures import Picture
from computations.result_files import file_stem
from computations.results import Result, Table

KEY_SLICES = 3
_NEAREST = 3
_SHOWN = 6
_HEAT = np.array([255, 64, 0])


class Explainer:
    def __init__(self, network: ScanNetwork, weights: Array) -> None:
        self.network, self.parts = network, network.parts(on_device(weights))
        self.extract, self.changed = network.extractor(weights), network.changed(weights)
        self.centre = self.parts.get("norm.running_mean", 0)

    def slopes(self, row: int, predicted: int) -> tuple[torch.Tensor, Array]:
        """How the log odds of the prediction change with each slice's scaled features, and each slice's part."""
        x = self.network.scaled(on_device(self.extract(row)), self.parts["dense.bias"].dtype).requires_grad_()
        logits = head(self.parts, x, [len(x)], None, 0)[0][0]
        others = torch.arange(len(logits), device=logits.device) != predicted
        (slopes,) = torch.autograd.grad(logits[predicted] - logits[others].logsumexp(0), x)
        return slopes, as_array((slopes * (x - self.centre)).sum(dim=1))

    @torch.no_grad()
    def heat(self, pictures: Pictures, slopes: torch.Tensor) -> Array:
        """Grad-CAM (Selvaraju et al. 2017) within [0, 1], with activations measured from the average slice's."""
        maps = self.network.backbone.maps(network_input(pictures), self.changed).permute(0, 2, 3, 1)
        evidence = ((self.network.scaled(maps, slopes.dtype) - self.centre) * slopes[:, None, None]).sum(dim=3).relu()
        heat = as_array(functional.interpolate(evidence[:, None], SIDE, mode="bilinear"))[:, 0]
        return heat / (heat.max() or 1)


def _overlay(pictures: Pictures, heat: Array) -> Pictures:
    """The slices in a row, above the same slices with the evidence in colour."""
    grey, opacity = np.repeat(np.hstack(list(pictures))[..., None], 3, axis=2), 0.6 * np.hstack(list(heat))[..., None]
    return np.vstack([grey, grey * (1 - opacity) + _HEAT * opacity]).astype(np.uint8)


def _png(pixels: Pictures) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def _nearest_scans(distances: Array, subjects: Sequence[str], predicted: Sequence[str]) -> Table:
    pairs = [(anchor, row) for anchor, column in enumerate(distances.T) for row in np.argsort(column)[:_NEAREST]]
    columns = {
        "anchor": [anchor + 1 for anchor, _ in pairs],
        "subject": [subjects[row] for _, row in pairs],
        "predicted": [predicted[row] for _, row in pairs],
        "distance": [distances[row, anchor] for anchor, row in pairs],
    }
    return Table("nearest-scans", "The scans nearest to each anchor", columns)


def explain(
    network: ScanNetwork,
    weights: Array,
    anchors: Array,
    subjects: Sequence[str],
    levels: Sequence[str],
    noise: Noise,
    samples: int,
    overlaid: Mask,
    known: Mapping[str, Sequence[Any]],
) -> Result:
    """`known` has further columns of the table. A scan that could not be read keeps its row, with the reason."""
    scans, explainer, result = network.scans, Explainer(network, weights), Result()
    rows: Integers = np.flatnonzero(scans.usable)
    (logits,), (latent,) = network.forward(weights, rows)
    probabilities, spread = np.full((len(subjects), len(levels)), np.nan), np.full(len(subjects), np.nan)
    probabilities[rows], best = as_outputs(logits), logits.argmax(axis=1)
    draws = network.sampled(weights, rows, Noise(noise.keys[rows], noise.seed), samples)
    spread[rows] = draws.std(axis=0)[np.arange(len(rows)), best]
    key_slices, files = [""] * len(subjects), [""] * len(subjects)
    for row, predicted in zip(rows, best, strict=True):
        slopes, parts = explainer.slopes(row, predicted)
        chosen = np.argsort(-parts, kind="stable")[:KEY_SLICES]
        key_slices[row] = " ".join(str(scans.positions[row][index] + 1) for index in chosen)
        if overlaid[row]:
            pictures = scans.pictures(row)[chosen]
            pixels = _overlay(pictures, explainer.heat(pictures, slopes[chosen.tolist()]))
            files[row] = f"overlays/{row + 1}-{file_stem(subjects[row])[-100:]}.png"
            result.files[files[row]] = _png(pixels)
            if len(result.figures) < _SHOWN:
                caption = (
                    f"Predicted {levels[predicted]} with a probability of {probabilities[row, predicted]:.2f} ± "
                    f"{spread[row]:.2f}. Colour marks the evidence for that in slice {key_slices[row].split()[0]}."
                )
                first = np.hstack([pixels[:SIDE, :SIDE], pixels[SIDE:, :SIDE]])
                result.figures.append(Picture(f"Scan {subjects[row]}", first, caption=caption))
    columns = {"subject": subjects, **known, **prediction_columns(probabilities, levels), "uncertainty": spread}
    if len(anchors):
        distances = np.column_stack([np.linalg.norm(latent - centre, axis=1) for centre in anchors])
        nearest = dict(zip(rows.tolist(), (distances.argmin(axis=1) + 1).tolist(), strict=True))
        columns["anchor"] = [nearest.get(row) for row in range(len(subjects))]
        result.tables.append(_nearest_scans(distances, [subjects[row] for row in rows], [levels[k] for k in best]))
    columns |= {"key_slices": key_slices, "overlay": files, "note": [" ".join(notes) for notes in scans.notes]}
    caption = "The uncertainty is the standard deviation of the predicted class's probability under dropout."
    result.tables.insert(0, Table("predictions", "Predictions", columns, caption))
    if noted := sum(map(bool, scans.notes)):
        result.warnings.append(
            f"Scans with a note in their row: {noted}. Scans that could not be read: {len(subjects) - len(rows)}."
        )
    return result
