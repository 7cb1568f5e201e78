import numpy as np

from workers.simulator.generated import Example


def example(people=60, seed=0, outcomes=2, **parameters):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.integers(2, 6, people))
    years, treated = rng.uniform(0, 5, len(person)), (np.arange(people) % 2 == 1)[person]
    level, slope = rng.normal(0, 150, (people, outcomes)), rng.normal(0, 25, (people, outcomes))
    volumes = 4000 + level[person] + (slope[person] - 30 + 20 * treated[:, None]) * years[:, None]
    step = {"name": "fit", "computation": "mixed-effects", "outcomes": "volumes"}
    return Example(
        variables={
            "years": {"type": "number"},
            "arm": {"type": "category", "levels": ["placebo", "drug"]},
            "volumes": {"type": "features"},
        },
        steps=[step | {"formula": "years * arm + (1 + years | person)"} | parameters],
        values={
            "years": years,
            "arm": np.where(treated, "drug", "placebo"),
            "volumes": volumes + rng.normal(0, 40, volumes.shape),
        },
        person=person,
    )
