import smtplib

from django.utils import timezone

from computations.errors import Problem
from consortia import events, notices
from consortia.exchange import lifecycle
from consortia.models import Letter
from tests import cast


def test_approvals_and_failures_are_announced_in_the_portal_and_by_plain_e_mail(world, settings, committed, mailoutbox):
    settings.SENDS_MAIL = True
    with committed():
        cast.send_sheet(world.run, "South")
        lifecycle.end(world.run, "failed", Problem("It broke"))
    world.webhook.delete()
    events.periodic()
    assert mailoutbox[0].to == ["peer@example.org"] and f"/runs/{world.run.pk}/approvals/South/" in mailoutbox[0].body
    assert {mail.to[0].partition("@")[0] for mail in mailoutbox[1:]} == {"admin", "analyst", "steward", "peer"}
    assert not Letter.objects.exists()
    api = world.api("peer")
    assert [notice["read"] for notice in api("GET", "notices/")["results"]] == [False, False]
    api("POST", "notices/read/")
    assert api("GET", "notices/")["results"][0]["read"]


def test_a_name_cannot_add_a_header(db, settings, mailoutbox):
    settings.SENDS_MAIL = True
    notices.write("a@example.org", "Volumes\r\nBcc: b@example.org", "<b>text</b>")
    notices.send_due()
    message = mailoutbox[0].message()
    assert message["Bcc"] is None and message.get_content_type() == "text/plain"


def test_an_e_mail_waits_while_the_server_is_away(db, settings, mailoutbox, monkeypatch):
    def refuse(*arguments):
        raise smtplib.SMTPServerDisconnected

    settings.SENDS_MAIL = True
    notices.write("a@example.org", "Subject", "Body")
    with monkeypatch.context() as away:
        away.setattr(notices, "send_mail", refuse)
        notices.send_due()
    assert Letter.objects.update(due=timezone.now()) == 1
    notices.send_due()
    assert len(mailoutbox) == 1 and not Letter.objects.exists()
