"""The approval sheet: what a steward is asked to allow, as the site itself worked it out."""

from computations.model import Model


class StepSheet(Model):
    name: str
    title: str
    variables: tuple[str, ...]
    settings: tuple[str, ...] = ()
    """Those that the study sets, each as `name = value`."""
    selection: str = ""
    """Who is kept, if not everybody."""
    privacy: str = ""
    """Empty for an exact step."""
    totals: tuple[str, ...]
    """What leaves masked, and can be read only as a total over all sites."""
    per_site: tuple[str, ...]
    """What can be read site by site, and by whom."""
    kept: tuple[str, ...]
    max_rounds: int
    notes: tuple[str, ...] = ()
    """What is not promised."""


class Sheet(Model):
    requester: str
    consortium: str
    study: str
    dataset: str
    mapping: dict[str, str] = {}
    """For each variable, where in the dataset it comes from."""
    peers: dict[str, str]
    """The other sites, with their fingerprints."""
    steps: tuple[StepSheet, ...]
    budget: str = ""
    """What the run costs and what is then left, in words."""
    risks: tuple[str, ...] = ()
    """An approval counts only if it names each of these."""
    exposed: tuple[str, ...] = ()
    """Sites, on the roster or not, whose sums this run and an earlier one would reveal together."""
    notes: tuple[str, ...] = ()
    """What is not promised of any run."""
