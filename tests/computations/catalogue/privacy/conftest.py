import numpy as np
import pytest

from workers.site.gate import noise


@pytest.fixture
def seeded_noise(monkeypatch):
    """Noise of the gate's scale from a seeded generator, for tests of accuracy that must not be flaky."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(
        noise, "discrete_gaussian", lambda steps, scale: steps + np.rint(rng.normal(0, scale, steps.shape))
    )
