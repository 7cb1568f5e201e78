import numpy as np

from tests.examples.kmeans import blobs
from workers.simulator.generated import Example


def example(data=None, **parameters):
    label, values = data or blobs(90, 6, 3, 3.0, 0)
    step = {"name": "map", "computation": "tsne", "features": "x", "colour_by": "group"}
    return Example(
        variables={"x": {"type": "features"}, "group": {"type": "category", "levels": ["first", "others"]}},
        steps=[step | parameters],
        values={"x": values, "group": np.where(label == 0, "first", "others")},
    )
