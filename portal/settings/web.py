"""Apps, pages, accounts and the REST API. docs/portal.md lists the variables that are read here."""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

from computations import VERSION
from portal.settings.services import IS_LOCAL, PUBLIC_URL, REDIS_URL

_portal = Path(__file__).parents[1]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.humanize",  # allauth's passkey pages use it
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "consortia",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "portal.headers.protective_headers",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "portal.urls"
# A wheel carries the templates inside the package; a checkout has them at its top.
TEMPLATE_FOLDER = _portal / "templates" if (_portal / "templates").is_dir() else _portal.parent / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATE_FOLDER],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "consortia.pages.tags"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
CSRF_FAILURE_VIEW = "consortia.pages.failures.stale_form"
USE_I18N = False
STATIC_URL = "/static/"
STATICFILES_DIRS = [_portal / "static"]
WHITENOISE_USE_FINDERS = True
CHANNEL_LAYERS = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
}
# Sign-in attempts are counted here, so that the limits hold across web processes.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}}

REQUEST_BYTES = DATA_UPLOAD_MAX_MEMORY_SIZE = 2**21
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000
ATTACHMENT_BYTES = int(os.environ.get("COMMISSURE_ATTACHMENT_BYTES", 2**28))
WEB_REQUESTS_PER_SECOND = int(os.environ.get("COMMISSURE_WEB_REQUESTS_PER_SECOND", 100))
WEBHOOK_NETWORKS = os.environ.get("COMMISSURE_WEBHOOK_NETWORKS", "").replace(",", " ").split()

_mail = urlsplit(os.environ.get("COMMISSURE_MAIL_URL", ""))
SENDS_MAIL = bool(_mail.hostname)
EMAIL_BACKEND = f"django.core.mail.backends.{'smtp' if SENDS_MAIL else 'dummy'}.EmailBackend"
EMAIL_USE_SSL, EMAIL_USE_TLS = _mail.scheme == "smtps", _mail.scheme not in ("smtps", "smtp+plain")
EMAIL_HOST, EMAIL_PORT = _mail.hostname, _mail.port or (465 if EMAIL_USE_SSL else 587)
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = unquote(_mail.username or ""), unquote(_mail.password or "")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = os.environ.get("COMMISSURE_MAIL_FROM", f"commissure@{urlsplit(PUBLIC_URL).hostname}")

OPEN_SIGNUP = SENDS_MAIL and os.environ.get("COMMISSURE_SIGNUP") == "open"
LOGIN_URL, LOGIN_REDIRECT_URL = "account_login", "home"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ACCOUNT_ADAPTER = "portal.accounts.adapters.Accounts"
ACCOUNT_FORMS = {"signup": "portal.accounts.forms.Signup"}
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_EMAIL_VERIFICATION = "mandatory"
ACCOUNT_CHANGE_EMAIL = ACCOUNT_EMAIL_NOTIFICATIONS = ACCOUNT_REAUTHENTICATION_REQUIRED = True
ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Commissure] "
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_PASSKEY_LOGIN_ENABLED = True
MFA_TOTP_ISSUER = "Commissure"
MFA_TOTP_TOLERANCE = 1
MFA_WEBAUTHN_ALLOW_INSECURE_ORIGIN = IS_LOCAL
SOCIALACCOUNT_ADAPTER = "portal.accounts.adapters.ProviderAccounts"
if OIDC_URL := os.environ.get("COMMISSURE_OIDC_URL", ""):
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
    _provider = {
        "provider_id": "institution",
        "name": os.environ.get("COMMISSURE_OIDC_NAME", "your institution"),
        "client_id": os.environ["COMMISSURE_OIDC_CLIENT_ID"],
        "secret": os.environ["COMMISSURE_OIDC_SECRET"],
        "settings": {"server_url": OIDC_URL},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider], "OAUTH_PKCE_ENABLED": True}}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "consortia.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "consortia.api.errors.handle",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Commissure",
    "VERSION": VERSION,
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [],
}
