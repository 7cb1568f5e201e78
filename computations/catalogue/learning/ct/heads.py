"""From the features of each scan's slices to one latent vector and one prediction."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from computations.catalogue.learning.devices import on_device
from computations.catalogue.learning.learner import Noise

Parts = Mapping[str, torch.Tensor]
_NORMALISATION_EPSILON = 1e-5
_LEAST_MOMENTUM = 0.01


def _attended(parts: Parts, x: torch.Tensor, lengths: Sequence[int], noise: Noise | None, rate: float) -> torch.Tensor:
    """A learnt weighted mean of the slices (Ilse et al. 2018). A scan's slices share their dropout."""
    if noise:
        x = x * on_device(np.repeat(noise.dropout(0, x.shape[1], rate), lengths, axis=0), x.dtype)
    hidden = functional.linear(x, parts["slice.weight"], parts["slice.bias"]).relu()
    attention = pad_sequence((hidden @ parts["attention.weight"].T).split(lengths), True, -torch.inf).softmax(dim=1)
    return (attention * pad_sequence(hidden.split(lengths), True)).sum(dim=1)


def _recurrent(
    parts: Parts, x: torch.Tensor, lengths: Sequence[int], noise: Noise | None, rate: float, learning: bool
) -> torch.Tensor:
    """The GRU's state after each scan's last real slice. Padding comes later, so it can change nothing."""
    mean, variance = parts["norm.running_mean"].detach(), parts["norm.running_sd"].detach() ** 2
    if learning and len(x) > 1:
        variance, mean = torch.var_mean(x, dim=0, correction=0)
    x = (x - mean) / (variance + _NORMALISATION_EPSILON).sqrt() * parts["norm.gain"] + parts["norm.bias"]
    padded = pad_sequence(x.split(lengths), True)
    if noise:
        padded = padded * on_device(noise.dropout(0, padded[0].numel(), rate), x.dtype).reshape(padded.shape)
    matrices = [parts[f"gru.{name}"] for name in ("input.weight", "state.weight", "input.bias", "state.bias")]
    start = x.new_zeros(1, len(lengths), matrices[1].shape[1])
    # cuDNN differentiates only in training mode, which without dropout computes the same.
    states, _ = torch.gru(padded, start, matrices, True, 1, 0.0, torch.is_grad_enabled(), False, True)
    return states[range(len(lengths)), [length - 1 for length in lengths]]


def head(
    parts: Parts, x: torch.Tensor, lengths: Sequence[int], noise: Noise | None, rate: float, learning: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits and latent vectors of scans, whose slices are the rows of `x`. `noise` turns dropout on."""
    if "gru.state.weight" in parts:
        latent = _recurrent(parts, x, lengths, noise, rate, learning)
    else:
        latent = _attended(parts, x, lengths, noise, rate)
    dropped = latent * on_device(noise.dropout(1, latent.shape[1], rate), x.dtype) if noise else latent
    return functional.linear(dropped, parts["dense.weight"], parts["dense.bias"]), latent


def update_running_statistics(parts: Mapping[str, np.ndarray], x: np.ndarray, step: int) -> None:
    """They average the round's batches, and so forget the backbone's earlier weights."""
    if "norm.running_mean" in parts and len(x) > 1:
        momentum, mean, sd = max(1 / (step + 1), _LEAST_MOMENTUM), parts["norm.running_mean"], parts["norm.running_sd"]
        mean += momentum * (x.mean(axis=0) - mean)
        sd[:] = np.sqrt(sd**2 + momentum * (x.var(axis=0, ddof=1) - sd**2))
