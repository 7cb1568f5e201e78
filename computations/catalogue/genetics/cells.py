"""The cell rule for sums in which a dosage is a factor.

Counts are groups × (two copies, one copy, none, missing) × variants, over all sites. A missing call takes the mean,
so a dosage has up to four values.
"""

from collections.abc import Callable

import numpy as np

from computations.arrays import Integers, Mask

TooFew = Callable[[Integers], Mask]


def few_differ(counts: Integers, too_few: TooFew) -> Mask:
    """With a group's sums of x and of dosage × x, its people of any one genotype can be cancelled."""
    others = counts[:, :3].sum(axis=1, keepdims=True) - counts[:, :3]
    return np.asarray((too_few(others) | too_few(others + counts[:, 3:])).any(axis=(0, 1)))


def few_alike(everyone: Integers, too_few: TooFew) -> Mask:
    """With the sum of dosage² × x as well, any two values can be cancelled.

    That leaves a genotype beside the missing calls, which may be few or weigh little; or the missing calls alone.
    """
    return np.asarray(too_few(everyone[:3]).any(axis=0) | too_few(everyone[:3].min(axis=0) + everyone[3]))
