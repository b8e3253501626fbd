"""The live view's server in this process, with real sockets."""

import json
import struct
import time

import pytest
from websockets.exceptions import InvalidStatus

from hex_flow_node_data.live.origins import is_admitted
from hex_flow_node_data.live.server import Server
from hex_flow_node_data.live.view import LiveView
from hex_flow_node_data.messages.images.frames import from_pixels
from hex_flow_node_data.messages.json.schema import inferred_schema
from hex_flow_node_data.messages.spec import Decoding, Role, TopicSpec, spec_of_table
from hex_flow_node_data.messages.stored import Encoded, json_encoding
from hex_flow_node_data.messages.topics import builtin_table
from hex_flow_node_data.ros.mapping import TopicMapping
from hex_flow_node_data.ros.types import CdrDecoder
from tests.support import bags, cases, wire
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import until
from tests.support.viewer import Viewer

ENCODING = json_encoding("Value", inferred_schema({"x": 1.0}))


@pytest.fixture
def server():
    server = Server("test", "127.0.0.1", 0)
    yield server
    server.close()


@pytest.mark.parametrize("subprotocol", ["foxglove.sdk.v1", "foxglove.websocket.v1"])
def test_both_generations_of_viewers_get_messages_in_order_whatever_else_they_ask(server, subprotocol):
    outlet = server.outlet("value", ENCODING)
    with Viewer(server.url, subprotocol) as viewer:
        for junk in ("{", "[]", '{"op": "getParameters"}', '{"op": "subscribe", "subscriptions": [1]}', b"", b"\x01"):
            viewer.socket.send(junk)
        viewer.subscribe("value")
        until(lambda: outlet.watched)
        for number in range(500):
            outlet.send(b"%d" % number, number)
        assert [viewer.next("value") for _ in range(500)] == [(number, b"%d" % number) for number in range(500)]
        viewer.socket.send('{"op": "unsubscribe", "subscriptionIds": [0]}')
        until(lambda: not outlet.watched)
        assert viewer.socket.subprotocol == subprotocol


def test_a_viewer_that_stamps_by_the_servers_time_gets_each_message_at_its_own_and_no_step_back(server):
    outlet, camera = server.outlet("value", ENCODING), server.outlet("camera", ENCODING, newest_only=True)
    times_ns = [10**9 + number * 10**7 for number in range(100)]
    with Viewer(server.url) as viewer:
        viewer.subscribe("value", "camera")
        until(lambda: outlet.watched)
        for time_ns in times_ns:
            outlet.send(b"1", time_ns)
            camera.send(b"late", time_ns - 30_000_000)
            server.tell_time(time_ns + 15_000_000)  # ahead of the next message, which is under way
        assert [viewer.next("value") and viewer.times[-1] for _ in times_ns] == times_ns
        assert viewer.times == times_ns
        server.tell_time(10**9, now=True)
        outlet.send(b"1", 10**9)
        assert viewer.next("value")[0] == viewer.times[-1] == 10**9


def test_nothing_is_encoded_for_a_stalled_viewer_and_it_wakes_to_the_newest(server):
    outlet = server.outlet("camera", ENCODING, newest_only=True)
    with Viewer(server.url, max_queue=1, ping_interval=None) as viewer:
        viewer.subscribe("camera")
        until(lambda: outlet.watched)
        until(lambda: outlet.send(bytes(2**20), 1) or not outlet.watched)
        for number in range(2, 200):
            outlet.send(struct.pack("I", number), number)
        assert until(lambda: (time_ns := viewer.next("camera")[0]) > 1 and time_ns) == 199
        until(lambda: outlet.watched)


ADMITTED = """file:// package://foxglove http://localhost:8080 http://127.0.0.1:3000 http://[::1]:8080 http://192.168.1.20
https://10.0.0.5:8443 http://100.100.1.1 http://labpc:8080 http://desk.local https://app.foxglove.dev
https://lichtblick-suite.github.io"""
REFUSED = """null https://example.com http://app.foxglove.dev https://app.foxglove.dev.example.com http://8.8.8.8
http://localhost.example.com http://192.168.1.20.example.com https://other.github.io chrome-extension://abc http://["""


def test_which_pages_are_admitted_by_default():
    assert is_admitted(None)
    assert [origin for origin in (ADMITTED + " " + REFUSED).split() if is_admitted(origin)] == ADMITTED.split()


@pytest.mark.parametrize("entry", ["https://lab.example", "HTTPS://Lab.example:443/view?x", "lab.example"])
def test_an_origin_may_be_written_as_people_do(entry):
    assert is_admitted("https://lab.example", [entry]) and not is_admitted("https://lab.example.com", [entry])
    assert is_admitted("http://lab.example:81", [entry]) == (entry == "lab.example")


@pytest.mark.parametrize("program", ["view", "recorder"])
def test_a_foreign_page_is_refused_with_the_name_of_the_setting(desk, program):
    setting = {"FOXGLOVE_ORIGINS": "https://lab.example"}
    if program == "view":
        node = desk.run("hex-flow-data", "view", write_episode(desk.folder, desk_messages(0.2)), "--port", 0, **setting)
    else:
        node = desk.recorder(FOXGLOVE_ENABLE="yes", FOXGLOVE_PORT=0, **setting)
    url = node.expect(r"(ws://\S+) ").group(1)
    with pytest.raises(InvalidStatus, match="403"):
        Viewer(url, origin="https://example.com")
    node.expect(r"warning: .*https://example\.com.*FOXGLOVE_ORIGINS")
    with Viewer(url, origin="https://lab.example") as viewer:
        viewer.subscribe("left_arm_state_tf")
        assert viewer.channels["left_arm_state_tf"]["schemaName"] == "foxglove.FrameTransform"


def test_a_pose_becomes_a_transform_and_a_broken_one_is_left_out(server):
    live = LiveView(server, [spec_of_table("obj_pose", builtin_table("HexPoseState"))], time.time_ns)
    with Viewer(server.url) as viewer:
        viewer.subscribe("obj_pose", "obj_pose_tf")
        until(lambda: live.watched)
        for quaternion in ([], [0, 0, 0, 0], [float("nan")] * 4, [0, 0, 0, 2]):
            live.offer("obj_pose", wire.message("HexPoseState", ts_ns=1, pose_pos=[1, 2, 3], pose_quat=quaternion))
        time_ns, data = viewer.next("obj_pose_tf")
    assert json.loads(data) == {
        "timestamp": {"sec": time_ns // 10**9, "nsec": time_ns % 10**9},
        "parent_frame_id": "world",
        "child_frame_id": "obj_pose",
        "translation": {"x": 1, "y": 2, "z": 3},
        "rotation": {"w": 0, "x": 0, "y": 0, "z": 1},
    }


def test_static_ros_frames_from_before_the_view_began_reach_a_viewer_that_comes_later(server):
    kind = "tf2_msgs/msg/TFMessage"
    mapping = TopicMapping("/tf_static", CdrDecoder(kind))
    messages = [cases.msg("tf2_msgs/TFMessage", [cases.transform(0, child, 1.0)]) for child in ("cam", "tool")]
    payloads = [bytes(bags.store().serialize_cdr(message, kind)) for message in messages]
    LiveView(server, [], time.time_ns).add_values(lambda: mapping.spec, mapping.values, lambda: payloads)
    with Viewer(server.url) as viewer:
        viewer.subscribe("/tf_static_tf")
        drawn = [json.loads(viewer.next("/tf_static_tf")[1]) for _ in payloads]
    assert {(item["parent_frame_id"], item["child_frame_id"]) for item in drawn} == {("base", "cam"), ("base", "tool")}


def test_topics_that_come_late_are_shown_by_their_roles(server):
    live = LiveView(server, [], time.time_ns)
    with Viewer(server.url) as viewer:
        live.add_camera(TopicSpec("/range", Role.DEPTH, Decoding.IMAGE), lambda pixels: from_pixels(1, pixels))
        live.add_values(
            lambda: TopicSpec("/force", Role.OTHER, Decoding.JSON), lambda x: Encoded(ENCODING, b'{"x": %d}' % x)
        )
        until(lambda: live.watched == {"/force"})
        live.offer("/force", 1)
        until(lambda: not live.watched)
        viewer.subscribe("/range_cmap", "/force")
        until(lambda: live.watched == {"/range", "/force"})
        live.offer("/force", 2)
        assert viewer.next("/force")[1] == b'{"x": 2}'
        live.offer("/range", wire.depths(1))
        assert b"jpeg" in viewer.next("/range_cmap")[1]


def test_a_matrix_is_left_out_of_a_schema_and_its_neighbours_are_not():
    schema = json.loads(inferred_schema({"k": [[1, 2]], "parts": [{"k": [[[1]]], "v": [1]}]}))
    assert list(schema["properties"]) == ["timestamp", "parts"]
    assert list(schema["properties"]["parts"]["items"]["properties"]) == ["v"]
