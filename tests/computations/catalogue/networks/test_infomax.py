import numpy as np
import pytest
from scipy.optimize import minimize

from computations.catalogue.networks.ica.coupling import _penalty
from computations.catalogue.networks.ica.infomax import independent_sources, unmix
from tests.examples.network_runs import match


def test_unmixing_reaches_the_optimum_of_a_general_minimiser():
    rng = np.random.default_rng(0)
    x = (np.eye(3) + 0.3 * rng.normal(size=(3, 3))) @ rng.laplace(size=(3, 2000))

    def loss(flat):
        w = flat.reshape(3, 3)
        return 2 * np.log(np.cosh(w @ x / 2)).sum(axis=0).mean() - np.linalg.slogdet(w)[1]

    expected = minimize(loss, np.eye(3).ravel(), tol=1e-9).x.reshape(3, 3)
    np.testing.assert_allclose(unmix(x, np.eye(3), 1e-9, 100), expected, atol=1e-5)


def test_stability_tells_sources_from_noise():
    rng = np.random.default_rng(0)
    sources = rng.exponential(size=(3, 3000))
    vectors = np.linalg.qr(np.vstack([-sources + 1, rng.normal(size=(8, 3000))]).T)[0].T
    found = independent_sources(vectors, np.ones(11), 10, rng)
    real, r = match(found.maps, sources)
    assert r.min() > 0.98
    assert (np.diag(np.corrcoef(found.maps[real], sources)[:3, 3:]) > 0).all()
    assert found.stability[real].min() > 0.98
    assert np.delete(found.stability, real).max() < 0.9
    np.testing.assert_allclose(found.mixing @ found.maps, vectors - vectors.mean(axis=1, keepdims=True), atol=1e-10)


def test_the_couplings_gradient_is_that_of_its_value():
    rng = np.random.default_rng(0)
    w, colouring, step = np.eye(3) + 0.2 * rng.normal(size=(3, 3, 3))
    settings = colouring, np.cov(rng.normal(size=(3, 30))), 0.2 * rng.normal(size=(3, 2)), np.eye(3, 2) > 0, 2.0
    above, below = (_penalty((np.eye(3) + size * step) @ w, *settings)[0] for size in (1e-6, -1e-6))
    assert np.vdot(_penalty(w, *settings)[1], step) == pytest.approx((above - below) / 2e-6, rel=1e-6)
