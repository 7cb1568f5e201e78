"""Every installed computation passes the common checks on its example in tests/examples."""

import importlib

import pytest

from computations.catalogue import computation_names
from workers.simulator.checks import CHECKS


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("name", computation_names())
def test_common_check(name, check, tmp_path):
    example = importlib.import_module(f"tests.examples.{name.replace('-', '_')}").example()
    assert example.steps[-1]["computation"] == name
    check(example, tmp_path)
