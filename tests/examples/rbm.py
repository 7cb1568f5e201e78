import numpy as np

from workers.simulator.generated import Example


def example(people=120, seed=0, **parameters):
    rng = np.random.default_rng(seed)
    causes = rng.random((people, 3)) < 0.5
    volumes = causes @ rng.normal(0, 2, (3, 12)) + rng.normal(size=(people, 12))
    step = {"name": "compress", "computation": "rbm", "features": "volumes", "output": "units"}
    return Example(
        variables={"volumes": {"type": "features"}, "group": {"type": "category", "levels": ["a", "b"]}},
        steps=[step | {"components": 4, "epochs": 3} | parameters],
        values={"volumes": volumes, "group": np.where(causes[:, 0], "b", "a")},
    )
