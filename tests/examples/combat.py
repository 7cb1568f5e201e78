import numpy as np

from workers.simulator.generated import Example


def example(people=90, shape=(12,), seed=0, **parameters):
    """Row i was scanned on scanner i mod 3, each with its own shift and scale. Three axes give images."""
    rng = np.random.default_rng(seed)
    size, scanner = int(np.prod(shape)), np.arange(people) % 3
    age, female = rng.uniform(18, 80, people), rng.random(people) < 0.5
    shift = rng.normal([[-0.2], [0], [0.3]], 0.1, (3, size))
    scale = rng.uniform(0.7, 1.3, (3, size)) * [[0.1], [0.15], [0.2]]
    biology = 3 - 0.01 * age[:, None] + 0.05 * female[:, None]
    data = biology + shift[scanner] + scale[scanner] * rng.normal(size=(people, size))
    step = {"name": "harmonise", "computation": "combat", "features": "data", "keep": "age + sex", "output": "clean"}
    return Example(
        variables={
            "age": {"type": "number"},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "data": {"type": "image" if len(shape) == 3 else "features"},
        },
        steps=[step | parameters],
        values={"age": age, "sex": np.where(female, "female", "male"), "data": data.reshape(people, *shape)},
    )
