"""The file store in an S3-compatible bucket. boto3 takes endpoint and credentials from its own settings."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import boto3
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

from consortia.exchange.store import FolderStore


@contextlib.contextmanager
def _as_file_errors() -> Iterator[None]:
    """Callers treat a missing file as lost work, and any other OSError as an outage to wait out."""
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        missing = isinstance(error, ClientError) and error.response["Error"]["Code"] in ("404", "NoSuchKey")
        raise (FileNotFoundError if missing else OSError)(str(error)) from None


class BucketStore(FolderStore):
    """The local folder is a cache, which is safe because the content of a key never changes."""

    def __init__(self, url: str, cache: Path) -> None:
        super().__init__(cache)
        address = urlsplit(url)
        self._bucket, self._prefix = address.netloc, f"{address.path.strip('/')}/".lstrip("/")
        self._s3 = boto3.client("s3")

    def _objects(self, key: str) -> list[str]:
        """The names under a key, relative to it; "" is the key itself."""
        start = self._prefix + key
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=start)
        names = (item["Key"].removeprefix(start) for page in pages for item in page.get("Contents", []))
        return [name for name in names if name[:1] in ("", "/")]

    @_as_file_errors()
    def put(self, key: str, draft: Path, durable: bool = True) -> None:
        for path in filter(Path.is_file, [draft, *draft.rglob("*")]):
            name = (Path(self._prefix + key) / path.relative_to(draft)).as_posix()
            self._s3.upload_file(str(path), self._bucket, name)

    @_as_file_errors()
    def open(self, key: str) -> BinaryIO:
        file = tempfile.TemporaryFile(dir=self.root / "drafts")  # noqa: SIM115 - the caller closes it
        self._s3.download_fileobj(self._bucket, self._prefix + key, file)
        file.seek(0)
        return file

    @_as_file_errors()
    def local(self, key: str) -> Path:
        if not (self.root / key).exists() and (names := self._objects(key)):
            with self.draft() as draft:
                for name in names:
                    (target := Path(f"{draft}{name}")).parent.mkdir(parents=True, exist_ok=True)
                    self._s3.download_file(self._bucket, self._prefix + key + name, str(target))
                with contextlib.suppress(OSError):  # Another thread was quicker.
                    super().put(key, draft, durable=False)
        return self.root / key

    @_as_file_errors()
    def delete(self, key: str) -> None:
        for name in self._objects(key):
            self._s3.delete_object(Bucket=self._bucket, Key=self._prefix + key + name)
        super().delete(key)

    def delete_drafts(self, older_than: float) -> None:
        super().delete_drafts(older_than)
        for cached in [*self.root.glob("work/*"), *self.root.glob("results/*")]:
            if cached.stat().st_mtime < time.time() - 7 * older_than:
                shutil.rmtree(cached, ignore_errors=True)

    @_as_file_errors()
    def children(self, key: str) -> list[str]:
        return sorted({name.split("/")[1] for name in self._objects(key) if name})
