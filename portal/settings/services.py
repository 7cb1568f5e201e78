"""The address, database, Redis, file store and limits that the portal and the aggregator share."""

import os
from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from portal.centre import centre_home, kept_secret, private_redis_url

HOME = centre_home()
SECRET_KEY = os.environ.get("COMMISSURE_SECRET_KEY") or kept_secret(HOME / "secret.key")
DEBUG = False
USE_TZ = True
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

PUBLIC_URL = (os.environ.get("COMMISSURE_URL") or "http://127.0.0.1:8000").rstrip("/")
_host = urlsplit(PUBLIC_URL).hostname or ""
IS_LOCAL = _host in ("127.0.0.1", "localhost", "::1")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"] if IS_LOCAL else [_host]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https://")
SECURE_HSTS_SECONDS = 365 * 86400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = SECURE_SSL_REDIRECT

_database: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME / "portal.sqlite3",
    "OPTIONS": {
        # With WAL alone, a transaction that reads before it writes fails instead of waiting.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    },
}
_database_url = os.environ.get("COMMISSURE_DATABASE_URL")
DATABASES = {"default": dj_database_url.parse(_database_url) if _database_url else _database}

REDIS_URL = os.environ.get("COMMISSURE_REDIS_URL") or private_redis_url(HOME)
STORE_URL = os.environ.get("COMMISSURE_STORE") or str(HOME / "store")

APPROVAL_DEADLINE_SECONDS = float(os.environ.get("COMMISSURE_APPROVAL_DEADLINE_SECONDS") or 14 * 86400)
ROUND_DEADLINE_SECONDS = float(os.environ.get("COMMISSURE_ROUND_DEADLINE_SECONDS") or 86400)
SITE_UPLOAD_BYTES = int(os.environ.get("COMMISSURE_SITE_UPLOAD_BYTES") or 2**31)
SITE_REQUESTS_PER_SECOND = int(os.environ.get("COMMISSURE_SITE_REQUESTS_PER_SECOND") or 2000)
METRICS_TOKEN = os.environ.get("COMMISSURE_METRICS_TOKEN", "")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "workers.protocol.logs.JsonLines"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {name: {"level": "INFO"} for name in ("consortia", "portal", "workers")},
}
