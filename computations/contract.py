"""How a computation is declared: site steps that see records, and a coordinator that never does."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, TypeVar, get_type_hints

from computations.cohort import Cohort
from computations.parameters import Parameters

if TYPE_CHECKING:
    from computations.results import Result
    from computations.sites import Sites

P = ParamSpec("P")
T = TypeVar("T")
Verb = Literal["sum", "count", "each", "collect"]
Coordinator = Callable[["Sites", Any], Coroutine[Any, Any, "Result"]]
Recipient = Callable[[Any, Sequence[str]], str]


@dataclass(frozen=True)
class SiteStep(Generic[P, T]):
    """A function that runs at a site, with the one verb by which it may be asked for."""

    function: Callable[Concatenate[Cohort, P], T]
    verb: Verb
    releases: str
    """What leaves the site, in plain words, for the approval sheet."""
    recipient: Recipient | None = None
    once: bool = False
    """Whether a site refuses to answer it a second time within a step."""
    measured: bool = False
    """Whether a `count` holds measurements, rather than numbers of people."""
    self_judged: bool = False
    """Whether a `collect` applies the cell rule to the site's own counts itself, for just what it reveals."""
    impersonal: bool = False
    """Whether a `collect` holds only names and shapes, which depend on nobody's values."""

    @property
    def name(self) -> str:
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}"

    def __call__(self, cohort: Cohort, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.function(cohort, *args, **kwargs)


@dataclass(frozen=True)
class _Declaration:
    verb: Verb
    releases: str
    recipient: Recipient | None = None
    once: bool = False
    measured: bool = False
    self_judged: bool = False
    impersonal: bool = False

    def __call__(self, function: Callable[Concatenate[Cohort, P], T]) -> SiteStep[P, T]:
        return SiteStep(
            function,
            self.verb,
            self.releases,
            self.recipient,
            self.once,
            self.measured,
            self.self_judged,
            self.impersonal,
        )


class site_step:  # noqa: N801 - it reads as a decorator
    """Decorators for site steps. Arguments and replies are arrays, numbers, tuples, lists and dicts.

    Declare `once` wherever the method asks only once, so that nobody can compare answers to other arguments.
    """

    @staticmethod
    def sum(releases: str, *, once: bool = False) -> _Declaration:
        """The reply is masked, and only the total over all sites can be read."""
        return _Declaration("sum", releases, once=once)

    @staticmethod
    def count(releases: str, *, once: bool = False) -> _Declaration:
        """A sum of whole numbers of people, whose total each site also learns, as `cohort.pooled`."""
        return _Declaration("count", releases, once=once)

    @staticmethod
    def common_sum(releases: str, *, once: bool = False) -> _Declaration:
        """A small sum of measurements that each site adds up too, so that it need not take the centre's word."""
        return _Declaration("count", releases, once=once, measured=True)

    @staticmethod
    def each(keeps: str) -> _Declaration:
        """The work stays at the site, and nothing is sent."""
        return _Declaration("each", keeps)

    @staticmethod
    def collect(
        releases: str, to: Recipient | None = None, *, once: bool = False, self_judged: bool = False
    ) -> _Declaration:
        """The reply is visible per site: to the centre, or only to the site `to(parameters, roster)`."""
        return _Declaration("collect", releases, to, once, self_judged=self_judged)

    @staticmethod
    def layout(releases: str) -> _Declaration:
        """A `collect`, asked once, of names and shapes that depend on nobody's values. No rule on people applies."""
        return _Declaration("collect", releases, once=True, self_judged=True, impersonal=True)


def _for(parameters: Parameters, setting: T | Callable[[Any], T]) -> T:
    return setting(parameters) if callable(setting) else setting


@dataclass(frozen=True)
class Computation:
    name: str
    title: str
    coordinator: Coordinator
    parameters: type[Parameters]
    version: int
    reweighted: bool
    requires: tuple[str, ...]
    _site_steps: Sequence[SiteStep[..., Any]] | Callable[[Any], Sequence[SiteStep[..., Any]]]
    _max_rounds: int | Callable[[Any], int]
    _large_model: bool | Callable[[Any], bool]
    _depends_on_sites: bool | Callable[[Any], bool]

    @property
    def summary(self) -> str:
        return " ".join((self.coordinator.__doc__ or "").split("\n\n")[0].split())

    def site_steps(self, parameters: Parameters) -> dict[str, SiteStep[..., Any]]:
        return {step.name: step for step in _for(parameters, self._site_steps)}

    def max_rounds(self, parameters: Parameters) -> int:
        return _for(parameters, self._max_rounds)

    def large_model(self, parameters: Parameters) -> bool:
        return _for(parameters, self._large_model)

    def depends_on_sites(self, parameters: Parameters) -> bool:
        return parameters.is_private or _for(parameters, self._depends_on_sites)


def computation(
    name: str,
    *,
    title: str,
    site_steps: Sequence[SiteStep[..., Any]] | Callable[[Any], Sequence[SiteStep[..., Any]]],
    max_rounds: int | Callable[[Any], int],
    version: int = 1,
    reweighted: bool = False,
    large_model: bool | Callable[[Any], bool] = False,
    depends_on_sites: bool | Callable[[Any], bool] = False,
    requires: Sequence[str] = (),
) -> Callable[[Coordinator], Computation]:
    """Declare a coordinator, whose `parameters` annotation names its parameter model.

    A site runs only `site_steps`, for at most `max_rounds` rounds. `reweighted` has products of two
    design columns judged as cells. `large_model` lifts the rule on model size and shows on the approval
    sheet. `depends_on_sites` says that the result changes with how people are split among sites.
    `requires` lists modules that a site must have. A callable setting receives the step's parameters.
    """

    def declare(coordinator: Coordinator) -> Computation:
        parameters = get_type_hints(coordinator)["parameters"]
        return Computation(
            name, title, coordinator, parameters, version, reweighted, tuple(requires),
            site_steps, max_rounds, large_model, depends_on_sites,
        )  # fmt: skip

    return declare
