import csv
import os
from pathlib import Path

import pytest

from portal.cli import main

SHARED = Path(os.environ.get("COMMISSURE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="run database tests on PostgreSQL instead of SQLite")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # A module stays on one worker, since its tests often share processes or a fitted model.
        if not item.get_closest_marker("xdist_group") and item.path.name != "test_common_checks.py":
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
        if {"db", "transactional_db"} & set(item.fixturenames) and not item.get_closest_marker("django_db"):
            item.add_marker(pytest.mark.django_db(transaction="transactional_db" in item.fixturenames))


@pytest.fixture(scope="session")
def redis_url():
    """A real Redis at the address that the settings name."""
    from django.conf import settings

    from portal.local.processes import private_redis

    with private_redis(settings.REDIS_URL, settings.HOME):
        yield settings.REDIS_URL


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, redis_url):
    """Database tests get Redis too, and with --postgresql a real PostgreSQL."""
    if not request.config.getoption("--postgresql"):
        yield
        return
    import dj_database_url
    from django.db import connections

    from tests.services import PostgreSQL

    with PostgreSQL() as server:
        connections.settings["default"].update(dj_database_url.parse(server.url), OPTIONS={})
        connections.settings["default"]["TEST"]["NAME"] = None
        for connection in connections.all(initialized_only=True):
            del connections[connection.alias]
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real public data, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the public test data is absent; name its folder in COMMISSURE_TEST_DATA")
    return SHARED


@pytest.fixture
def commissure(capsys, monkeypatch):
    """Run the command line in this process, and return (exit status, standard output, standard error)."""
    monkeypatch.delenv("COMMISSURE_TRACEBACK", raising=False)

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def read_rows():
    def read(path):
        with open(path, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read
