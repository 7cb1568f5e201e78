"""Joining levels and bins until each holds nobody or enough people to be shown.

`people` counts each person once, split evenly over their rows, so it never overstates a cell.
"""

import numpy as np

from computations.arrays import Array

_SLACK = 1e-9


def merged_levels(people: Array, min_cell: int) -> list[list[int]]:
    """Sets of columns such that no row has a small cell. All rows share them, or a total would undo the merging."""
    sets = [[level] for level in range(people.shape[1])]
    while len(sets) > 1:
        cells = np.column_stack([people[:, levels].sum(axis=1) for levels in sets])
        if not (small := np.argwhere((cells > 0) & (cells < min_cell - _SLACK))).size:
            break
        row, first = small[cells[tuple(small.T)].argmin()]
        partners = np.where((cells[row] > 0) & (np.arange(len(sets)) != first), cells[row], np.inf)
        if np.isinf(partners.min()):
            break
        kept, dropped = sorted((int(first), int(partners.argmin())))
        sets[kept] = sorted(sets[kept] + sets.pop(dropped))
    return sets


def merged_bins(edges: Array, rows: Array, people: Array, min_cell: int) -> tuple[Array, Array, Array]:
    """The lower edges, upper edges and counts of the bins that may be shown.

    An outermost edge stays only where enough people lie just inside it. Otherwise it would show the
    minimum or the maximum, and the bin is left open.
    """
    enough, runs, held = min_cell - _SLACK, list[list[int]](), np.inf
    occupied = np.flatnonzero(rows)
    for index, count in zip(occupied.tolist(), people[occupied].tolist(), strict=True):
        if held >= enough:
            runs.append([index, index])
            held = 0
        runs[-1][1] = index
        held += count
    if held < enough and len(runs) > 1:
        runs[-2:] = [[runs[-2][0], runs[-1][1]]]
    if not runs:
        return np.empty(0), np.empty(0), np.empty(0)
    first, last = np.array(runs).T
    high = edges[last + 1]
    low = np.where(people[first] >= enough, edges[first], np.append(-np.inf, high[:-1]))
    if people[last[-1]] < enough:
        high[-1] = np.inf
    return low, high, np.add.reduceat(rows, first)
