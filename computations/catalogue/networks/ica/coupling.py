"""Two decompositions of the same subjects, unmixed together where their loadings are linked.

Every correlation of loadings is a function of the pooled covariance of the principal scores, so the
centre can do this without a further round.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from computations.arrays import Array, Mask
from computations.catalogue.networks.ica.infomax import Sources, unmix
from computations.threads import blas_threads

ALTERNATIONS = 20


def loading_correlations(covariance: Array, x: Sources, y: Sources) -> Array:
    """Sources of x × sources of y. `covariance` is that of the scores of x and y, side by side."""
    size = len(x.unmixing)
    m, n = _standard(x.mixing, covariance[:size, :size]), _standard(y.mixing, covariance[size:, size:])
    return m.T @ covariance[:size, size:] @ n


def _standard(mixing: Array, covariance: Array) -> Array:
    return np.asarray(mixing / np.sqrt(np.einsum("ij,ij->j", mixing, covariance @ mixing)))


def strongest_links(r: Array, significant: Mask) -> Mask:
    """The significant pairs in which each source is the other's strongest partner."""
    size = np.abs(r)
    return np.asarray(significant & (size == size.max(axis=0)) & (size == size.max(axis=1, keepdims=True)))


def _penalty(
    w: Array, colouring: Array, own: Array, partners: Array, links: Mask, weight: float
) -> tuple[float, Array]:
    """weight/2 × Σ log(1 − r²) over the links, as a `Penalty`. `partners` is scores × the other side's loadings."""
    mixing = colouring @ np.linalg.inv(w)
    spread = np.sqrt(np.einsum("ij,ij->j", mixing, own @ mixing))
    r = np.clip(links * (mixing.T @ partners) / spread[:, None], -1 + 1e-9, 1 - 1e-9)
    pull = -weight * r / (1 - r**2)
    gradient = partners @ pull.T / spread - own @ mixing * ((pull * r).sum(axis=1) / spread**2)
    return weight / 2 * float(np.log1p(-(r**2)).sum()), -mixing.T @ gradient


@blas_threads(1)
def couple(covariance: Array, x: Sources, y: Sources, links: Mask, subjects: float) -> tuple[Sources, Sources]:
    """Maximise both Infomax likelihoods plus the Gaussian likelihood that the links add for `subjects` people."""
    sides, parts = [x, y], (slice(len(x.unmixing)), slice(len(x.unmixing), None))
    for _ in range(ALTERNATIONS if links.any() and subjects else 0):
        before = list(sides)
        for this, other in ((0, 1), (1, 0)):
            side, own, theirs = sides[this], parts[this], parts[other]
            penalty = partial(
                _penalty,
                colouring=side.colouring,
                own=covariance[own, own],
                partners=covariance[own, theirs] @ _standard(sides[other].mixing, covariance[theirs, theirs]),
                links=links.T if this else links,
                weight=subjects / side.white.shape[1],
            )
            sides[this] = replace(side, unmixing=unmix(side.white, side.unmixing, 1e-8, 50, penalty))
        if all(np.allclose(a.unmixing, b.unmixing, atol=1e-7, rtol=0) for a, b in zip(before, sides, strict=True)):
            break
    return sides[0], sides[1]
