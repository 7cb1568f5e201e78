import numpy as np

from workers.simulator.generated import Example


def example(people=90, seed=0, **parameters):
    rng = np.random.default_rng(seed)
    age, female = rng.uniform(18, 80, people), rng.random(people) < 0.5
    volumes = 4000 - 9 * age[:, None] + 150 * female[:, None] + rng.normal(0, 200, (people, 4))
    step = {"name": "fit", "computation": "regression", "outcomes": "volumes", "formula": "age + sex"}
    return Example(
        variables={
            "age": {"type": "number"},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "volumes": {"type": "features"},
        },
        steps=[step | parameters],
        values={"age": age, "sex": np.where(female, "female", "male"), "volumes": volumes},
    )
