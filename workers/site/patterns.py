"""File patterns: `{subject}` and other columns in braces, `*` and `?` within a name, `?h` for both hemispheres."""

import bisect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from computations.errors import BadInput
from workers.site.dataset import Dataset, Source

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
_TOKEN = re.compile(r"(\{[^{}/]+\}|\*|\?)")
_HEMISPHERES = {"?h.": ("lh.", "rh."), "hemi-?": ("hemi-L", "hemi-R")}
# Beside a star, an id must not run on: sub-1* is not to find the file of sub-10.
_BOUNDARY = r"(?!(?<=\d)\d|(?<=[a-z])[a-z]|(?<=[A-Z])[A-Z])"


def patterns_of(source: Source) -> dict[str, str]:
    """The source's patterns by role, the main one first. One for both hemispheres becomes two."""
    given = source.files if isinstance(source.files, dict | tuple) else (str(source.files),)
    named = given if isinstance(given, dict) else {f"file {i}" if i else "image": one for i, one in enumerate(given)}
    patterns = {}
    for role in sorted(named, key=lambda role: role != "image"):
        pattern = named[role].replace("\\", "/").rstrip("/") or named[role]
        if mark := next((mark for mark in _HEMISPHERES if mark in pattern), None):
            for side, spelt in zip(("left", "right"), _HEMISPHERES[mark], strict=True):
                patterns[f"{role}.{side}"] = pattern.replace(mark, spelt)
        else:
            patterns[role] = pattern
    return patterns


def fill(pattern: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), pattern)


class Finder:
    """Lists each folder once, so that finding every subject's files takes time in proportion to their number."""

    def __init__(self, dataset: Dataset, on_listing: Callable[[Path], object] = id) -> None:
        self.dataset, self._on_listing = dataset, on_listing
        self._listings: dict[Path, list[str]] = {}

    def find(self, pattern: str, values: Mapping[str, str]) -> list[tuple[Path, dict[str, str]]]:
        """What exists of the pattern, each with what it has in place of the placeholders not among `values`."""
        whole = self.dataset.path(fill(pattern, values))
        if "*" not in pattern and "?" not in pattern and values.keys() >= set(PLACEHOLDER.findall(pattern)):
            return [(whole, {})] if os.path.lexists(whole) else []
        found = [(self.dataset.folder, dict(values))]
        for part in pattern.split("/"):
            found = [deeper for folder, known in found for deeper in self._entries(folder, part, known)]
        return found

    def _entries(self, folder: Path, part: str, known: dict[str, str]) -> list[tuple[Path, dict[str, str]]]:
        tokens = [token for token in _TOKEN.split(part) if token]
        texts = [known.get(token[1:-1]) if _TOKEN.fullmatch(token) else token for token in tokens]
        prefix = "".join(filter(None, texts[: [*texts, None].index(None)]))
        if None not in texts:
            return [(folder / prefix, known)] if os.path.lexists(folder / prefix) else []
        expression, names = _expression(tokens, texts)
        listing, entries = self._listing(folder), []
        for index in range(bisect.bisect_left(listing, prefix), bisect.bisect_left(listing, prefix + "\U0010ffff")):
            if found := re.fullmatch(expression, listing[index]):
                entries.append((folder / listing[index], known | dict(zip(names, found.groups(), strict=True))))
        return entries

    def _listing(self, folder: Path) -> list[str]:
        if folder not in self._listings:
            self._on_listing(folder)
            try:
                names = os.listdir(folder) if folder.is_dir() else []
            except OSError as error:
                raise BadInput(f"{folder} cannot be listed: {error.strerror}", code="unreadable-file") from None
            self._listings[folder] = sorted(name for name in names if not name.startswith((".", "~$", "__MACOSX")))
        return self._listings[folder]


def _expression(tokens: list[str], texts: list[str | None]) -> tuple[str, list[str]]:
    names: list[str] = []
    pieces = []
    for index, (token, text) in enumerate(zip(tokens, texts, strict=True)):
        if token in "*?":
            pieces.append(".*" if token == "*" else ".")
        elif not _TOKEN.fullmatch(token):
            pieces.append(re.escape(token))
        else:
            if text is None and token[1:-1] not in names:
                names.append(token[1:-1])
                piece = "(.+?)"
            else:
                piece = f"(?:\\{names.index(token[1:-1]) + 1})" if text is None else re.escape(text)
            starred = (tokens[index - 1 : index] == ["*"], tokens[index + 1 : index + 2] == ["*"])
            pieces.append(_BOUNDARY * starred[0] + piece + _BOUNDARY * starred[1])
    return "".join(pieces), names
