"""Identities, signatures and per-run keys. Public keys and signatures travel as hex."""

import hashlib
import json
import os
from typing import Annotated, Any

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import StringConstraints

from workers.protocol.packing import Buffer, Malformed

Hex32 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
"""A public key or a SHA-256 digest."""


def canonical(content: Any) -> bytes:
    return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()


def sha256(data: Buffer) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(public_key: str) -> str:
    """128 bits of a key's digest, grouped for reading aloud."""
    digest = sha256(bytes.fromhex(public_key))
    return "-".join(digest[start : start + 4] for start in range(0, 32, 4))


class Identity:
    """A site's long-lived signing key."""

    def __init__(self, secret: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(secret)
        self.public = self._key.public_key().public_bytes_raw().hex()

    def sign(self, content: bytes) -> str:
        return self._key.sign(content).hex()


def is_signed(content: bytes, signature: str, public_key: str) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(bytes.fromhex(signature), content)
    except (InvalidSignature, ValueError):
        return False
    return True


def derive(secret: bytes, *context: str | int) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=canonical(["commissure", *context])).derive(secret)


class RunKey:
    """One party's key agreement for one run."""

    def __init__(self, secret: bytes) -> None:
        self._key = X25519PrivateKey.from_private_bytes(secret)
        self._shared: dict[str, bytes] = {}
        self.public = self._key.public_key().public_bytes_raw().hex()

    def with_peer(self, peer: str, *context: str | int) -> bytes:
        """A key that only this party and `peer` can derive, for one purpose."""
        if peer not in self._shared:
            self._shared[peer] = self._key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(peer)))
        return derive(self._shared[peer], *context)


def seal(key: bytes, content: bytes) -> bytes:
    nonce = os.urandom(12)
    return nonce + AESGCM(key).encrypt(nonce, content, None)


def unseal(key: bytes, sealed: Buffer) -> bytes:
    try:
        return AESGCM(key).decrypt(bytes(sealed[:12]), bytes(sealed[12:]), None)
    except (InvalidTag, ValueError):
        raise Malformed("a sealed reply does not open with its recipient's key") from None
