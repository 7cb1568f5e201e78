import numpy as np

from workers.simulator.generated import Example


def example(people=120, seed=0, **parameters):
    rng = np.random.default_rng(seed)
    ill = rng.random(people) < 0.5
    step = {"name": "model", "computation": "private-classifier", "features": "volumes", "label": "diagnosis"}
    return Example(
        variables={
            "diagnosis": {"type": "category", "levels": ["control", "patient"]},
            "volumes": {"type": "features", "bounds": [0, 10]},
        },
        steps=[step | {"epsilon": 4, "rounds": 5} | parameters],
        values={
            "diagnosis": np.where(ill, "patient", "control"),
            "volumes": rng.normal(5.5, 1, (people, 4)) - 1.2 * ill[:, None],
        },
    )
