import numpy as np

from workers.simulator.generated import Example


def blobs(people, columns, clusters, separation, seed):
    rng = np.random.default_rng(seed)
    label = rng.permutation(people) % clusters
    return label, rng.normal(0, separation, (clusters, columns))[label] + rng.normal(size=(people, columns))


def example(values=None, **parameters):
    values = blobs(90, 5, 3, 2.0, 0)[1] if values is None else values
    step = {"name": "groups", "computation": "kmeans", "features": "x", "clusters": 3, "restarts": 3, "elbow": 4}
    return Example(variables={"x": {"type": "features"}}, steps=[step | parameters], values={"x": values})
