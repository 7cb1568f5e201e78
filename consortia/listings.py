"""What sites hold: the datasets that they list for everyone, and the columns within a consortium."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from django.db import transaction
from django.db.models import Q, QuerySet

from consortia.models import Consortium, Listing, Site
from workers.protocol.dictionary import DatasetEntry, SourceEntry
from workers.protocol.mapping import SUBJECTS
from workers.protocol.messages import Profile


@dataclass
class HeldColumn:
    name: str
    type: str
    unit: str = ""
    levels: list[str] = field(default_factory=list)
    sites: list[str] = field(default_factory=list)

    @property
    def variable_name(self) -> str:
        return re.sub(r"\W+", "_", self.name.lower()).strip("_")


def datasets(site: Site) -> tuple[DatasetEntry, ...]:
    return profile.datasets if (profile := site.profile) else ()


@transaction.atomic
def rebuild(site: Site) -> None:
    site.listings.all().delete()
    for dataset in filter(lambda dataset: dataset.listed, datasets(site)):
        names = [f"{source.name} ({source.type})" for source in dataset.sources]
        names += [column.name for source in dataset.sources for column in source.columns]
        texts = {"name": dataset.name, "description": dataset.description, "contents": ", ".join(dict.fromkeys(names))}
        site.listings.create(vault=site.is_vault, **{key: text.replace("\0", "") for key, text in texts.items()})


def search(query: str) -> QuerySet[Listing]:
    """The listed datasets that mention every word."""
    found = Listing.objects.select_related("site").defer("site__profile_json").order_by("site__name", "name")
    for word in query.split()[:10]:
        places = ("name", "description", "contents", "site__name", "site__institution")
        found = found.filter(Q(*((f"{place}__icontains", word) for place in places), _connector=Q.OR))
    return found


def held_columns(consortium: Consortium, query: str = "") -> list[HeldColumn]:
    """Columns and file sources by name, those that most sites hold first."""
    sites = Site.objects.filter(seats__consortium=consortium).exclude(profile_json="")
    held = _merged(tuple(sorted(sites.values_list("name", "profile_json"))))
    return [column for column in held if query.casefold() in column.name.casefold()]


@lru_cache(maxsize=4)
def _merged(profiles: tuple[tuple[str, str], ...]) -> list[HeldColumn]:
    held: dict[tuple[str, str], HeldColumn] = {}
    for site, profile in profiles:
        for dataset in Profile.model_validate_json(profile).datasets:
            for entry in (entry for source in dataset.sources for entry in _entries(source)):
                known = held.setdefault((entry.name.casefold(), entry.type), entry)
                known.levels = list(dict.fromkeys([*known.levels, *entry.levels]))
                if known.sites[-1:] != [site]:
                    known.sites.append(site)
    return sorted(held.values(), key=lambda column: -len(column.sites))


def _entries(source: SourceEntry) -> Iterator[HeldColumn]:
    if source.name != SUBJECTS:
        yield HeldColumn(source.name, "features" if source.type == "table" else source.type)
    for column in source.columns:
        if column.type != "text":
            levels = [column.level_labels.get(level, level) for level in column.levels]
            yield HeldColumn(column.name, column.type, column.unit, levels)
