"""The spelling under which columns match, so that one region has one name in every tool and version."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import translate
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
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"[ ._-][ ._-]+|[ .-]", "_"),
        (r"thalamus_?proper", "thalamus"),
        (r"cortical_?white_?matter", "cerebralwhitematter"),
        (r"g&s_", "g_and_s_"),
        (r"^([lr])_(.*_(thick|surf)avg)$", r"\1h_\2"),
        (r"_thickavg$", "_thickness"),
        (r"_surfavg$", "_area"),
    )
]
_BETWEEN_WORDS = re.compile(r"_(?:(?<=[^\W\d]_)(?=\w)|(?<=\d_)(?=[^\W\d]))")
_RENAMED_KEYS = {key: _BETWEEN_WORDS.sub("", name) for key, name in _RENAMED.items()}


@lru_cache(maxsize=2**16)
def plain_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=2**16)
def column_key(name: str) -> str:
    """`is control` is `isControl`, but `roi_1_11` is not `roi_11_1`."""
    return column_keys.__wrapped__((name,))[0]


@lru_cache(maxsize=8)
def column_keys(names: tuple[str, ...]) -> Sequence[str]:
    keys = _BETWEEN_WORDS.sub("", "\n".join(_in_words(names))).split("\n")[: len(names)]
    return tuple(map(_RENAMED_KEYS.get, keys, keys))


def _in_words(names: Sequence[str]) -> list[str]:
    """The names are rewritten as the lines of one text, since a table can have a million."""
    text = "\n".join(map(plain_key, names))
    for pattern, replacement in _REWRITTEN:
        text = pattern.sub(replacement, text)
    return [_RENAMED.get(key, key) for key in text.split("\n")[: len(names)]]


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


@lru_cache(maxsize=2**16)
def matches(name: str, pattern: str) -> bool:
    return bool(matching([name], pattern))


def matching(names: Sequence[str], pattern: str) -> list[str]:
    if pattern == "*":
        return list(names)
    spellings = (_in_words([pattern, *names]), list(map(plain_key, [pattern, *names])))
    fits = [map(re.compile(translate(keys[0].replace("[", "[[]"))).match, keys[1:]) for keys in spellings]
    return [name for name, in_words, plain in zip(names, *fits, strict=True) if in_words or plain]


def keys_of(names: Sequence[str]) -> tuple[str, ...]:
    """A key for each name. Where two names would share one, as ICV and eTIV might, the later keeps its own."""
    keys: dict[str, None] = {}
    for name, key in zip(names, column_keys(tuple(names)), strict=True):
        keys[f"={name}" if key in keys else key] = None
    return tuple(keys)


def choose(held: Sequence[str], wanted: Sequence[str], label: object) -> list[str]:
    """The names that a variable's `columns` ask for, in their order, with patterns filled in from `held`."""
    names: dict[str, str] = {}
    named = set(column_keys(tuple(name for name in wanted if not is_pattern(name))))
    asked: list[str] = []
    for pattern in wanted or ("*",):
        if not (found := matching(held, pattern) if is_pattern(pattern) else [pattern]):
            raise BadInput(f'no numeric column of {label} matches "{pattern}"', code="unknown-column")
        asked += found
    for name, key in zip(asked, column_keys(tuple(asked)), strict=True):
        names.setdefault(key if key in named else plain_key(name), name)
    return list(names.values())
