import numpy as np

from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head

HEAD = Head((10, 12, 10), networks=3)
LOADINGS = np.random.default_rng(0).standard_normal((60, 3)) * [1.5, 1.2, 1]


def grey_matter(loadings, seed=1):
    noise = np.random.default_rng(seed).normal(0, 0.01, (len(loadings), HEAD.maps.shape[1]))
    return [HEAD.image(row) for row in 0.5 + 0.05 * loadings @ HEAD.maps + noise]


def example(**parameters):
    step = {"name": "sources", "computation": "sbm", "images": "grey", "components": 3, "restarts": 3}
    return Example(
        variables={"grey": {"type": "image"}},
        steps=[step | parameters],
        values={"grey": grey_matter(LOADINGS)},
        affine=HEAD.affine,
    )
