import numpy as np

from workers.simulator.generated import Example


def example(people=90, shape=(12, 11, 10), seed=0, **parameters):
    """Three planted patterns in noise. A shape of one axis gives features, and three give images."""
    rng = np.random.default_rng(seed)
    size = int(np.prod(shape))
    data = 5 + rng.normal(0, [3, 2, 1], (people, 3)) @ rng.normal(size=(3, size)) + rng.normal(size=(people, size))
    step = {"name": "patterns", "computation": "pca", "features": "data", "components": 3}
    return Example(
        variables={"data": {"type": "image" if len(shape) == 3 else "features"}},
        steps=[step | parameters],
        values={"data": data.reshape(people, *shape)},
    )
