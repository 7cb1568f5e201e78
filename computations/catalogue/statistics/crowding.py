"""Which of several sparse columns give way, where their products would rest on too few people."""

import numpy as np

from computations.arrays import Integers, Mask


def crowded_out(rare: Mask, column: Integers, densest_first: Integers) -> Mask:
    """The sides that are withheld. In turn, each column stays unless it shares too few people with one that stayed.

    A side is the people of a column who are not 0, or those who are not 1. `column` says whose each side is.
    `rare` is sides × sides, and marks in either triangle the pairs that share too few.
    """
    rare = (rare | rare.T) & (column != column[:, None])
    stays, withheld = np.zeros((2, len(column)), bool)
    for j in dict.fromkeys(densest_first[np.isin(densest_first, column[rare.any(axis=0)])]):
        sides = column == j
        withheld[sides] = (rare[sides] & stays).any()
        stays[sides] = ~withheld[sides]
    return withheld
