import numpy as np
import pytest

from computations.catalogue.multivariate import eigenvectors
from computations.sites import LoopState, Sites, Thresholds
from workers.protocol.packing import pack, unpack

SPECTRA = {
    "falling": 1 / np.arange(1, 301),
    "flat": np.linspace(2, 1, 300),
    "twelve orders": np.r_[np.geomspace(1e12, 1, 12), np.linspace(0.5, 0, 288)],
    "nine equal": np.r_[9, np.full(9, 5.0), np.linspace(0.1, 0, 290)],
    "rank three": np.r_[3, 2, 1, np.zeros(297)],
    "hardly larger than a block": np.arange(23.0, 0, -1),
}


def solve(spectrum, resume=None, total=lambda *total: total, **options):
    """Twelve pairs of a matrix with this spectrum; also the matrix, the warnings and the checkpoints."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(spectrum),) * 2))[0]
    matrix, sites, checkpoints = axes * spectrum @ axes.T, Sites("ABC", {}, Thresholds(), 0, None), []

    async def multiply(vectors, mark):
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
        return total(vectors @ matrix, 3 * mark)

    coroutine = eigenvectors.leading_eigenvectors(sites, multiply, len(matrix), 12, **options)
    try:
        coroutine.send(None)
        while True:
            if isinstance(offer := coroutine.send(resume), LoopState):
                checkpoints.append(pack(offer.state))
            resume = None
    except StopIteration as stop:
        return *stop.value, matrix, sites.warnings, checkpoints


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("name", SPECTRA)
def test_planted_eigenvalues_are_found_to_the_tolerance(monkeypatch, name, narrow):
    monkeypatch.setattr(eigenvectors, "BASIS_VALUES", 1)
    values, vectors, matrix, warnings, _ = solve(SPECTRA[name], narrow=narrow)
    planted = SPECTRA[name][:12]
    assert not warnings and len(values) >= np.count_nonzero(planted)
    np.testing.assert_allclose(values, planted[: len(values)], rtol=1e-10, atol=1e-14 * planted[0])
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(len(values)), atol=1e-12)
    residuals = np.linalg.norm(vectors @ matrix - values[:, None] * vectors, axis=1)
    assert (residuals <= 1e-9 * values + 2e-14 * values[0]).all()


def test_a_checkpoint_leads_to_the_same_vectors():
    _, vectors, *_, checkpoints = solve(SPECTRA["falling"], narrow=True)
    resumed = solve(SPECTRA["falling"], LoopState(unpack(checkpoints[4]), False), narrow=True)
    assert len(resumed[-1]) == len(checkpoints) - 5
    np.testing.assert_allclose(resumed[1], vectors, atol=1e-13)


def test_a_replay_that_rounds_otherwise_leads_to_the_same_vectors():
    spectrum, totals = np.r_[np.linspace(1.2, 1, 150), np.zeros(150)], []
    _, vectors, *_ = solve(spectrum, total=lambda *total: totals.append(total) or total, narrow=True)
    rng = np.random.default_rng(1)
    stored = ((np.nextafter(image, rng.normal(size=image.shape)), marks) for image, marks in totals[:19])
    _, replayed, _, warnings, _ = solve(spectrum, total=lambda *total: next(stored, total), narrow=True)
    assert len(totals) > 19 and not warnings
    np.testing.assert_allclose(replayed, vectors, atol=1e-7)


def test_running_out_of_rounds_gives_a_warning():
    assert "had not settled after 4 rounds" in solve(SPECTRA["flat"], max_rounds=4)[3][0]
