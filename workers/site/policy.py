"""The site's policy: a ceiling that nothing from the portal can raise."""

import textwrap
from typing import Literal

import tomli_w
from pydantic import Field

from computations.model import Model
from computations.sites import Thresholds

_PREFACE = """\
# What may leave this site. Nothing that the portal says can loosen it.
# Changes apply from the next request, also to runs under way. A misspelt setting stops all work.
"""


class DatasetPolicy(Model):
    epsilon_budget: float | None = Field(None, ge=0)
    delta_budget: float | None = Field(None, ge=0)
    private_only: bool | None = None


class Allowance(Model):
    epsilon_budget: float
    delta_budget: float
    private_only: bool


class Policy(Model):
    approval: Literal["portal", "site", "standing"] = Field(
        "portal",
        description='Who says yes to a run. "portal": one of your stewards, signed in to the portal. "site": only '
        "someone at this machine, with commissure site approve; choose it if you do not trust the portal to report "
        'your steward truly. "standing": every run that keeps these rules, unless its sheet names a risk.',
    )
    consortia: tuple[str, ...] = Field(("*",), description='The consortia that may ask, by name. "*" is any.')
    computations: tuple[str, ...] = Field(
        ("*",), description='What may run here, by name. "*" is all that is installed.'
    )
    min_sites: int = Field(
        3, ge=2, description="The fewest sites in a sum. With two, each can subtract its own part and read the other's."
    )
    min_cohort: int = Field(
        10,
        ge=1,
        description="The fewest people at this site in a step, after exclusions. A step with epsilon is judged on the "
        "whole dataset instead, since a refusal would give away a count.",
    )
    min_cell: int = Field(
        5,
        ge=1,
        description="No sum is released over a smaller group of people, counted over all sites, and analysts see no "
        "smaller count. A run takes the highest value among its sites.",
    )
    min_update: int = Field(
        32, ge=1, description="The fewest people behind one update of a model. A run takes the highest value."
    )
    people_per_term: float = Field(
        3, ge=0, description="A model needs this many people, over all sites, for each unpenalised term or component."
    )
    max_leverage: float = Field(
        0.9, gt=0, description="The most that one person may decide their own fitted value. At 1, a fit reveals it."
    )
    max_unapproved: int = Field(
        10,
        ge=0,
        description="A sheet tells the portal whether a run would set a few people apart. Once this many proposals in "
        "30 days were examined and not approved, every sheet names that risk without a look at the data.",
    )
    large_models: bool = Field(
        True,
        description="Whether networks and wide ridge models may run without epsilon. They can reveal training records.",
    )
    per_site_output: bool = Field(
        True,
        description="Whether anything may be read of this site alone, as with a site term in a formula or a table by "
        "site. The names of columns and the grid of images always can.",
    )
    individual_points: bool = Field(
        False,
        description="Whether a step may send something of each person without their id, as on a t-SNE map.",
    )
    colluders: int = Field(
        1,
        ge=0,
        description="How many other sites, colluding with the portal, the noise of a step with epsilon must withstand. "
        "A run takes the highest value.",
    )
    epsilon_budget: float = Field(
        10, ge=0, description="The epsilon that steps may spend on each dataset, added up over all runs."
    )
    delta_budget: float = Field(1e-4, ge=0, description="The same for delta.")
    private_only: bool = Field(
        False, description="Whether only steps with epsilon may run. No counts or levels are then shown for mapping."
    )
    max_cpus: int | None = Field(
        None, ge=1, description="How many scans are preprocessed at once. By default, one for each core."
    )
    max_memory_gb: float = Field(8, gt=0, description="The memory that preprocessing may use.")
    templates: str | None = Field(None, description="A folder of tissue priors, in place of the packaged MNI152 ones.")
    cache: str | None = Field(None, description="Where finished work is kept. By default, cache in the site's folder.")
    datasets: dict[str, DatasetPolicy] = Field(
        {},
        description="A table [datasets.NAME] sets epsilon_budget, delta_budget or private_only for that dataset alone.",
    )

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(**{name: getattr(self, name) for name in Thresholds.model_fields})

    def allows_consortium(self, name: str) -> bool:
        return not {"*", name}.isdisjoint(self.consortia)

    def allows_computation(self, name: str) -> bool:
        return not {"*", name}.isdisjoint(self.computations)

    def allowance(self, dataset: str) -> Allowance:
        own = self.datasets.get(dataset, DatasetPolicy()).model_dump(exclude_none=True)
        return Allowance(**{name: own.get(name, getattr(self, name)) for name in Allowance.model_fields})

    def as_file(self) -> str:
        """TOML, with each setting explained above it."""
        values, parts = self.model_dump(exclude_none=True), [_PREFACE]
        for name, field in type(self).model_fields.items():
            comment = textwrap.fill(field.description or "", 100, initial_indent="# ", subsequent_indent="# ")
            unset = "" if name == "datasets" else f"# {name} =\n"
            parts.append(f"{comment}\n{unset if values.get(name, {}) == {} else tomli_w.dumps({name: values[name]})}")
        return "\n".join(parts)
