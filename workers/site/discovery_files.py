"""Learns file patterns: put a placeholder where a subject's id stands, and see which paths become the same."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import PurePosixPath
from typing import Any

from computations.sidecars import stem_of
from workers.site.holdings import Holdings
from workers.site.located import kind_of_name

_NO_VARIABLE = re.compile(
    r"\.(hdr|bim|fam|surf\.gii)$|_(events|scans|sessions|boldref|mask|xfm|physio|stim)\.|desc-confounds|/(i?y_|rp_)"
    r"|[./](curv|w-g\.pct|BA[^/]*)\.stats$|(central|sphere|pial|white)\.[^/]*gii$|/cat_[^/]*(?<!xml)$"
)
_TISSUES = {"1": "grey matter", "2": "white matter", "3": "CSF"}
_SPLITS = re.compile(r"train(ing)?|val(idation)?|test(ing)?", re.IGNORECASE)
_START = re.compile(r"(?<![^\W_])|(?<=\d)(?=[^\W\d])|(?=sub-)|(?<=[pc][0-3])")


def id_in_path(ids: Collection[str]) -> Callable[[str], tuple[str, str] | None]:
    """A function that gives the id which a path names, and how it is spelt there."""
    spellings = {spelt: one for one in ids for spelt in (one.removeprefix("sub-"), f"sub-{one}")} | {i: i for i in ids}
    lengths = sorted(set(map(len, spellings)), reverse=True)

    def find(path: str) -> tuple[str, str] | None:
        starts = [found.start() for found in _START.finditer(path)]
        for length in lengths:
            for start in starts:
                spelt = path[start : start + length]
                if len(spelt) == length and spelt in spellings and not path[start + length :][:1].isalnum():
                    return spellings[spelt], spelt
        return None

    return find


def file_sources(holdings: Holdings, files: list[str], scans: list[str]) -> list[tuple[str, dict[str, Any]]]:
    subjects = holdings.dataset.subjects
    beds = Counter(re.sub(r"(?<=chr)(\d+|[XY])", "*", name) for name in files if name.endswith(".bed"))
    sources: list[tuple[str, dict[str, Any]]] = [("genotypes", {"files": pattern}) for pattern in beds]
    if subjects.folders and scans and subjects.folders == folders_pattern([], scans):
        return [*sources, ("scans", {"files": subjects.folders})]
    people = set(holdings.persons)
    find_visit, find_person = id_in_path(holdings.subjects), id_in_path(people)
    covered: dict[str, set[str]] = defaultdict(set)
    for path in [*(name for name in files if kind_of_name(name) and not _NO_VARIABLE.search(f"/{name}")), *scans]:
        if not (found := find_visit(path)):
            continue
        pattern = _with_placeholder(path, found[1], "sub-{subject}" if found[1] == f"sub-{found[0]}" else "{subject}")
        if subjects.sessions:
            pattern = re.sub(
                r"(?<![^/])ses-[^/_]+(?=/)",
                "{session_id}",
                re.sub(r"(?<![^/])sub-[^/_]+(?=/)", "{participant_id}", pattern),
            )
        elif subjects.person and (person := find_person(pattern)):
            pattern = _with_placeholder(pattern, person[1], "{person}")
        covered[pattern].add(found[0])
    for pattern in [pattern for pattern in covered if "{subject}" not in pattern]:
        del covered[pattern]
    total = len(holdings.subjects)
    for pattern, own in sorted(covered.items()):
        left = re.sub(r"(?<![a-z])rh\.", "lh.", pattern).replace("hemi-R", "hemi-L")
        right = re.sub(r"(?<![a-z])lh\.", "rh.", pattern).replace("hemi-L", "hemi-R")
        if (left != pattern and left in covered) or len(own) < max(min(total, 2), total / 10):
            continue
        if right != pattern and right in covered:
            pattern = re.sub(r"(?<![a-z])lh\.", "?h.", pattern).replace("hemi-L", "hemi-?")
        example = next(iter(own))
        # A few absent files are a fault to report. Many mean that not everyone had this scan.
        sources.append((_name(pattern, example), {"files": pattern, "optional": len(own) < 0.9 * total}))
    return sources


def _with_placeholder(path: str, spelt: str, placeholder: str) -> str:
    starts = {found.start() for found in _START.finditer(path)}
    place = re.compile(rf"(?<!run-)(?<!ses-)(?<!res-){re.escape(spelt)}(?![^\W_])")
    return place.sub(lambda found: placeholder if found.start() in starts else found[0], path)


def _name(pattern: str, example: str) -> str:
    """A source's name is published, so it comes from what all subjects' files have in common."""
    name = PurePosixPath(pattern).name
    if tissue := re.match(r"(s\d*)?(m0?)?w?r?[cp]([123])(?=\{|sub-)", name):
        return f"{_TISSUES[tissue[3]]} ({tissue[0]})"
    stem = re.sub(r"(sub-)?\{\w+\}_?|\?h\.|hemi-\?_?", "", stem_of(PurePosixPath(name))).strip("._- ")
    kinds = {"table": "measures", "image": "images", "timeseries": "time series"}
    return stem or kinds.get(kind_of_name(pattern.replace("{subject}", example)) or "", "scans")


def folders_pattern(files: list[str], scans: list[str]) -> str | None:
    """How to list the subjects of a folder that has no table of them."""
    for part, placeholder in (
        (r"[^/]+(?=/stats/[^/]+\.stats$)", "{subject}"),
        (r"(?<![^/])sub-[^/]+/.*", "sub-{subject}"),
    ):
        if found := Counter(re.sub(part, placeholder, name, count=1) for name in files if re.search(part, name)):
            return found.most_common(1)[0][0]
    if scans:
        depth = Counter(scan.count("/") for scan in scans).most_common(1)[0][0]
        levels = list(zip(*(scan.split("/") for scan in scans if scan.count("/") == depth), strict=True))
        # The subject is the level with the most names. Below it may lie a folder such as DICOM.
        own = max(range(depth + 1), key=lambda level: (len(set(levels[level])), level))
        parts, spare = [], (f"{{label{number or ''}}}" for number in range(depth))
        for level, names in enumerate(levels):
            if level == own:
                parts.append("{subject}")
            elif all(map(_SPLITS.fullmatch, set(names))):
                parts.append("{split}")
            elif len(set(names)) == 1:
                parts.append(names[0])
            else:
                parts.append(next(spare) if level < own else "{session}" if level == own + 1 else "*")
        return "/".join(parts)
    images = [name for name in files if kind_of_name(name) == "image" and not name.endswith(".hdr")]
    if len(images) < 2:
        return None
    shapes = [re.sub(r"\d+", "0", name) for name in images]
    commonest = min(Counter(shapes).items(), key=lambda pair: (-pair[1], len(pair[0])))[0]
    alike = [name for name, shape in zip(images, shapes, strict=True) if shape == commonest]
    start = re.sub(r"(sub-)?[^\W_]*$", "", _shared_start(alike))
    end = re.sub(r"^[^\W_]*", "", _shared_start([name[::-1] for name in alike])[::-1])
    return f"{start}{{subject}}{end}" if len(alike) > 1 else None


def _shared_start(texts: list[str]) -> str:
    return "".join(
        a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(min(texts), max(texts), strict=False))
    )
