"""Links that the portal's operator passes on by hand."""

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.urls import reverse

from computations.errors import BadInput
from consortia import audit, invitations
from consortia.models import Site


def link_for(email: str, steward_of: str | None = None) -> str:
    try:
        validate_email(email)
    except ValidationError:
        raise BadInput(f"{email} is not an e-mail address") from None
    if steward_of:
        if (site := Site.objects.filter(name=steward_of).first()) is None:
            raise BadInput(f"the portal has no site {steward_of}")
        audit.record(None, f"The portal's operator invited {email} as a steward", site=site)
        return invitations.issue(email, site=site, role="steward").link
    if (user := User.objects.filter(email__iexact=email).first()) is None:
        return invitations.issue(email).link
    key = {"uidb36": user_pk_to_url_str(user), "key": default_token_generator.make_token(user)}
    return settings.PUBLIC_URL + reverse("account_reset_password_from_key", kwargs=key)
