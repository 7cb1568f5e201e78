"""A ResNet (He et al. 2016) as plain convolutions, each with its batch normalisation folded in.

The normalisation keeps its pretrained statistics, so a slice's features do not depend on its neighbours
in a batch. Training learns changes to the pretrained weights, which every site holds already.
"""

import math
import threading
from collections.abc import Mapping
from functools import lru_cache

import torch
from torch.nn import functional

from computations.arrays import Array
from computations.catalogue.learning.ct.pretrained import Pretrained, load_pretrained
from computations.catalogue.learning.ct.slices import Pictures
from computations.catalogue.learning.devices import as_array, device, has_bfloat16, on_device

Folded = dict[str, tuple[torch.Tensor, torch.Tensor]]
"""The kernel and bias of each convolution."""
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORMALISATION_EPSILON = 1e-5


def slices_at_once() -> int:
    """Bounds the memory for activations. On a CPU, few at a time are also the fastest."""
    return 64 if device().type == "cuda" else 8


def network_input(pictures: Pictures, degrees: float = 0, flip: bool = False) -> torch.Tensor:
    grey = on_device(pictures)[:, None] / 255
    if degrees or flip:
        cos, sin, mirror = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), -1 if flip else 1
        turn = grey.new_tensor([[mirror * cos, -sin, 0], [mirror * sin, cos, 0]]).expand(len(grey), 2, 3)
        grey = functional.grid_sample(grey, functional.affine_grid(turn, grey.shape, False), align_corners=False)
    mean, sd = (grey.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_SD))
    return (grey - mean) / sd


class Backbone:
    def __init__(self, pretrained: Pretrained, precise: bool = False) -> None:
        self.pretrained = pretrained
        self.dtype = torch.bfloat16 if has_bfloat16() and not precise else torch.float32
        self.frozen = self.ready({name: self._fold(name, {}) for name in pretrained.convolutions()})

    def _fold(self, name: str, changes: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        def value(part: str, change: str = "") -> torch.Tensor:
            return on_device(self.pretrained.arrays[f"{name}.{part}"]) + changes.get(f"backbone.{name}.{change}", 0)

        scale = (
            value("normalization.weight", "scale")
            / (value("normalization.running_var") + _NORMALISATION_EPSILON) ** 0.5
        )
        bias = value("normalization.bias", "shift") - value("normalization.running_mean") * scale
        return (value("convolution.weight", "kernel") * scale[:, None, None, None]).float(), bias.float()

    def changed(self, parts: Mapping[str, torch.Tensor]) -> Folded:
        """The convolutions to which a model's weights hold changes, in single precision."""
        return {name: self._fold(name, parts) for name in self.frozen if f"backbone.{name}.kernel" in parts}

    def ready(self, folded: Folded) -> Folded:
        return {
            name: (kernel.to(self.dtype, memory_format=torch.channels_last), bias.to(self.dtype))
            for name, (kernel, bias) in folded.items()
        }

    def maps(self, x: torch.Tensor, changed: Folded) -> torch.Tensor:
        """The last stage's activations. `changed` is `ready`."""
        layers, architecture = self.frozen | changed, self.pretrained.architecture
        bottleneck = architecture.layer_type == "bottleneck"
        strided = int(bottleneck and not architecture.downsample_in_bottleneck)

        def convolve(x: torch.Tensor, name: str, stride: int) -> torch.Tensor:
            kernel, bias = layers[name]
            if kernel.shape[-1] == 1 and stride > 1:
                # The same numbers, without oneDNN's strided 1×1 gradient, which crashes on few channels in torch 2.13.
                x, stride = x[:, :, ::stride, ::stride].contiguous(memory_format=torch.channels_last), 1
            return functional.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)

        x = convolve(x.to(self.dtype, memory_format=torch.channels_last), "embedder.embedder", 2)
        x = functional.max_pool2d(x, 3, 2, 1).relu()
        for stage, depth in enumerate(architecture.depths):
            for block in range(depth):
                name = f"encoder.stages.{stage}.layers.{block}"
                stride = 2 if block == 0 and (stage or architecture.downsample_in_first_stage) else 1
                shortcut = convolve(x, f"{name}.shortcut", stride) if f"{name}.shortcut" in layers else x
                for layer in range(2 + bottleneck):
                    x = convolve(x.relu_() if layer else x, f"{name}.layer.{layer}", stride if layer == strided else 1)
                x = x.add_(shortcut).relu_()
        return x

    def pooled(self, x: torch.Tensor, changed: Folded) -> torch.Tensor:
        return self.maps(x, changed).mean(dim=(2, 3), dtype=torch.float32)

    @torch.no_grad()
    def features(self, pictures: Pictures, changed: Folded | None = None) -> Array:
        """Slices × channels."""
        starts = range(0, len(pictures), size := slices_at_once())
        parts = [self.pooled(network_input(pictures[start : start + size]), changed or {}) for start in starts]
        return as_array(torch.cat(parts))


_backbone = lru_cache(maxsize=1)(Backbone)
_LOADING = threading.Lock()


def shared_backbone(name: str, precise: bool) -> Backbone:
    """The sites of a simulation, and the runs of a worker, use one copy."""
    with _LOADING:
        return _backbone(load_pretrained(name), precise)
