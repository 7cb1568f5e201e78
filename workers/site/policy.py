"""The site's policy: a ceiling that nothing from the portal can raise."""

from typing import Literal

from pydantic import Field

from computations.model import Model
from computations.sites import Thresholds


class Policy(Model):
    approval: Literal["portal", "site", "standing"] = "portal"
    min_sites: int = Field(3, ge=2)
    min_cohort: int = Field(10, ge=1)
    min_cell: int = Field(5, ge=1)
    min_update: int = Field(32, ge=1)
    people_per_term: float = Field(3, ge=0)
    max_leverage: float = Field(0.9, gt=0)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(min_cell=self.min_cell, min_update=self.min_update)
