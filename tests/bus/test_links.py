import json
import sys
import time
from contextlib import closing

import pytest
import zenoh

from hex_flow_node_data.bus import tuning
from hex_flow_node_data.bus.config import configured
from hex_flow_node_data.bus.link_order import Link, Merger
from hex_flow_node_data.bus.session import Bus
from tests.support.desk import config
from tests.support.processes import ROOT, until
from tests.support.routers import as_ordinary_user, start_our_router

RISKS = """
import sys
from hex_flow_node_data.bus.session import Bus
bus = Bus("asker", [sys.argv[1]])
bus.start(), bus.wait_for_router(20), print(bus.loss_risks())
"""
FILE_ROUTER = """
import json, sys, time, zenoh
config = zenoh.Config.from_file(sys.argv[1])
config.insert_json5("listen/endpoints", json.dumps([sys.argv[2]]))
config.insert_json5("scouting/multicast/enabled", "false")
session = zenoh.open(config)
print("routing", flush=True)
time.sleep(3600)
"""


@pytest.mark.parametrize(
    ("name", "mode", "entries"), [("router", "router", "ROUTING"), ("publisher", "client", "SENDING")]
)
def test_the_shipped_configurations_equal_ours(name, mode, entries):
    ours = configured({"mode": mode, **getattr(tuning, entries)}, zenoh.Config())
    assert json.loads(str(zenoh.Config.from_file(ROOT / f"example/zenoh_{name}.json5"))) == json.loads(str(ours))


@pytest.mark.parametrize("router", ["default", "ours", "shipped"])
def test_an_ordinary_user_is_told_what_makes_loss_likely(bare_desk, router):
    desk = bare_desk
    if router == "shipped":
        desk.run(sys.executable, "-c", FILE_ROUTER, ROOT / "example/zenoh_router.json5", desk.endpoint).expect(
            "routing"
        )
    else:
        start_our_router(desk) if router == "ours" else desk.start_router()
    asker = desk.run(*as_ordinary_user(), sys.executable, "-c", RISKS, desk.endpoint)
    asker.expect(r"ulimit -l.*\]")
    assert ("zenoh_router.json5" in asker.output) == (router == "default")


@pytest.mark.parametrize("slow", ["frame", "state"])
def test_a_barrier_and_a_query_keep_their_place_when_one_link_lags(desk, slow):
    heard = []

    def keep(sample):
        name = str(sample.key_expr).removeprefix("robot/")
        time.sleep(0.03 if name == slow else 0)
        heard.append(name)

    with closing(Bus("two links", [desk.endpoint])) as bus:
        bus.subscribe("robot/frame", keep, bulk=True)
        bus.subscribe("robot/state", keep)
        bus.subscribe("robot/edge", keep, barrier=True)
        bus.answer("robot/count", lambda _: str(len(heard)).encode())
        bus.start(), bus.wait_for_router(20)
        for name in [*["frame", "state"] * 8, "edge"] * 2 + ["frame", "state"] * 8:
            desk.put(name, bytes(2000 if name == "frame" else 10))
        assert desk.ask("robot/count") == 50
    assert [index for index, name in enumerate(heard) if name == "edge"] == [16, 33]
    assert heard[:16].count("frame") == heard[17:33].count("frame") == 8
    assert heard[:16] != ["frame", "state"] * 8, "the fast link did not wait for the slow one"


@pytest.mark.parametrize(("link", "expected"), [(Link.MAIN, ["start", "after"]), (Link.BULK, ["after"])])
def test_a_barrier_whose_other_copy_was_dropped_does_not_hold_its_link_for_ever(link, expected):
    heard = []
    merger = Merger(lambda _: None)
    merger.in_order(link, heard.append, barrier=True)("start")
    merger.in_order(link, heard.append, barrier=False)("after")
    until(lambda: heard == expected)
    for each in Link:
        merger.in_order(each, heard.append, barrier=True)("stop")
    assert heard == [*expected, "stop"]


def test_a_configuration_with_an_id_gets_by_with_one_link(desk, tmp_path):
    (tmp_path / "zenoh.json5").write_text(json.dumps(json.loads(config("client", desk.endpoint)) | {"id": "abc123"}))
    heard = []
    with closing(Bus("one link", config=tmp_path / "zenoh.json5")) as bus:
        bus.subscribe("robot/frame", lambda _: heard.append("frame"), bulk=True)
        bus.subscribe("robot/edge", lambda _: heard.append("edge"), barrier=True)
        bus.start(), bus.wait_for_router(20)
        desk.session.put("robot/frame", b""), desk.session.put("robot/edge", b"")  # a new publisher may not match yet
        until(lambda: heard == ["frame", "edge"], what=lambda: heard)


def test_catching_up_waits_for_a_backlog_of_large_frames(desk):
    heard = []
    with closing(Bus("slow", [desk.endpoint])) as bus:
        bus.subscribe("robot/frame", lambda _: (time.sleep(0.01), heard.append(1)), bulk=True)
        bus.start(), bus.wait_for_router(20)
        for _ in range(30):
            desk.put("frame", bytes(900_000))
        desk.settle()
        bus.catch_up(20)
        assert len(heard) == 30
