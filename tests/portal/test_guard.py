import json

import pytest
from asgiref.sync import async_to_sync

from portal.guard import Guard
from portal.local import seeding


@pytest.fixture
def ask():
    """The status that the guard gives, or "passed". Nothing may read a body."""

    async def behind(scope, receive, send):
        await send({"status": "passed"})

    guard = Guard(behind)

    def request(path="/api/v1/consortia/", client="a", **headers):
        sent = []

        async def send(message):
            sent.append(message)

        pairs = [(name.replace("_", "-").encode(), str(value).encode()) for name, value in headers.items()]
        async_to_sync(guard)({"type": "http", "path": path, "headers": pairs, "client": [client, 1]}, None, send)
        if sent[0]["status"] != "passed" and path.startswith("/api/"):
            assert json.loads(sent[1]["body"])["error"]["message"]
        return sent[0]["status"]

    return request


def test_an_oversized_or_unsized_body_is_refused_unread(ask, settings):
    assert ask(content_length=settings.REQUEST_BYTES) == "passed"
    assert ask(content_length=settings.REQUEST_BYTES + 1) == ask("/accounts/login/", content_length=10**12) == 413
    assert ask(transfer_encoding="chunked") == 411


def test_only_someone_who_is_signed_in_may_send_a_large_attachment(transactional_db, ask, settings):
    seeding.add_user("a@example.org", "A")
    path, bearer = "/api/v1/studies/1/attachments/", f"Bearer {seeding.add_token('a@example.org')}"
    assert ask(path, content_length=2**24, authorization="Bearer wrong", cookie="sessionid=wrong") == 413
    assert ask(path, content_length=2**24, authorization=bearer) == "passed"
    assert ask(content_length=2**24, authorization=bearer) == 413
    assert ask(path, content_length=settings.ATTACHMENT_BYTES + 1, authorization=bearer) == 413


def test_a_flood_from_one_address_leaves_others_alone(ask, settings):
    settings.WEB_REQUESTS_PER_SECOND = 0.01
    assert [ask(), ask(), ask(client="b")] == ["passed", 429, "passed"]
