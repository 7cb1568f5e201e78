import numpy as np

from workers.simulator.generated import Example

COLUMNS = ["Left-Putamen", "Right-Putamen", "lh_insula_area", "rh_insula_area", "Rhippo", "Lhippo", "Brain-Stem"]


def example(people=60, **parameters):
    rng = np.random.default_rng(0)
    step = {"name": "sides", "computation": "derive", "of": "volumes", "output": "derived"}
    return Example(
        variables={"icv": {"type": "number"}, "volumes": {"type": "features", "columns": COLUMNS}},
        steps=[step | (parameters or {"left_right": True, "divide_by": "icv"})],
        values={"icv": rng.normal(1.5e6, 1e5, people), "volumes": rng.normal(4000, 300, (people, len(COLUMNS)))},
    )
