import contextlib

import pytest

from tests.support.console import Console
from tests.support.page import DESKTOP, browser
from tests.support.peers import Namespace
from tests.support.processes import cli


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(600))


@pytest.fixture
def network():
    namespace = Namespace()
    yield namespace
    namespace.close()


@pytest.fixture(scope="module")
def one_browser():
    with browser() as page:
        yield page


@pytest.fixture
def page(one_browser):
    one_browser.resize(DESKTOP)
    yield one_browser
    one_browser.driver.get("about:blank")
    assert one_browser.script_errors() == []


@pytest.fixture
def takes(tmp_path):
    (tmp_path / "my takes").mkdir()
    return tmp_path / "my takes"


@pytest.fixture
def serve(takes):
    """Gives the page's address."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Console(takes)).url


@pytest.fixture(params=["served", "report"])
def publish(request, takes, serve):
    def report():
        assert cli("report", takes, "--out", takes.parent / "page", "--jobs", 1).code == 0
        return (takes.parent / "page/index.html").as_uri()

    return serve if request.param == "served" else report
