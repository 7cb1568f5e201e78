"""Notices in the portal, and their copies by e-mail. E-mails are plain text."""

import logging
from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.db.models import QuerySet

from consortia import outbox
from consortia.models import Consortium, Letter, Membership, Notice

logger = logging.getLogger(__name__)


def admins(consortium: Consortium) -> QuerySet[User]:
    return User.objects.filter(memberships__consortium=consortium, memberships__role=Membership.Role.ADMIN)


def tell(users: Iterable[User], text: str, path: str, mail: bool = True) -> None:
    told = set(users)
    Notice.objects.bulk_create(Notice(user=user, text=text, path=path) for user in told)
    for user in told if mail else ():
        write(user.email, text, f"{text}.\n\n{settings.PUBLIC_URL}{path}")


def write(recipient: str, subject: str, body: str) -> None:
    if settings.SENDS_MAIL:
        Letter.objects.create(recipient=recipient, subject=" ".join(subject.split())[:180], body=body)


def send_due() -> None:
    for letter in outbox.claim(Letter):
        try:
            send_mail(settings.ACCOUNT_EMAIL_SUBJECT_PREFIX + letter.subject, letter.body, None, [letter.recipient])
        except (OSError, ValueError) as error:
            logger.warning("An e-mail was not sent: %s", type(error).__name__)
            if letter.due:
                continue
        letter.delete()
