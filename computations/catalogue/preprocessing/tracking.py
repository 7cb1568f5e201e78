"""Deterministic tractography along the principal direction of interpolated tensors (Basser et al., 2000)."""

from collections.abc import Sequence

import numpy as np

from computations.arrays import Array
from computations.catalogue.preprocessing import space, tensors
from computations.cohort import Volume

SHORTEST, LONGEST = 20, 250
"""Millimetres."""


def track(field: Sequence[Volume], seeds: Array, least_fa: float, max_angle: float) -> list[Array]:
    """Streamlines, each points × 3, through six images of tensors in world axes. All advance together."""
    step = float(np.clip(space.spacing(field[0]).min() / 2, 1, 4))

    def heading(points: Array) -> tuple[Array, Array]:
        local = space.sample_all(field, points).astype(float)
        values = tensors.eigenvalues(local)
        return tensors.principal_directions(local, values), tensors.scalars(values)["fa"]

    count, first = seeds.shape[1], heading(seeds)[0]
    positions, directions, fronts = np.hstack([seeds, seeds]), np.hstack([first, -first]), np.arange(2 * count)
    # Each point with its seed, and its signed number of steps from that seed.
    points, owners, ranks = [seeds], [np.arange(count)], [np.zeros(count, int)]
    for taken in range(1, int(LONGEST / step)):
        positions = positions + step * directions
        ahead, fa = heading(positions)
        cosine = (ahead * directions).sum(axis=0)
        # Beyond the brain the tensors are zero, and so is the cosine.
        going = (fa >= least_fa) & (np.abs(cosine) >= np.cos(np.radians(max_angle)))
        going &= space.edge_distance(field[0], positions) > -0.5
        positions, directions, fronts = positions[:, going], (ahead * np.sign(cosine))[:, going], fronts[going]
        if not going.any():
            break
        points.append(positions.astype(np.float32))
        owners.append(fronts % count)
        ranks.append(np.where(fronts < count, taken, -taken))
    owner = np.concatenate(owners)
    ordered = np.hstack(points).T[np.lexsort((np.concatenate(ranks), owner))]
    lines = np.split(ordered, np.bincount(owner, minlength=count).cumsum()[:-1])
    return [line for line in lines if SHORTEST <= (len(line) - 1) * step <= LONGEST]
