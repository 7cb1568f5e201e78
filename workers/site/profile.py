"""What the site publishes about itself."""

from functools import cache
from importlib.util import find_spec

from computations import VERSION
from computations.catalogue import computation_names, find_computation
from workers.protocol.messages import Profile
from workers.site.dictionary import describe_dataset
from workers.site.home import Home
from workers.site.ledger import budgets
from workers.site.store import Store


@cache
def installed_computations() -> list[str]:
    return [name for name in computation_names() if all(map(find_spec, find_computation(name).requires))]


def site_profile(home: Home, store: Store) -> Profile:
    policy = home.policy
    return Profile(
        version=VERSION,
        identity=home.identity.public,
        approval=policy.approval,
        computations=tuple(filter(policy.allows_computation, installed_computations())),
        datasets=tuple(describe_dataset(home, name) for name in home.dataset_names()),
        budgets=budgets(home, store),
    )
