"""Which of a dataset's subjects enter a step: complete cases, with the others counted by reason."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from computations.arrays import Integers
from computations.layout import Layout
from computations.study import Step
from workers.site.holdings import Holdings
from workers.site.supplies import Categories, Supplied


@dataclass(frozen=True)
class Selection:
    rows: Integers
    """Positions among the dataset's subjects."""
    excluded: dict[str, int]
    """The reasons are the same at every site, so that the counts can be summed."""


def select(
    holdings: Holdings,
    step: Step,
    supplies: Mapping[str, Supplied],
    layouts: Mapping[str, Layout],
    site: str,
    where: Mapping[str, tuple[str, ...]] | None = None,
) -> Selection:
    """`where` stands in for the step's own."""
    keep = np.ones(len(holdings.subjects), bool)
    excluded = dict(holdings.excluded)

    def narrow(reason: str, passing: np.ndarray) -> None:
        excluded[reason] = int((keep & ~passing).sum())
        keep[:] &= passing

    optional = step.parameters.may_be_missing(site)
    for name, supplied in supplies.items():
        narrow(f"no value for {name}", supplied.present(layouts.get(name, Layout())) | (name in optional))
    for name, wanted in (step.parameters.where if where is None else where).items():
        if isinstance(supplied := supplies[name], Categories):
            passing = np.isin(supplied.codes, [step.variables[name].code(level) for level in wanted])
        else:
            values = np.empty(keep.size)
            for part, block in supplied.blocks(np.arange(keep.size), Layout(), None):
                values[part] = block[:, 0]
            passing = (values >= float(wanted[0])) & (values <= float(wanted[1]))
        narrow(f"not selected on {name}", passing)
    return Selection(np.flatnonzero(keep), excluded)
