import numpy as np

from workers.simulator.generated import Example


def example(people=120, seed=0, **parameters):
    rng = np.random.default_rng(seed)
    step = {"name": "sample", "computation": "describe", "variables": ["age", "sex", "volumes"], "by": "diagnosis"}
    return Example(
        variables={
            "age": {"type": "number", "unit": "years", "bounds": [10, 90]},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "diagnosis": {"type": "category", "levels": ["control", "patient"]},
            "volumes": {"type": "features", "bounds": [3000, 5000]},
        },
        steps=[step | parameters],
        values={
            "age": rng.uniform(18, 80, people),
            "sex": rng.choice(["male", "female"], people),
            "diagnosis": rng.choice(["control", "patient"], people),
            "volumes": rng.normal(4000, 250, (people, 2)),
        },
    )
