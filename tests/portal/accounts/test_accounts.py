import os
import re
import subprocess
import sys
import time

import pytest
from allauth.mfa.totp.internal.auth import hotp_value
from django.contrib.auth.models import User
from django.core.cache import cache
from django.test import Client

from consortia import invitations
from portal.accounts.links import link_for
from portal.local import seeding

PASSWORD = "a long and unusual phrase"


@pytest.fixture(autouse=True)
def fresh_limits(db):
    for key in cache._cache.get_client().scan_iter("*allauth*"):
        cache._cache.get_client().delete(key)


def sign_up(client, email):
    return client.post("/accounts/signup/", {"first_name": "A", "email": email, "password1": PASSWORD})


def sign_in(client, email, password=PASSWORD):
    return client.post("/accounts/login/", {"login": email, "password": password})


def is_signed_in(client):
    return client.get("/").status_code == 200


def test_without_mail_the_operator_s_link_opens_the_first_account_and_later_resets_it(client):
    assert "by invitation" in sign_up(client, "first@example.org").text and not User.objects.exists()
    link = link_for("first@example.org")
    client.get(link)
    sign_up(client, "someone-else@example.org")
    assert is_signed_in(client) and User.objects.get().email == "first@example.org"
    client.get(link)
    assert Client().get(link).status_code == 404
    other = Client()
    form = other.get(link_for("first@example.org")).url
    other.post(form, dict.fromkeys(("password1", "password2"), "another unusual phrase"))
    sign_in(other, "first@example.org", "another unusual phrase")
    assert is_signed_in(other) and not is_signed_in(client)


def test_with_mail_an_invitation_s_link_does_not_prove_the_address(client, settings, mailoutbox):
    settings.SENDS_MAIL = True
    seeding.add_user("admin@example.org", "Admin")
    client.get(invitations.issue("new@example.org", invited_by=User.objects.get()).link)
    sign_up(client, "new@example.org")
    assert not is_signed_in(client)
    client.post(re.search(r"http\S+confirm-email\S+", mailoutbox[0].body)[0])
    assert is_signed_in(client)


def test_sign_up_sign_in_and_reset_do_not_tell_who_has_an_account(settings):
    settings.SENDS_MAIL = settings.OPEN_SIGNUP = True
    seeding.add_user("known@example.org", "Known", PASSWORD)

    def answers(email):
        wrong = re.findall(r"errorlist.*?</ul>", sign_in(Client(), email, "not the password").text)
        return wrong, Client().post("/accounts/password/reset/", {"email": email}).url, sign_up(Client(), email).url

    assert answers("known@example.org") == answers("unknown@example.org")


def test_guessing_passwords_is_stopped(client):
    seeding.add_user("known@example.org", "Known", PASSWORD)
    for attempt in range(6):
        sign_in(client, "known@example.org", f"guess {attempt}")
    assert "Too many failed" in sign_in(client, "known@example.org").text and not is_signed_in(client)


def test_a_second_factor_is_asked_for_once_it_is_set_up(client):
    seeding.add_user("known@example.org", "Known", PASSWORD)
    sign_in(client, "known@example.org")
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
    client.post("/accounts/2fa/totp/activate/", {"code": f"{hotp_value(secret, int(time.time()) // 30):06}"})
    other = Client()
    assert sign_in(other, "known@example.org").url == "/accounts/2fa/authenticate/" and not is_signed_in(other)


@pytest.mark.parametrize("mail", [True, False])
def test_only_a_portal_with_mail_offers_to_send_any(client, settings, mail):
    settings.SENDS_MAIL = mail
    seeding.add_user("known@example.org", "Known", PASSWORD)
    sign_in(client, "known@example.org")
    offers = {"password/reset": 'name="email"', "email": 'name="email"', "reauthenticate": "sign-in code"}
    assert [words in client.get(f"/accounts/{page}/").text for page, words in offers.items()] == [mail] * 3


def test_a_deployment_with_https_mail_and_an_identity_provider_passes_django_s_checks(tmp_path):
    names = {"URL": "https://portal.example", "HOME": str(tmp_path), "MAIL_URL": "smtp://mail.example"}
    names |= {"OIDC_URL": "https://id.example", "OIDC_CLIENT_ID": "a", "OIDC_SECRET": "b"}
    environment = os.environ | {f"COMMISSURE_{name}": value for name, value in names.items()}
    script = (
        "import django, django.urls, django.core.management as m; django.setup();"
        "m.call_command('check', deploy=True, fail_level='WARNING');"
        "print(django.urls.reverse('openid_connect_callback', args=['institution']))"
    )
    environment["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "/accounts/oidc/institution/login/callback/" in done.stdout, done.stderr
