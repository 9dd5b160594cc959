"""The package loads its public names lazily, so a wrong home for one shows only when that name is asked for."""

import pytest

import pytest_maremark


@pytest.mark.parametrize("name", pytest_maremark.__all__)
def test_each_public_name_loads(name):
    assert getattr(pytest_maremark, name).__name__ == name
