"""The file store: a folder that all central processes share, or an S3 bucket.

Keys are paths that the centre makes up. What is stored under a key never changes.
"""

import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from django.conf import settings

from workers.protocol.packing import Buffer

INLINE_BYTES = 2**17


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        (root / "drafts").mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A place for a file or folder that `put` can take without copying."""
        with tempfile.TemporaryDirectory(dir=self.root / "drafts") as folder:
            yield Path(folder) / "draft"

    def put(self, key: str, draft: Path, durable: bool = True) -> None:
        """Move in a file or a whole folder."""
        for path in filter(Path.is_file, [draft, *draft.rglob("*")] if durable else []):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(self.root / key)

    def save(self, key: str, *parts: Buffer) -> None:
        with self.draft() as draft:
            with draft.open("wb") as file:
                file.writelines(parts)
            self.put(key, draft)

    def open(self, key: str) -> BinaryIO:
        return (self.root / key).open("rb")

    def local(self, key: str) -> Path:
        """The file or folder on this machine, to be read only."""
        return self.root / key

    def delete(self, key: str) -> None:
        """Remove a file, or all that lies under a key."""
        if (path := self.root / key).is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def delete_drafts(self, older_than: float) -> None:
        for folder in (self.root / "drafts").iterdir():
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - older_than:
                    shutil.rmtree(folder)

    def children(self, key: str) -> list[str]:
        return [path.name for path in (self.root / key).glob("*")]


@cache
def _store(url: str) -> FolderStore:
    if url.startswith("s3://"):
        from consortia.exchange.bucket import BucketStore

        return BucketStore(url, settings.HOME / "store-cache")
    return FolderStore(Path(url))


def store() -> FolderStore:
    return _store(settings.STORE_URL)


def attachment_key(digest: str) -> str:
    return f"attachments/{digest}"


def work_key(run: str) -> str:
    """A fresh key among a run's working files, all of which go when the run ends."""
    return f"work/{run}/{uuid.uuid4().hex}"


def stow(run: str, *parts: Buffer) -> bytes:
    """Small content itself, or a reference to large content, for a database field or a mailbox."""
    if sum(map(len, parts)) <= INLINE_BYTES:
        return b"".join((b"=", *parts))
    store().save(key := work_key(run), *parts)
    return reference(key)


def reference(key: str) -> bytes:
    return b"@" + key.encode()


def key_of(stowed: Buffer) -> str | None:
    return bytes(stowed[1:]).decode() if bytes(stowed[:1]) == b"@" else None


def fetch(stowed: Buffer) -> Buffer:
    if key := key_of(stowed):
        with store().open(key) as file:
            return file.read()
    return bytes(stowed[1:])


def discard(stowed: Buffer | None) -> None:
    if stowed and (key := key_of(stowed)):
        store().delete(key)
