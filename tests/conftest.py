import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.desk import Desk  # noqa: E402
from tests.support.episodes import desk_messages, write_episode  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_outside_router(monkeypatch):
    for name in ("ZENOH_CONNECT", "ZENOH_CONFIG", "HEX_PTP_CLOCK", "HEX_FLOW_REMAP"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def bare_desk(tmp_path):
    """With no router yet."""
    desk = Desk(tmp_path / "takes")
    yield desk
    desk.close()


@pytest.fixture
def desk(bare_desk):
    bare_desk.start_router()
    bare_desk.connect()
    return bare_desk


@pytest.fixture
def episode_path(tmp_path):
    return write_episode(tmp_path / "takes", desk_messages(), task="stack cups")
