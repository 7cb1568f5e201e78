import numpy as np

from workers.simulator.generated import Example
from workers.simulator.generated_fmri import state_correlations, switching_series

STATES = state_correlations(regions=8, states=3)


def example(people=60, preference=6, volumes=(80, 100), seed=0, **parameters):
    rng, patient = np.random.default_rng(seed), np.arange(people) % 2 == 1
    series = [switching_series(STATES, rng.integers(*volumes), preference if ill else 1, rng)[0] for ill in patient]
    step = {"name": "states", "computation": "dfnc", "timeseries": "regions", "states": 3, "window_seconds": 40}
    return Example(
        variables={
            "diagnosis": {"type": "category", "levels": ["control", "patient"]},
            "regions": {"type": "timeseries"},
        },
        steps=[step | {"formula": "diagnosis", "restarts": 2, "elbow": 3} | parameters],
        values={"diagnosis": np.where(patient, "patient", "control"), "regions": series},
    )
