"""The order of the suite."""

import pytest


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The sweeps go first. Each compiles a program of its own, and last, they would keep all other workers waiting."""
    items.sort(key=lambda item: not item.path.match("conformance/suite/test_sweep*.py"))
