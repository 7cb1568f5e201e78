"""Backbone and head as one learner over a set of scans."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np
import torch

from computations.arrays import Array, Integers
from computations.catalogue.learning.ct.backbone import Backbone, Folded, network_input, slices_at_once
from computations.catalogue.learning.ct.heads import head, update_running_statistics
from computations.catalogue.learning.ct.scans import Scans
from computations.catalogue.learning.devices import as_array, backward, on_device
from computations.catalogue.learning.learner import Noise, Shapes, parts_of, size_of
from computations.catalogue.learning.normalisation import Scaling
from computations.catalogue.learning.perceptron import as_outputs, loss_and_slope
from computations.catalogue.learning.shards import cut

MAX_DEGREES = 10
_HEAD_SLICES = 1024
"""About how many slices the head takes at once outside training."""


@dataclass(frozen=True)
class ScanNetwork:
    """Weights that end after the head's parts leave the backbone frozen."""

    shapes: Shapes
    backbone: Backbone
    scans: Scans
    scaling: Scaling
    labels: Integers
    dropout: float

    @property
    def _head_size(self) -> int:
        return size_of({name: shape for name, shape in self.shapes.items() if not name.startswith("backbone.")})

    def parts(self, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        return parts_of(weights, self.shapes)

    def changed(self, weights: Array) -> Folded:
        return self.backbone.ready(self.backbone.changed(self.parts(on_device(weights))))

    def extractor(self, weights: Array | None) -> Callable[[int], Array]:
        """Gives a scan's slices × features under these weights, or the pretrained ones."""
        backbone, changes = self.backbone, np.empty(0) if weights is None else weights[self._head_size :]
        if weights is None or not changes.any():
            maker = f"{backbone.pretrained.digest[:16]}-{str(backbone.dtype).removeprefix('torch.')}"
            return partial(self.scans.features, maker=maker, compute=backbone.features, lasting=True)
        changed, maker = cache(partial(self.changed, weights)), hashlib.sha256(changes.data).hexdigest()
        return lambda row: self.scans.features(
            row, maker, lambda pictures: backbone.features(pictures, changed()), False
        )

    def scaled(self, features: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return (features.to(dtype) - on_device(self.scaling.mean, dtype)) * on_device(self.scaling.gain, dtype)

    def _inputs(self, rows: Integers, noise: Noise) -> Iterator[torch.Tensor]:
        """The batch's slices, a few at a time. A scan is rotated and flipped as a whole."""
        chances = noise.uniform(2, 2)
        order = [(scan, index) for scan, row in enumerate(rows) for index in range(self.scans.lengths[row])]
        for start in range(0, len(order), size := slices_at_once()):
            pieces = []
            for scan, members in groupby(order[start : start + size], lambda pair: pair[0]):
                pictures, (turn, flip) = self.scans.pictures(rows[scan])[[i for _, i in members]], chances[scan]
                pieces.append(network_input(pictures, MAX_DEGREES * (2 * turn - 1), flip < 0.5))
            yield torch.cat(pieces)

    def gradient(self, weights: Array, rows: Integers, noise: Noise) -> tuple[Array, float]:
        """The backbone runs twice: once for the features, and again, a few slices at a time, for its gradient.

        That is exact, and holds the activations of only those few slices.
        """
        parts = {name: part.requires_grad_() for name, part in self.parts(on_device(weights)).items()}
        folded = self.backbone.changed(parts)
        leaves = {name: tuple(one.detach().requires_grad_() for one in pair) for name, pair in folded.items()}
        if folded:
            with torch.no_grad():
                ready = self.backbone.ready(folded)
                features = torch.cat([self.backbone.pooled(x, ready) for x in self._inputs(rows, noise)])
        else:
            features = on_device(np.concatenate(list(map(self.extractor(None), rows))))
        scaled = self.scaled(features.requires_grad_(bool(folded)), parts["dense.weight"].dtype)
        logits, _ = head(parts, scaled, self.scans.lengths[rows].tolist(), noise, self.dropout, learning=True)
        loss, slope = loss_and_slope(as_array(logits), self.labels[rows])
        backward(logits, slope)
        if folded:
            for x, slopes in zip(self._inputs(rows, noise), features.grad.split(slices_at_once()), strict=True):
                self.backbone.pooled(x, self.backbone.ready(leaves)).backward(slopes)
            slopes = [leaf.grad for pair in leaves.values() for leaf in pair]
            torch.autograd.backward([one for pair in folded.values() for one in pair], slopes)
        gradients = [torch.zeros_like(part) if part.grad is None else part.grad for part in parts.values()]
        update_running_statistics(parts_of(weights, self.shapes), as_array(scaled), noise.step)
        return as_array(torch.cat([one.reshape(-1) for one in gradients])), loss

    @torch.no_grad()
    def forward(
        self, weights: Array, rows: Integers, noise: Noise | None = None, samples: int = 1
    ) -> tuple[Array, Array]:
        """Samples × rows × logits, and likewise latent vectors. With `noise`, each sample has its own dropout."""
        parts, extract = self.parts(on_device(weights)), self.extractor(weights)
        lengths, found = self.scans.lengths[rows], []
        for chunk in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(cut(lengths, _HEAD_SLICES))) + 1):
            x = self.scaled(on_device(np.concatenate(list(map(extract, rows[chunk])))), parts["dense.weight"].dtype)
            noises = [noise and Noise(noise.keys[chunk], noise.seed, sample) for sample in range(samples)]
            passes = [head(parts, x, lengths[chunk].tolist(), one, self.dropout) for one in noises]
            found.append([as_array(torch.stack(values)) for values in zip(*passes, strict=True)])
        logits, latent = (np.concatenate(values, axis=1).astype(float) for values in zip(*found, strict=True))
        return logits, latent

    def loss(self, weights: Array, rows: Integers) -> float:
        return loss_and_slope(self.forward(weights, rows)[0][0], self.labels[rows])[0]

    def outputs(self, weights: Array, rows: Integers) -> Array:
        return as_outputs(self.forward(weights, rows)[0][0])

    def sampled(self, weights: Array, rows: Integers, noise: Noise, samples: int) -> Array:
        """Samples × rows × probabilities, by Monte Carlo dropout (Gal and Ghahramani 2016)."""
        return np.array([as_outputs(logits) for logits in self.forward(weights, rows, noise, samples)[0]])
