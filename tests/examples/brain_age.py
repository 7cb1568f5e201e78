import numpy as np

from workers.simulator.generated import Example


def example(people=150, seed=0, columns=6, **parameters):
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 85, people)
    volumes = 4000 - np.outer(age, rng.uniform(0, 12, columns)) + rng.normal(0, 200, (people, columns))
    step = {"name": "fit", "computation": "brain-age", "features": "volumes", "age": "age"}
    return Example(
        variables={"age": {"type": "number", "unit": "years"}, "volumes": {"type": "features"}},
        steps=[step | {"holdout": 0.2, "output": "gap"} | parameters],
        values={"age": age, "volumes": volumes},
    )
