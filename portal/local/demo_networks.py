"""The demo's fMRI study: from generated runs, through group ICA and dFNC, to a planted group difference."""

import numpy as np

from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head, Runs, state_correlations, switching_series

NETWORKS, STATES, VOLUMES = 9, 3, 150


def example(people: int = 60, preference: float = 5, shape: tuple[int, int, int] = (20, 24, 20)) -> Example:
    """Patients enter the first planted state `preference` times as often as any other. Controls have no favourite."""
    rng, head = np.random.default_rng(0), Head(shape, NETWORKS)
    patient, correlations = np.arange(people) % 2 == 1, state_correlations(NETWORKS, STATES)
    series = [switching_series(correlations, VOLUMES, preference if ill else 1, rng, stay=40)[0] for ill in patient]
    ica = {"images": "rest", "components": NETWORKS, "output": "networks"}
    dfnc = {"timeseries": "networks.timecourses", "states": STATES, "window_seconds": 40, "formula": "age + diagnosis"}
    return Example(
        name="Brain networks and their states",
        description=(
            f"Generated resting fMRI with {NETWORKS} planted networks, whose connectivity switches among {STATES} "
            "states. Patients were made to spend more time in one of them. No real person is in this data."
        ),
        variables={
            "age": {"type": "number", "unit": "years"},
            "diagnosis": {"type": "category", "levels": ["control", "patient"]},
            "rest": {"type": "image", "description": "Preprocessed resting fMRI"},
        },
        steps=[
            {"name": "networks", "computation": "group-ica"} | ica,
            {"name": "states", "computation": "dfnc", "elbow": 6} | dfnc,
        ],
        values={
            "age": rng.uniform(18, 65, people).round(1),
            "diagnosis": np.where(patient, "patient", "control"),
            "rest": Runs(head, series),
        },
        affine=head.affine,
    )
