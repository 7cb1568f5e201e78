import numpy as np

from workers.simulator.generated import Example


def example(people=90, shape=(12, 11, 10), planted=3, seed=0, **parameters):
    """Planted patterns of falling size in noise. A shape of one axis gives features, and three give images."""
    rng = np.random.default_rng(seed)
    size = int(np.prod(shape))
    scores = rng.normal(0, 3 / np.arange(1, planted + 1), (people, planted))
    data = 5 + scores @ rng.normal(size=(planted, size)) + rng.normal(size=(people, size))
    step = {"name": "patterns", "computation": "pca", "features": "data", "components": 3}
    return Example(
        variables={"data": {"type": "image" if len(shape) == 3 else "features"}},
        steps=[step | parameters],
        values={"data": data.reshape(people, *shape)},
    )
