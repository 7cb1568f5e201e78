"""Wilks' and Pillai's tests of each term given all the others, from sums of squares and products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from computations.arrays import Array, Mask
from computations.design import PooledDesign
from computations.formula import Term, term_name


@dataclass
class Scatter:
    """Of responses Y and a design X with an intercept, each about its mean."""

    design: PooledDesign
    products: Array
    """XᵀY."""
    squares: Array
    """YᵀY."""

    def columns_of(self, terms: Sequence[Term]) -> Mask:
        names = {"intercept", *map(term_name, terms)}
        return np.array([column.term in names for column in self.design.columns])

    def explained(self, terms: Sequence[Term]) -> Array:
        keep = self.columns_of(terms)
        right = (self.products / self.design.scale[:, None])[keep]
        return np.asarray(right.T @ np.linalg.solve(self.design.gram[np.ix_(keep, keep)], right))

    def whitening(self, terms: Sequence[Term]) -> Array:
        """Responses × directions whose residuals are orthonormal. Those without any residual are left out."""
        sd = np.sqrt(np.diag(self.squares))
        values, vectors = np.linalg.eigh((self.squares - self.explained(terms)) / np.outer(sd, sd))
        real = values > 1e-10
        return np.asarray(vectors[:, real] / np.sqrt(values[real]) / sd[:, None])

    def tests(self, terms: Sequence[Term]) -> dict[Term, dict[str, float]]:
        whitening, explained, size = self.whitening(terms), self.explained(terms), int(self.columns_of(terms).sum())
        found = {}
        for term in terms:
            others = [other for other in terms if other != term]
            roots = np.linalg.eigvalsh(whitening.T @ (explained - self.explained(others)) @ whitening)
            found[term] = _statistics(
                np.maximum(roots, 0), size - int(self.columns_of(others).sum()), self.design.rows - size
            )
        return found


def _statistics(roots: Array, q: int, df: int) -> dict[str, float]:
    """From the eigenvalues of E⁻¹H, for a term of q columns. Wilks' F is Rao's (1951)."""
    p, s = len(roots), min(len(roots), q)
    log_wilks, pillai = -np.log1p(roots).sum(), (roots / (1 + roots)).sum()
    power = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * p + q * q > 5 else 1
    df1, df2 = p * q, (df - (p - q + 1) / 2) * power - (p * q - 2) / 2
    f = np.expm1(-log_wilks / power) * df2 / df1
    pillai_df1, pillai_df2 = s * max(p, q), s * (df - p + s)
    pillai_f = pillai / (s - pillai) * pillai_df2 / pillai_df1
    return {
        "wilks": np.exp(log_wilks),
        "pillai": pillai,
        "f": f,
        "p": fdtrc(df1, df2, f),
        "df1": df1,
        "df2": df2,
        "pillai_f": pillai_f,
        "pillai_p": fdtrc(pillai_df1, pillai_df2, pillai_f),
        "partial_eta_squared": pillai / s,
    }


def _contains(outer: Term, inner: Term) -> bool:
    """An interaction contains its parts, and a power the lower ones."""
    return outer != inner and all(
        any((a.variable, a.log, a.knots) == (b.variable, b.log, b.knots) and a.power >= b.power for a in outer)
        for b in inner
    )


def select_backward(scatter: Scatter, terms: Sequence[Term], limit: float, keep: Sequence[str]) -> dict[Term, float]:
    """The terms that go, in order, each with its p: always the weakest that no remaining term contains."""
    dropped: dict[Term, float] = {}
    while left := [term for term in terms if term not in dropped]:
        tests = scatter.tests(left)
        free = [t for t in left if term_name(t) not in keep and not any(_contains(other, t) for other in left)]
        weakest = max(free, key=lambda term: tests[term]["p"], default=None)
        if weakest is None or tests[weakest]["p"] <= limit:
            break
        dropped[weakest] = tests[weakest]["p"]
    return dropped
