"""Shares and totals. Each pair of sites draws one mask, which one adds and the other subtracts."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pydantic import Field, JsonValue, NonNegativeInt

from computations.errors import Problem
from computations.model import Model
from computations.values import Bounded
from workers.protocol.packing import Buffer, Malformed, flatten, rebuild
from workers.protocol.rings import RINGS, RingName, Words

# Values are encoded and masked in chunks that fit the processor's cache. Part of the wire format.
CHUNK = 16384
_ZEROS = memoryview(bytes(CHUNK * 24))


class Leaf(Model):
    ring: RingName
    shape: tuple[NonNegativeInt, ...] = Field(max_length=16)
    bound: float = Field(1, gt=0)


class Form(Model):
    """The structure of a share, which is the same at every site and says nothing of the values."""

    tree: JsonValue
    leaves: tuple[Leaf, ...]

    @property
    def size(self) -> int:
        return sum(
            RINGS[leaf.ring].limbs * RINGS[leaf.ring].dtype.itemsize * math.prod(leaf.shape) for leaf in self.leaves
        )

    def chunks(self, share: Buffer) -> Iterator[tuple[int, slice, Words]]:
        """Each (leaf, part of its values, their words in `share`)."""
        offset = 0
        for index, leaf in enumerate(self.leaves):
            ring, size = RINGS[leaf.ring], math.prod(leaf.shape)
            for start in range(0, size, CHUNK):
                count = min(CHUNK, size - start)
                words = np.frombuffer(share, ring.dtype, ring.limbs * count, offset).reshape(ring.limbs, count)
                offset += words.nbytes
                yield index, slice(start, start + count), words


def make_share(value: Any, pair_keys: Sequence[tuple[bytes, bool]], counting: bool = False) -> tuple[Form, memoryview]:
    """Encode and mask a reply. `pair_keys` has, for each peer, the round's key and whether to add."""
    if not pair_keys:
        raise ValueError("a share needs at least one peer, or it would go out unmasked")
    leaves: list[Leaf] = []
    arrays = []

    def note(item: Any) -> int:
        array = np.asarray(item.values if isinstance(item, Bounded) else item)
        if array.dtype.kind not in ("biu" if counting else "biuf"):
            raise TypeError(f"{array.dtype} cannot be {'counted' if counting else 'summed'}")
        if isinstance(item, Bounded):
            leaves.append(
                Leaf(ring="bounded32" if item.bits == 32 else "bounded64", shape=array.shape, bound=item.bound)
            )
        else:
            leaves.append(
                Leaf(ring="count" if counting else "wide" if array.dtype.kind == "f" else "whole", shape=array.shape)
            )
        arrays.append(array.reshape(-1))
        return len(leaves) - 1

    form = Form(tree=flatten(value, note), leaves=tuple(leaves))
    share = np.empty(form.size, np.uint8).data
    streams = [(Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor(), adds) for key, adds in pair_keys]
    keystream = bytearray(min(len(_ZEROS), len(share)) + 16)
    for index, part, words in form.chunks(share):
        ring = RINGS[leaves[index].ring]
        ring.encode(arrays[index][part], words, len(pair_keys) + 1, leaves[index].bound)
        mask = np.frombuffer(keystream, ring.dtype, words.size).reshape(words.shape)
        for stream, adds in streams:
            stream.update_into(_ZEROS[: words.nbytes], keystream)
            (ring.add if adds else ring.subtract)(words, mask)
    return form, share


class Total:
    """Adds shares one at a time, so that memory does not grow with the number of sites."""

    def __init__(self) -> None:
        self._form: Form | None = None
        self._sum = np.empty(0, np.uint8).data
        self._sites = 0

    def add(self, site: str, form: Form, share: Buffer) -> None:
        if len(share) != form.size:
            raise Malformed(f"the share of {site} has the wrong length")
        if self._form is None:
            self._form, self._sum = form, np.frombuffer(share, np.uint8).copy().data
        elif form != self._form:
            raise Problem(
                f"the share of {site} has another shape than those of other sites", code="shape", shareable=True
            )
        else:
            for (index, _, total), (_, _, words) in zip(form.chunks(self._sum), form.chunks(share), strict=True):
                RINGS[form.leaves[index].ring].add(total, words)
        self._sites += 1

    def value(self) -> Any:
        if (form := self._form) is None:
            raise ValueError("no share was added")
        flat = [
            np.empty(math.prod(leaf.shape), np.int64 if leaf.ring in ("whole", "count") else float)
            for leaf in form.leaves
        ]
        for index, part, words in form.chunks(self._sum):
            leaf = form.leaves[index]
            flat[index][part] = RINGS[leaf.ring].decode(words, self._sites, leaf.bound)
        arrays = [
            array.reshape(leaf.shape) if leaf.shape else array.item()
            for array, leaf in zip(flat, form.leaves, strict=True)
        ]
        try:
            return rebuild(form.tree, arrays.__getitem__)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Malformed("the form of a share cannot be read") from None
