import pytest

from tests import cast


@pytest.fixture
def world(db):
    return cast.build()


@pytest.fixture
def committed(django_capture_on_commit_callbacks):
    """A block after which what waits for a commit is run."""
    return lambda: django_capture_on_commit_callbacks(execute=True)
