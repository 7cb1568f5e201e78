import numpy as np

from workers.simulator.generated import Example


def example(people=120, x_columns=5, y_columns=7, link=1.0, seed=0, **parameters):
    """Two sets of features that share two planted factors, and both change with age."""
    rng = np.random.default_rng(seed)
    age, factors = rng.uniform(18, 80, people), link * rng.normal(0, [1, 0.5], (people, 2))
    x, y = (
        factors @ rng.normal(size=(2, size)) + link * 0.02 * age[:, None] + rng.normal(size=(people, size))
        for size in (x_columns, y_columns)
    )
    step = {"name": "coupling", "computation": "cca", "x": "brain", "y": "tests", "components": 2}
    return Example(
        variables={"age": {"type": "number"}, "brain": {"type": "features"}, "tests": {"type": "features"}},
        steps=[step | parameters],
        values={"age": age, "brain": 1000 + 50 * x, "tests": y},
    )
