from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.http import HttpRequest

from consortia.invitations import followed_invitation


class Accounts(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.OPEN_SIGNUP or followed_invitation(request) is not None

    def is_email_verified(self, request: HttpRequest, email: str) -> bool:
        """An inviter can copy the link, so it proves an address only where no e-mail could."""
        invitation = followed_invitation(request)
        if invitation is None or invitation.email != email.lower():
            return False
        return invitation.invited_by is None or not settings.SENDS_MAIL

    def get_reauthentication_methods(self, user: Any) -> list[dict[str, Any]]:
        methods = super().get_reauthentication_methods(user)
        return [one for one in methods if settings.SENDS_MAIL or one["id"] != "reauthenticate_by_code"]

    def add_message(
        self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kwargs: Any
    ) -> None:
        if message_template != "account/messages/logged_in.txt":
            super().add_message(request, level, message_template, *args, **kwargs)


class ProviderAccounts(DefaultSocialAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        """The operator chose the provider, and so lets its people in."""
        return True
