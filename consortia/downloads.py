"""Files as responses that stream, so that a large result never sits in memory."""

import io
import zipfile
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from consortia import audit, drafts, results
from consortia.exchange.store import attachment_key, store
from consortia.models import Run, Study

CHUNK = 2**20
KINDS = {".csv": "text/csv; charset=utf-8", ".zip": "application/zip"}
# A report has inline styles and pictures, and runs nothing.
SANDBOX = "sandbox allow-modals; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def result_file(request: Any, run: Run, name: str) -> StreamingHttpResponse:
    """Download one file of the results."""
    path = results.file(run, name)
    response = _streamed(request, _chunks(path), path.name, inline=name == "report.html")
    response["Content-Length"] = path.stat().st_size
    return response


def result_archive(request: Any, run: Run) -> StreamingHttpResponse:
    """Download all results as a ZIP archive."""
    files = results.files(run)
    audit.record(request.user, f"Downloaded the results of {run} of {run.study}", run)
    return _streamed(request, _zipped(files), f"results-{run.pk.hex[:8]}.zip")


def attachment(request: Any, study: Study, name: str) -> StreamingHttpResponse:
    """Download an attachment."""
    digest = get_object_or_404(study.attachments, name=name).digest
    return _streamed(request, _chunks(store().local(attachment_key(digest))), " ".join(name.split()))


def study_file(request: Any, subject: Study | Run) -> HttpResponse:
    """Download the study as TOML. For a run, this is its frozen copy."""
    document = subject.document if isinstance(subject, Study) else subject.plan.study
    disposition = content_disposition_header(True, f"{slugify(str(document['name'])) or 'study'}.toml")
    return HttpResponse(drafts.to_toml(document), "application/toml", headers={"Content-Disposition": disposition})


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(data)

    def drained(self) -> bytes:
        parts, self.parts = self.parts, []
        return b"".join(parts)


def _zipped(files: Mapping[str, Path]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, path in files.items():
            entry = zipfile.ZipInfo.from_file(path, name)
            entry.compress_type = zipfile.ZIP_STORED if path.suffix == ".gz" else zipfile.ZIP_DEFLATED
            # Tables of numbers shrink little further at the default level, which takes five times as long.
            entry._compresslevel = 1  # type: ignore[attr-defined]
            with archive.open(entry, "w") as member:
                for chunk in _chunks(path):
                    member.write(chunk)
                    yield pipe.drained()
    yield pipe.drained()


async def _in_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    advance = sync_to_async(lambda: next(chunks, None), thread_sensitive=False)
    while (chunk := await advance()) is not None:
        yield chunk


def _streamed(request: Any, chunks: Iterator[bytes], name: str, inline: bool = False) -> StreamingHttpResponse:
    # Under ASGI, Django would gather a plain iterator into one list before sending.
    under_asgi = isinstance(getattr(request, "_request", request), ASGIRequest)
    kind = "text/html; charset=utf-8" if inline else KINDS.get(Path(name).suffix, "application/octet-stream")
    headers = {"Content-Disposition": content_disposition_header(not inline, name), "Content-Security-Policy": SANDBOX}
    return StreamingHttpResponse(_in_thread(chunks) if under_asgi else chunks, content_type=kind, headers=headers)
