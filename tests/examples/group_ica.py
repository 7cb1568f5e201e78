import numpy as np

from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head, Runs

HEAD = Head((10, 12, 10), networks=3)


def courses(people=60, volumes=24):
    return list(np.random.default_rng(0).standard_normal((people, volumes, HEAD.networks)))


def example(runs=None, **parameters):
    step = {"name": "ica", "computation": "group-ica", "images": "rest", "components": 3, "restarts": 3}
    return Example(
        variables={"rest": {"type": "image"}},
        steps=[step | parameters],
        values={"rest": Runs(HEAD, courses(), noise=0.2) if runs is None else runs},
        affine=HEAD.affine,
    )
