"""What sites hold: the datasets that they list for everyone, and the columns within a consortium."""

import re
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import Q, QuerySet

from consortia.models import Consortium, Listing, Site
from workers.protocol.dictionary import DatasetEntry
from workers.protocol.mapping import SUBJECTS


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
    held: dict[tuple[str, str], HeldColumn] = {}
    for site in Site.objects.filter(seats__consortium=consortium).order_by("name"):
        for source in (source for dataset in datasets(site) for source in dataset.sources):
            kind = "features" if source.type == "table" else source.type
            entries = [HeldColumn(source.name, kind)] * (source.name != SUBJECTS)
            entries += [
                HeldColumn(c.name, c.type, c.unit, [c.level_labels.get(level, level) for level in c.levels])
                for c in source.columns
                if c.type != "text"
            ]
            for entry in (entry for entry in entries if query.casefold() in entry.name.casefold()):
                known = held.setdefault((entry.name.casefold(), entry.type), entry)
                known.levels = list(dict.fromkeys([*known.levels, *entry.levels]))
                if known.sites[-1:] != [site.name]:
                    known.sites.append(site.name)
    return sorted(held.values(), key=lambda column: -len(column.sites))
