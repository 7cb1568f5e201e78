"""Counts the people who differ from 0 and from 1 in each column, as blocks of rows go by."""

import numpy as np

from computations.arrays import Array, Integers


class Differing:
    def __init__(self, size: int) -> None:
        self.counts: Integers = np.zeros((2, size), np.int32)
        self._last_person, self._of_last = -1, np.zeros((2, size), bool)

    def add(self, person: Integers, y: Array) -> None:
        """Rows come person by person. One's visits may go on from the block before."""
        if not len(person):
            return
        first_visits = np.flatnonzero(np.diff(person, prepend=-1))
        for value, (counts, of_last) in enumerate(zip(self.counts, self._of_last, strict=True)):
            differs = y != value
            if len(first_visits) < len(person):
                differs = np.logical_or.reduceat(differs, first_visits)
            if person[0] == self._last_person:
                counts -= of_last
                differs[0] |= of_last
            # Adding bytes is several times faster than widening each row.
            counts += differs.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(differs)))
            of_last[:] = differs[-1]
        self._last_person = person[-1]
