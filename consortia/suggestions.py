"""Suggests a mapping from earlier mappings, names, types and BIDS sidecars. It never guesses what a code means."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from computations.variables import Variable, level_key
from consortia import drafts
from consortia.models import Site, Study
from workers.protocol.dictionary import ColumnEntry, DatasetEntry
from workers.protocol.mapping import SUBJECTS, Mapping, Supply

SYNONYMS = [
    {"sex", "gender"},
    {"diagnosis", "dx", "group", "dxgroup"},
    {"icv", "tiv", "etiv", "intracranialvol", "estimatedtotalintracranialvol", "intracranialvolume"},
    {"iq", "fiq", "fsiq"},
    {"handedness", "hand"},
    {"control", "hc", "cn", "healthy", "healthycontrol"},
]
# Each unit in the smallest of its kind.
UNITS: list[dict[str, float]] = [
    {"years": 365.25, "year": 365.25, "months": 365.25 / 12, "month": 365.25 / 12, "weeks": 7, "days": 1},
    {"mm3": 1, "mm³": 1, "ml": 1000, "cm3": 1000, "cm³": 1000, "l": 1e6},
    {"mm": 1, "cm": 10, "m": 1000},
    {"g": 1, "kg": 1000},
]


@dataclass(frozen=True)
class Candidate:
    source: str
    column: ColumnEntry | None = None


def candidates(variable: Variable, dataset: DatasetEntry) -> Iterator[Candidate]:
    """All that could supply a variable of this type."""
    kinds = {"features": ("table",), "scan": ("scan", "image"), "image": ("image", "scan")}
    for source in dataset.sources:
        if variable.type in ("number", "category"):
            yield from (Candidate(source.name, column) for column in source.columns)
        elif source.type in kinds.get(variable.type, (variable.type,)):
            yield Candidate(source.name)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _likeness(wanted: str, name: str, description: str = "") -> float:
    mine, theirs = "".join(_words(wanted)), "".join(_words(name))
    alike = next((group for group in SYNONYMS if mine in group), {mine})
    if theirs in alike:
        return 1 if mine == theirs else 0.9
    if alike & set(_words(name)) or set(_words(wanted)) <= set(_words(name)):
        return 0.8 - len(theirs) / 1000
    if alike & set(_words(description)):
        return 0.6
    matcher = SequenceMatcher(None, mine, theirs)
    return 0.55 if matcher.quick_ratio() > 0.85 and matcher.ratio() > 0.85 else 0


def _score(name: str, variable: Variable, candidate: Candidate, dataset: DatasetEntry) -> float:
    if (column := candidate.column) is None:
        held = (one.name for source in dataset.sources if source.name == candidate.source for one in source.columns)
        holds = bool(variable.columns) and any(fnmatchcase(one, variable.columns[0]) for one in held)
        return _likeness(name, candidate.source) + 0.5 * (candidate.source != SUBJECTS) + 1.1 * holds
    fits = column.type == "number" if variable.type == "number" else bool(column.levels)
    return _likeness(name, column.name, column.description) - (0 if fits else 0.3)


def _level(variable: Variable, code: str, label: str) -> str | None:
    for text in filter(None, (label, code)):
        alike = [level for level in variable.levels if _likeness(level, text) >= 0.9 and text.isalpha()]
        same = [level for level in variable.levels if level_key(level) == level_key(text)]
        initial = [level for level in variable.levels if text.isalpha() and level[0].casefold() == text.casefold()]
        if len(found := same or alike or initial) == 1:
            return found[0]
    return None


def supply_from(variable: Variable, candidate: Candidate) -> Supply:
    """With the levels and unit conversion that the dictionary bears out."""
    if (column := candidate.column) is None:
        return Supply(source=candidate.source)
    levels = {code: _level(variable, code, column.level_labels.get(code, "")) for code in column.levels}
    settings: dict[str, object] = {"levels": {code: level for code, level in levels.items() if level}}
    for sizes in UNITS if variable.type == "number" else ():
        stated = column.unit.casefold() or next((word for word in _words(column.name)[1:] if word in sizes), "")
        if stated in sizes and (wanted := sizes.get(variable.unit.casefold())):
            ratio = sizes[stated] / wanted
            settings |= {"multiply_by": round(ratio, 9)} if ratio >= 1 else {"divide_by": round(1 / ratio, 9)}
    return Supply.parse({"source": candidate.source, "column": column.name} | settings, "suggestion")


def suggest(study: Study, site: Site, dataset: DatasetEntry) -> Mapping:
    earlier = [
        (saved.study.document["variables"], saved.mapping)
        for saved in site.mappings.exclude(study=study).select_related("study").order_by("-pk")[:50]
        if (checked := saved.checked) and checked.ready and saved.mapping.dataset == dataset.name
    ]
    supplies, document = {}, study.document
    for name, variable in drafts.variables_to_map(document).items():
        # An earlier recoding or conversion is right only for a variable that is declared the same way.
        same = (m.variables.get(name) for declared, m in earlier if declared.get(name) == document["variables"][name])
        scored = [(_score(name, variable, one, dataset), one) for one in candidates(variable, dataset)]
        score, best = max(scored, key=lambda pair: pair[0], default=(0, None))
        if supply := next(filter(None, same), None) or (best and score >= 0.5 and supply_from(variable, best)):
            supplies[name] = supply
    return Mapping(dataset=dataset.name, variables=supplies)
