"""What random effects take away from sums of squares and products, for many outcomes at once.

Let M = [X y], V = I + ZΛΛᵀZᵀ, and Z = QR within each group. Then MᵀV⁻¹M = MᵀM − Σ (QᵀM)ᵀ K (QᵀM),
summed over groups, where K = I − (I + RΛΛᵀRᵀ)⁻¹ stays below I however large the variances are. Small
matrices have their rows and columns as the first two axes, so that each operation runs along the outcomes.
"""

import numpy as np

from computations.arrays import Array, Integers

_CACHED_VALUES = 2**17


def eliminate(matrices: Array, count: int) -> tuple[Array, Array]:
    """The log determinant of the leading `count` rows, and their Schur complement. It overwrites `matrices`."""
    log_determinant = np.zeros(matrices.shape[2:])
    for j in range(count):
        log_determinant += np.log(matrices[j, j])
        matrices[j + 1 :, j + 1 :] -= matrices[j + 1 :, j, None] * (matrices[j, j + 1 :] / matrices[j, j])
    return log_determinant, matrices[count:, count:]


class Groups:
    """The people of one site, or the sites of a run. For each: ZᵀZ, ZᵀX and Zᵀy, which is overwritten."""

    def __init__(self, gram: Array, design: Array, outcomes: Array) -> None:
        """Shapes are groups × effects × effects, effects × groups × terms, and effects × groups × outcomes."""
        effects, _, terms = design.shape
        # Groups with equal ZᵀZ, such as people with equally many visits, share their K.
        patterns, self._pattern, self._repeats = np.unique(gram, axis=0, return_inverse=True, return_counts=True)
        values, vectors = np.linalg.eigh(patterns)
        lengths = np.sqrt(np.where(values > 1e-13 * values[:, -1:], values, 0))[:, None]
        roots, inverses = vectors * lengths, (vectors / np.where(lengths > 0, lengths, np.inf))[self._pattern]
        self._roots = np.einsum("pca,pdb->abpcd", roots, roots).reshape(effects, effects, len(patterns), -1)
        self._design = design = np.einsum("gba,bgi->agi", inverses, design, order="C")
        for group, inverse in enumerate(inverses):
            outcomes[:, group] = inverse.T @ outcomes[:, group]
        self._outcomes = outcomes
        products = np.zeros((len(patterns), terms, terms, effects, effects))
        np.add.at(products, self._pattern, np.einsum("agi,bgj->gijab", design, design))
        self._products = np.moveaxis(products, 0, -1).reshape(terms * terms, -1)

    def reduction(self, factors: Array, outcomes: Integers) -> tuple[Array, Array]:
        """log |V| and MᵀM − MᵀV⁻¹M, for Λ given as effects × effects × points × the `outcomes` named."""
        effects, groups, terms = self._design.shape
        log_determinant, taken = np.empty(factors.shape[2:]), np.empty((terms + 1, terms + 1, *factors.shape[2:]))
        width = max(_CACHED_VALUES // (groups * effects**2), 16)
        for start in range(0, len(outcomes), width):
            part = slice(start, start + width)
            y = self._outcomes[:, :, outcomes[part]]
            for point in range(factors.shape[2]):
                log_determinant[point, part], k = self._shrinkage(factors[:, :, point, part])
                shrunk = np.einsum("abgm,bgm->agm", k[:, :, self._pattern], y)
                own = taken[:, :, point, part]
                own[:-1, :-1] = (self._products @ k.reshape(-1, y.shape[2])).reshape(terms, terms, -1)
                own[:-1, -1] = own[-1, :-1] = self._design.reshape(-1, terms).T @ shrunk.reshape(-1, y.shape[2])
                own[-1, -1] = np.einsum("agm,agm->m", shrunk, y)
        return log_determinant, taken

    def _shrinkage(self, factor: Array) -> tuple[Array, Array]:
        """K is the Schur complement in [[I + RΛΛᵀRᵀ, I], [I, I]]."""
        effects, _, outcomes = factor.shape
        identity = np.eye(effects)[:, :, None, None]
        block = np.empty((2 * effects, 2 * effects, len(self._repeats), outcomes))
        covariance = np.einsum("acm,bcm->abm", factor, factor).reshape(-1, outcomes)
        block[:effects, :effects] = self._roots @ covariance + identity
        block[effects:, :effects] = block[:effects, effects:] = block[effects:, effects:] = identity
        log_determinant, complement = eliminate(block, effects)
        return self._repeats @ log_determinant, complement
