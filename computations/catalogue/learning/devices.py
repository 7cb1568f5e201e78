"""Where torch computes: on a CUDA GPU where there is one, or else on the CPU."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def has_bfloat16() -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than single precision."""
    if device().type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def limit_threads(cpus: int | None) -> None:
    if cpus and torch.get_num_threads() > cpus:
        torch.set_num_threads(cpus)


def on_device(array: NDArray[Any], dtype: torch.dtype | None = None) -> torch.Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device(), dtype)


def backward(values: torch.Tensor, slope: NDArray[Any]) -> None:
    """`values.backward(slope)`, which would first import sympy to compare their shapes."""
    (values * on_device(slope, values.dtype)).sum().backward()


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return np.asarray(tensor.detach().cpu().numpy())
