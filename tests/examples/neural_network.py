import numpy as np

from workers.simulator.generated import Example


def example(people=150, seed=0, classes=2, **parameters):
    rng = np.random.default_rng(seed)
    label, levels = rng.integers(classes, size=people), ["control", "patient", "other"][:classes]
    volumes = 50 + 5 * (rng.normal(size=(people, 6)) + 2 * np.eye(6)[label])
    step = {"name": "fit", "computation": "neural-network", "features": "volumes", "label": "diagnosis"}
    return Example(
        variables={
            "diagnosis": {"type": "category", "levels": levels},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "age": {"type": "number"},
            "volumes": {"type": "features", "bounds": [35, 75]},
        },
        steps=[step | {"holdout": 0.3, "epochs": 3, "hidden": [5]} | parameters],
        values={
            "diagnosis": np.array(levels)[label],
            "sex": rng.choice(["male", "female"], people),
            "age": rng.uniform(18, 85, people),
            "volumes": volumes,
        },
    )
