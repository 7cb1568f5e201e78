"""Show what private steps have spent of each dataset's budget. The limits are set in policy.toml."""

import argparse
from contextlib import closing

from portal.terminal import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", nargs="?", help="list this dataset's steps too")
    parser.add_argument(
        "--confirm",
        type=float,
        metavar="EPSILON",
        help="after a restore: all that the dataset has truly spent. It cannot be less than the ledger holds",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.site.home import Home
    from workers.site.ledger import Ledger
    from workers.site.store import Store

    home = Home(arguments.home)
    if arguments.dataset:
        home.dataset(arguments.dataset)
    if not (names := [arguments.dataset] if arguments.dataset else home.dataset_names()):
        print("The site has no dataset yet. Add one with commissure site add.")
        return
    with closing(Store(home.folder)) as store:
        if arguments.confirm is not None:
            ledger = Ledger(store, names[0])
            if not arguments.dataset or not ledger.spent().epsilon - 1e-9 <= arguments.confirm < 1e9:
                raise BadInput("--confirm needs a dataset, and an epsilon of at least what its ledger shows as spent")
            ledger.confirm(arguments.confirm)
        rows = []
        for name in names:
            ledger, allowed = Ledger(store, name), home.policy.allowance(name)
            spent, taken, limit = ledger.spent(), ledger.taken().epsilon, allowed.epsilon_budget
            epsilons = (
                f"{round(e, 9):g}" for e in (limit, spent.epsilon, taken - spent.epsilon, max(limit - taken, 0))
            )
            delta = f"{spent.delta:g} of {allowed.delta_budget:g}"
            rows.append((name, *epsilons, delta, "no" if allowed.private_only else "yes"))
        print_table(["Dataset", "Epsilon", "Spent", "Set aside", "Left", "Delta spent", "Exact steps"], rows)
        for name in names:
            if (reason := Ledger(store, name).hold) is not None:
                print(f"\nPrivate steps on {name} are held ({reason}). State all that it has spent with:")
                print(f"  commissure site budget {name} --confirm EPSILON")
        if arguments.dataset and (entries := ledger.entries()):
            print()
            print_table(
                ["Accepted (UTC)", "Run", "Step", "Epsilon", "Delta", "State"],
                [
                    (e.time, e.run[:8], e.step, *(f"{x:g}" for x in e.cost), "spent" if e.spent else "set aside")
                    for e in entries
                ],
            )
