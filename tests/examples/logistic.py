import numpy as np

from workers.simulator.generated import Example


def example(people=150, seed=0, **parameters):
    rng = np.random.default_rng(seed)
    age, female = rng.uniform(18, 80, people), rng.random(people) < 0.5
    ill = rng.logistic(size=people) < 0.04 * (age - 50) + 0.5 * female
    step = {"name": "odds", "computation": "logistic", "outcome": "diagnosis", "formula": "age + sex"}
    return Example(
        variables={
            "age": {"type": "number"},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "diagnosis": {"type": "category", "levels": ["control", "patient"]},
        },
        steps=[step | parameters],
        values={
            "age": age,
            "sex": np.where(female, "female", "male"),
            "diagnosis": np.where(ill, "patient", "control"),
        },
    )
