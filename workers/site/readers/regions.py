"""The spelling under which columns match, so that one region has one name in every tool and version."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from computations.errors import BadInput

_ENIGMA_SUBCORTEX = {
    "latvent": "lateral_ventricle",
    "thal": "thalamus",
    "caud": "caudate",
    "put": "putamen",
    "pal": "pallidum",
    "hippo": "hippocampus",
    "amyg": "amygdala",
    "accumb": "accumbens_area",
}
_RENAMED = {
    **{side[0] + short: f"{side}_{full}" for side in ("left", "right") for short, full in _ENIGMA_SUBCORTEX.items()},
    **{f"{side}thickness": f"{side}h_meanthickness_thickness" for side in "lr"},
    **{f"{side}surfarea": f"{side}h_whitesurfarea_area" for side in "lr"},
    **dict.fromkeys(("icv", "intracranialvol", "estimatedtotalintracranialvol"), "etiv"),
    **{f"x{number}_ventricle": f"{number}_ventricle" for number in ("3rd", "4th", "5th")},
}
_REWRITTEN = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\s._-]+", "_"),
        (r"thalamus_?proper", "thalamus"),
        (r"cortical_?white_?matter", "cerebralwhitematter"),
        (r"g&s_", "g_and_s_"),
        (r"^([lr])_(.*_(thick|surf)avg)$", r"\1h_\2"),
        (r"_thickavg$", "_thickness"),
        (r"_surfavg$", "_area"),
    )
]
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])_(?=\w)|(?<=\d)_(?=[^\W\d])")


@lru_cache(maxsize=2**16)
def plain_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=2**16)
def column_key(name: str) -> str:
    """`is control` is `isControl`, but `roi_1_11` is not `roi_11_1`."""
    key = _BETWEEN_WORDS.sub("", _in_words(name))
    return _BETWEEN_WORDS.sub("", _RENAMED.get(key, key))


@lru_cache(maxsize=2**16)
def _in_words(name: str) -> str:
    key = plain_key(name)
    for pattern, replacement in _REWRITTEN:
        key = pattern.sub(replacement, key)
    return _RENAMED.get(key, key)


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def matches(name: str, pattern: str) -> bool:
    return pattern == "*" or any(
        fnmatchcase(key(name), key(pattern).replace("[", "[[]")) for key in (_in_words, plain_key)
    )


def keys_of(names: Sequence[str]) -> tuple[str, ...]:
    """A key for each name. Where two names would share one, as ICV and eTIV might, the later keeps its own."""
    keys: dict[str, None] = {}
    for name in names:
        keys[f"={name}" if (key := column_key(name)) in keys else key] = None
    return tuple(keys)


def choose(held: Sequence[str], wanted: Sequence[str], label: object) -> list[str]:
    """The names that a variable's `columns` ask for, in their order, with patterns filled in from `held`."""
    names: dict[str, str] = {}
    named = {column_key(name) for name in wanted if not is_pattern(name)}
    for pattern in wanted or ("*",):
        found = [name for name in held if matches(name, pattern)] if is_pattern(pattern) else [pattern]
        if not found:
            raise BadInput(f'no numeric column of {label} matches "{pattern}"', code="unknown-column")
        for name in found:
            names.setdefault(column_key(name) if named and column_key(name) in named else plain_key(name), name)
    return list(names.values())
