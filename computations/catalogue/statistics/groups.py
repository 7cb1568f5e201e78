"""What random effects take away from sums of squares and products, for many outcomes at once.

With M = [X y] and V = I + ZΛΛᵀZᵀ, Woodbury's identity gives MᵀV⁻¹M = MᵀM − Σ (ZᵀM)ᵀ K (ZᵀM), summed
over groups, where K = Λ(I + ΛᵀZᵀZΛ)⁻¹Λᵀ. Small matrices have their rows and columns as the first
two axes, so that each operation runs along the outcomes.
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
    """The people of one site, or the sites of a run. For each: ZᵀZ, ZᵀX and Zᵀy."""

    def __init__(self, gram: Array, design: Array, outcomes: Array) -> None:
        """Shapes are groups × effects × effects, effects × groups × terms, and effects × groups × outcomes."""
        self._design, self._outcomes = design, outcomes
        effects, _, terms = design.shape
        # Groups with equal ZᵀZ, such as people with equally many visits, share their K.
        self._patterns, self._pattern, self._repeats = np.unique(
            gram.reshape(len(gram), -1), axis=0, return_inverse=True, return_counts=True
        )
        products = np.zeros((len(self._patterns), terms, terms, effects, effects))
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
        """K is the negated Schur complement in [[I + ΛᵀZᵀZΛ, Λᵀ], [Λ, 0]]."""
        effects, _, outcomes = factor.shape
        block = np.zeros((2 * effects, 2 * effects, len(self._patterns), outcomes))
        crossed = np.einsum("cam,dbm->abcdm", factor, factor).reshape(effects, effects, -1, outcomes)
        block[:effects, :effects] = self._patterns @ crossed + np.eye(effects)[:, :, None, None]
        block[effects:, :effects] = factor[:, :, None]
        block[:effects, effects:] = factor.swapaxes(0, 1)[:, :, None]
        log_determinant, complement = eliminate(block, effects)
        return self._repeats @ log_determinant, -complement
