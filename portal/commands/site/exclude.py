"""Leave a person out of every run, or out of some columns.

Runs in progress on the dataset stop. For a whole person, what was cached from their files is deleted.
"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset")
    parser.add_argument("person", help="a person's id, or the key of one visit")
    parser.add_argument("--columns", nargs="+", default=(), metavar="NAME", help="only these columns or sources")
    parser.add_argument("--reason", default="", help="for your own records")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.site.dataset import Exclusion
    from workers.site.holdings import Holdings
    from workers.site.home import Home
    from workers.site.subject_cache import SubjectCache
    from workers.site.workspace import cache_of

    home = Home(arguments.home)
    entry = Exclusion.parse({field: getattr(arguments, field) for field in Exclusion.model_fields}, "exclude")
    dataset = home.dataset(arguments.dataset)
    dataset = dataset.model_copy(update={"excluded": (*dataset.excluded, entry)})
    holdings = Holdings(dataset)
    if not (keys := dict(holdings.exclusions.entries)[entry]):
        raise BadInput(
            f'{arguments.dataset} has no person "{entry.person}"; its ids are such as "{min(holdings.listing.person)}"'
        )
    home.add_dataset(arguments.dataset, dataset)
    SubjectCache(cache_of(home), holdings).forget_excluded()
    print(f"Excluded {', '.join(sorted(keys))} from {', '.join(entry.columns) or 'every run'}.")
