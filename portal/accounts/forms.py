from typing import Any

from allauth.account.forms import SignupForm
from allauth.core import context
from django import forms
from django.conf import settings

from consortia.invitations import followed_invitation


class Signup(SignupForm):
    first_name = forms.CharField(label="Your name", max_length=150)
    field_order = ["first_name", "email", "password1"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if invitation := followed_invitation(context.request):
            self.initial["email"] = invitation.email
            self.fields["email"].disabled = not settings.OPEN_SIGNUP
