"""Joining by id, never by position."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import repeat
from typing import cast

import numpy as np
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from computations.arrays import Array, Integers
from computations.errors import BadInput
from computations.variables import level_key
from workers.site.readers.tables import Table


def id_key(text: str) -> str:
    """The spelling under which `sub-01`, `01` and a spreadsheet's `1` meet."""
    key = level_key(text.rstrip("/").casefold().removeprefix("sub-"))
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def index_rows(table: Table, ids: Sequence[str | None], remedy: str = "") -> dict[str, int]:
    rows = dict(zip(ids, range(len(ids)), strict=True))
    nameless = 0 if rows.pop(None, None) is None else ids.count(None)
    first: dict[str, int] = {}
    for row, value in enumerate(ids) if len(rows) + nameless < len(ids) else ():
        if value is not None and first.setdefault(value, row) != row:
            raise BadInput(f'duplicate id "{value}" in {table.both(first[value], row)}{remedy}', code="duplicate-id")
    return cast(dict[str, int], rows)


def rows_of(names: Sequence[str | None], rows: Mapping[str, int]) -> Integers:
    """-1 for those without one."""
    return np.fromiter(map(cast(Mapping[str | None, int], rows).get, names, repeat(-1)), int, len(names))


def partners(keys: Collection[str], others: Collection[str], label: object) -> Mapping[str, str]:
    """For each key that has one, its id among `others`. The same spelling wins; another must be the only one."""
    known, offered = set(keys), set(others)
    found = {key: key for key in known & offered}
    groups: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, unmatched in enumerate((known - offered, offered - known) if known - offered and offered - known else ()):
        for text in sorted(unmatched):
            groups[id_key(text)][side].append(text)
    for own, other in groups.values():
        if own and other:
            if len(own) + len(other) > 2:
                listed = f"""the subjects' "{'", "'.join(own)}" and the "{'", "'.join(other)}" of {label}"""
                raise BadInput(
                    f"ambiguous ids: {listed} could be paired in several ways. Spell them alike", code="ambiguous"
                )
            found[own[0]] = other[0]
    return found


def keyed_fractions(key: bytes, prefix: str, ids: Sequence[str]) -> Array:
    """The first 48 bits of the HMAC-SHA256 of `prefix` and each id, as numbers in [0, 1)."""
    (started := HMAC(key, SHA256())).update(prefix.encode())

    def digest(text: str) -> bytes:
        (own := started.copy()).update(text.encode())
        return own.finalize()

    return (np.frombuffer(b"".join(map(digest, ids)), ">u8")[::4] >> 16) / 2**48
