import pytest

from tests.support.peers import Namespace


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(600))


@pytest.fixture
def network():
    namespace = Namespace()
    yield namespace
    namespace.close()
