"""Finds a pretrained ResNet: in the site's own folder of models, or else on the Hugging Face hub.

Only a configuration and safetensors weights are read, so a model brings no code.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from computations.arrays import Array
from computations.errors import BadInput
from computations.model import Model

MODELS = "COMMISSURE_MODELS"
"""The environment variable that names the folder. Where it is set, the hub is never asked."""
_FILES = ("config.json", "model.safetensors")


class Architecture(Model, extra="ignore"):
    """The part of a Transformers `ResNetConfig` that decides the computation."""

    model_type: Literal["resnet"]
    hidden_act: Literal["relu"] = "relu"
    num_channels: Literal[3] = 3
    layer_type: Literal["basic", "bottleneck"] = "bottleneck"
    depths: tuple[int, ...]
    hidden_sizes: tuple[int, ...]
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False


@dataclass(frozen=True, eq=False)
class Pretrained:
    architecture: Architecture
    arrays: dict[str, Array]
    digest: str

    @property
    def width(self) -> int:
        """The number of features of a slice."""
        return self.architecture.hidden_sizes[-1]

    def convolutions(self, stages: int | None = None) -> list[str]:
        """The names of those in the last `stages` stages, or by default of all."""
        names = sorted(name.removesuffix(".convolution.weight") for name in self.arrays if ".convolution." in name)
        if stages is None:
            return names
        last = range(len(self.architecture.depths))[::-1][:stages]
        return [name for name in names if name.startswith(tuple(f"encoder.stages.{stage}." for stage in last))]


def _locate(name: str) -> tuple[Path, ...]:
    if folder := os.environ.get(MODELS):
        return tuple(Path(folder, name, file) for file in _FILES)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    kept = [try_to_load_from_cache(name, file) for file in _FILES]
    return tuple(
        Path(path if isinstance(path, str) else hf_hub_download(name, file))
        for path, file in zip(kept, _FILES, strict=True)
    )


@lru_cache(maxsize=1)
def _read(config: Path, weights: Path, modified: int) -> Pretrained:
    from safetensors.numpy import load

    architecture, content = Architecture.parse(json.loads(config.read_bytes()), "backbone"), weights.read_bytes()
    arrays = {
        name.removeprefix("resnet."): array.astype(np.float32, copy=False)
        for name, array in load(content).items()
        if ".convolution." in name or ".normalization." in name
    }
    digest = hashlib.sha256(content)
    digest.update(architecture.model_dump_json().encode())
    return Pretrained(architecture, arrays, digest.hexdigest())


def load_pretrained(name: str) -> Pretrained:
    try:
        config, weights = _locate(name)
        return _read(config, weights, weights.stat().st_mtime_ns)
    except BadInput as error:
        raise BadInput(f"{name} is not a ResNet that can be used ({error})", shareable=True) from None
    except Exception as error:  # The hub's client raises errors of its own and of its HTTP library.
        raise BadInput(
            f"backbone: {name} cannot be loaded ({type(error).__name__}). Put its {' and '.join(_FILES)} into "
            f"FOLDER/{name}, and set {MODELS}=FOLDER",
            code="backbone",
            shareable=True,
        ) from error
