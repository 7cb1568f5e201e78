"""Nested arrays and plain values as bytes. Unpacking builds data only, never objects."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib

from computations.errors import Problem

Buffer = bytes | bytearray | memoryview
_DTYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"}


class Malformed(Problem):
    def __init__(self, what: str) -> None:
        super().__init__(f"a message is malformed: {what}", code="malformed", shareable=True)


def flatten(value: Any, leaf: Callable[[Any], Any], whole_texts: bool = False) -> Any:
    """A JSON tree of the containers in `value`, with `leaf(x)` in the place of everything else.

    `whole_texts` takes a sequence of strings, such as ten thousand column names, as one leaf.
    """
    if isinstance(value, dict):
        return {"dict": [[key, flatten(item, leaf, whole_texts)] for key, item in value.items()]}
    if isinstance(value, tuple | list) and not (whole_texts and set(map(type, value)) == {str}):
        items = [flatten(item, leaf, whole_texts) for item in value]
        return {"list" if isinstance(value, list) else "tuple": items}
    return {"leaf": leaf(value)}


def rebuild(tree: Any, leaf: Callable[[Any], Any]) -> Any:
    ((kind, content),) = tree.items()
    if kind == "dict":
        return {key: rebuild(item, leaf) for key, item in content}
    if kind == "leaf":
        return leaf(content)
    return {"list": list, "tuple": tuple}[kind](rebuild(item, leaf) for item in content)


def leaves(value: Any) -> Iterator[Any]:
    found: list[Any] = []
    flatten(value, found.append)
    return iter(found)


def with_header(header: bytes) -> bytes:
    """A length and a JSON header, padded so that the arrays which follow stay aligned."""
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


def split_header(data: Buffer) -> tuple[bytes, memoryview]:
    view = memoryview(data)
    end = 8 + int.from_bytes(view[:8], "little")
    if len(view) < end:
        raise Malformed("it is cut short")
    return bytes(view[8:end]), view[end:]


def checksum(data: Buffer, so_far: bytes = bytes(4)) -> bytes:
    """Ends each frame to a site, so that one damaged on its way is dropped and not answered."""
    return isal_zlib.crc32(data, int.from_bytes(so_far)).to_bytes(4)


def pack(value: Any) -> bytes:
    return b"".join(packed_parts(value))


def packed_parts(value: Any) -> list[Buffer]:
    """The parts share memory with the arrays, so use them before those change."""
    parts: list[Buffer] = []

    def describe(item: Any) -> Any:
        if isinstance(item, bytes | bytearray | memoryview):
            parts.extend((item, bytes(-len(item) % 8)))
            return {"bytes": len(item)}
        if isinstance(item, tuple):
            return {"texts": item}
        if not isinstance(item, np.ndarray):
            return {"value": item.item() if isinstance(item, np.generic) else item}
        if item.dtype.str not in _DTYPES:
            raise TypeError(f"an array of {item.dtype} cannot be sent")
        raw = np.packbits(item) if item.dtype == bool else np.ascontiguousarray(item).reshape(-1).view(np.uint8)
        parts.extend((raw.data, bytes(-raw.size % 8)))
        return {"dtype": item.dtype.str, "shape": item.shape}

    header = with_header(json.dumps(flatten(value, describe, whole_texts=True)).encode())
    return [header, *parts]


def unpack(data: Buffer) -> Any:
    header, rest = split_header(data)

    def take(size: int) -> memoryview:
        nonlocal rest
        if not 0 <= size <= len(rest):
            raise Malformed("it is cut short")
        taken, rest = rest[:size], rest[size + -size % 8 :]
        return taken

    def restore(entry: Any) -> Any:
        if "value" in entry:
            return entry["value"]
        if "texts" in entry:
            return tuple(entry["texts"])
        if "bytes" in entry:
            return bytes(take(entry["bytes"]))
        if entry["dtype"] not in _DTYPES:
            raise Malformed("an array has an unknown type")
        dtype, size = np.dtype(entry["dtype"]), math.prod(map(int, entry["shape"]))
        if dtype.kind == "b":
            return (
                np.unpackbits(np.frombuffer(take(-(-size // 8)), np.uint8), count=size)
                .view(bool)
                .reshape(entry["shape"])
            )
        return np.frombuffer(take(size * dtype.itemsize), dtype).reshape(entry["shape"]).copy()

    try:
        return rebuild(json.loads(header), restore)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise Malformed("its content cannot be read") from None
