import numpy as np

from tests.examples.sbm import HEAD, grey_matter
from workers.simulator.generated import Example

PROFILES = np.kron(np.eye(3), np.r_[np.ones(5), np.zeros(25)])


def loadings(people=72, link=0.7, seed=0):
    """The second source of x is linked with the third of y."""
    x, y = np.random.default_rng(seed).standard_normal((2, people, 3))
    y[:, 2] = link * x[:, 1] + np.sqrt(1 - link**2) * y[:, 2]
    return x, y


def example(planted=None, **parameters):
    x, y = planted or loadings()
    markers = y @ PROFILES + np.random.default_rng(2).normal(0, 0.2, (len(y), PROFILES.shape[1]))
    step = {"name": "links", "computation": "parallel-ica", "x": "grey", "y": "markers", "components": 3, "restarts": 3}
    return Example(
        variables={"grey": {"type": "image"}, "markers": {"type": "features"}},
        steps=[step | parameters],
        values={"grey": grey_matter(x), "markers": markers},
        affine=HEAD.affine,
    )
