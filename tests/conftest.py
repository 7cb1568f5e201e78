import csv
import os
from pathlib import Path

import pytest

from portal.cli import main

SHARED = Path(os.environ.get("COMMISSURE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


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
