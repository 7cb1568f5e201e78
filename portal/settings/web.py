"""Apps, pages, accounts and the REST API."""

from pathlib import Path

from portal.settings.services import REDIS_URL

_portal = Path(__file__).parents[1]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "consortia",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "portal.urls"
# A wheel carries the templates inside the package; a checkout has them at its top.
TEMPLATE_FOLDER = _portal / "templates" if (_portal / "templates").is_dir() else _portal.parent / "templates"
CHANNEL_LAYERS = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
}
