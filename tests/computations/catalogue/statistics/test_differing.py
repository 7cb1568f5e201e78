import numpy as np
import pandas as pd
import pytest

from computations.catalogue.statistics.differing import Differing


@pytest.mark.parametrize("block", [1, 3, 300, 2000])
@pytest.mark.parametrize("most_visits", [1, 7])
def test_people_are_counted_once_however_their_visits_fall_into_blocks(block, most_visits):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(400), rng.integers(1, most_visits + 1, 400))
    y = rng.choice([0.0, 1.0, 2.5], (len(person), 6), p=[0.8, 0.15, 0.05])
    y[:, 0] = 7

    differing = Differing(6)
    for start in range(0, len(person), block):
        differing.add(person[start : start + block], y[start : start + block])
        differing.add(person[:0], y[:0])

    assert differing.counts.tolist() == [pd.DataFrame(y != v).groupby(person).any().sum().tolist() for v in (0, 1)]
