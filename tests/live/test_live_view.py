import io
import json
import re
import socket
import time

import numpy as np
import psutil
import pytest
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from PIL import Image

from hex_flow_node_data import Episode, import_bag
from tests.support import cases, wire
from tests.support.desk import File
from tests.support.episodes import OFFSET_NS, START_NS, desk_messages, write_episode
from tests.support.processes import ROOT, until
from tests.support.viewer import Viewer


def pixels(data):
    return np.array(Image.open(io.BytesIO(CompressedImage.FromString(data).data)))


def live_recorder(desk, **settings):
    node = desk.recorder(FOXGLOVE_ENABLE="yes", FOXGLOVE_PORT=0, **settings)
    return node, node.expect(r"ws://\S+").group()


def test_a_viewer_sees_states_colour_depth_and_status_while_idle(desk):
    _, url = live_recorder(desk, STATE_FORMAT="flatbuffer")
    desk.keep_sending("left_arm_state", lambda _: wire.arm_state(3), 50)
    desk.keep_sending("head_color", lambda _: wire.image(1, wire.picture(1)), 20)
    desk.keep_sending("head_depth", lambda _: wire.image(1, wire.depths(1)), 20)
    with Viewer(url) as viewer:
        viewer.subscribe("left_arm_state", "head_color", "head_depth", "head_depth_cmap", "status")
        assert viewer.info["capabilities"] == ["time"], "the port must stay read-only"
        schema = json.loads(viewer.channels["left_arm_state"]["schema"])
        assert schema["properties"]["jnt_pos"] == {"type": "array", "items": {"type": "number"}}
        assert json.loads(viewer.next("left_arm_state")[1])["jnt_pos"][0] == 1.0
        assert wire.close_to(pixels(viewer.next("head_color")[1]), wire.picture(1))
        assert np.array_equal(pixels(viewer.next("head_depth")[1]), wire.depths(1))
        assert pixels(viewer.next("head_depth_cmap")[1]).shape == (48, 64, 3)
        assert json.loads(viewer.next("status")[1])["state"] == "idle"


def test_a_json_topic_appears_with_its_first_good_message(desk):
    _, url = live_recorder(desk, topics=["force"], TOPIC_TYPES={"force": "json"})
    with Viewer(url) as viewer:
        desk.put("force", b"not JSON")
        desk.keep_sending("force", lambda _: json.dumps({"ts_ns": 5, "newtons": [0, 9.8]}), 50)
        viewer.subscribe("force")
        schema = json.loads(viewer.channels["force"]["schema"])
        assert schema["properties"]["newtons"] == {"type": "array", "items": {"type": "number"}}
        assert json.loads(viewer.next("force")[1]) == {"timestamp": {"sec": 0, "nsec": 5}, "newtons": [0, 9.8]}


def test_only_watched_topics_are_worked_on(desk):
    spy = """
import os
from hex_flow_node_data.live.view import LiveView
offer = LiveView.offer
LiveView.offer = lambda self, name, data: (os.write(1, f"offered {name}\\n".encode()), offer(self, name, data))
"""
    node, url = live_recorder(desk, patch=spy)
    sent, _ = desk.keep_sending("head_depth", lambda _: wire.image(1, wire.depths(1)), 50)
    desk.keep_sending("left_arm_state", wire.arm_state, 50)
    with Viewer(url) as viewer:
        viewer.subscribe("left_arm_state")
        node.expect("offered left_arm_state")
        until(lambda: len(sent) > 20)
    assert "offered head_depth" not in node.output


def test_a_busy_port_is_a_warning_and_recording_goes_on(desk):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        node = desk.recorder(FOXGLOVE_ENABLE="yes", FOXGLOVE_PORT=busy.getsockname()[1])
    desk.toggle(True)
    desk.put("left_arm_state", wire.arm_state(1))
    desk.toggle(False)
    assert desk.episode().stamps() == [1]
    assert "warning: cannot serve Foxglove" in node.output and "the port is in use" in node.output


@pytest.mark.slow
def test_stalled_and_reconnecting_viewers_cost_no_message_and_no_hang(desk):
    node, url = live_recorder(desk)
    noise = wire.image(1, np.random.default_rng(0).integers(0, 255, (480, 640, 3), np.uint8))
    before = psutil.Process(node.pid).memory_info().rss
    desk.toggle(True)
    with Viewer(url, max_queue=1, ping_interval=None) as stalled:
        stalled.subscribe("head_color", "left_arm_state")
        frames, stop_frames = desk.keep_sending("head_color", lambda _: noise, 40)
        states, stop_states = desk.keep_sending("left_arm_state", wire.arm_state, 200)
        while len(frames) < 130:  # 18 MB of previews: more than the sockets hold
            with Viewer(url) as restless:
                restless.subscribe("head_color")
                restless.next("head_color")
        stop_frames.set(), stop_states.set()
        until(lambda: time.monotonic() > max(frames[-1], states[-1]) + 0.3)
        desk.ask(op="label", note="all sent")
        assert psutil.Process(node.pid).memory_info().rss - before < 200 * 2**20
        started = time.monotonic()
        assert node.stop() == 0
        assert time.monotonic() - started < 3
    file = File(desk.folder / "episode_000001.mcap")
    assert (file.stamps(), len(file.messages["head_color"])) == (list(range(len(states))), len(frames))


def test_view_plays_the_newest_episode_and_follows_the_viewers_controls(bare_desk):
    write_episode(bare_desk.folder, desk_messages(0.1)[:3])
    write_episode(bare_desk.folder, desk_messages(3), "flatbuffer")
    node = bare_desk.run("hex-flow-data", "view", "--port", 0, "--loop", cwd=bare_desk.folder)
    with Viewer(node.expect(r"(ws://\S+).*episode_000002").group(1)) as viewer:
        viewer.subscribe("left_arm_state", "head_depth_cmap")
        first_ns, data = viewer.next("left_arm_state")
        assert (first_ns, json.loads(data)["timestamp"]) == (OFFSET_NS + START_NS + 10**6, {"sec": 500, "nsec": 0})
        assert pixels(viewer.next("head_depth_cmap")[1]).shape == (48, 64, 3)
        viewer.control(playing=True, speed=2, seek_ns=first_ns + 2_800_000_000)
        times = [viewer.next("left_arm_state")[0] - first_ns for _ in range(200)]
    jump = int(np.argmax(np.diff(times, prepend=0)))
    assert times[jump : jump + 21] == [*range(2_800_000_000, 3_000_000_000, 10_000_000), 0]
    assert node.stop() == 0


def test_view_draws_imported_frames_and_poses_and_gives_no_topic_a_ros_types_name(bare_desk, tmp_path):
    def sent(topic, child, t):
        return t, topic, cases.msg("tf2_msgs/TFMessage", [cases.transform(t, child, 0.5)])

    turned = cases.msg("geometry_msgs/Quaternion", 0.0, 0.0, 1.0, 0.0)
    pose = cases.msg("geometry_msgs/Pose", cases.msg("geometry_msgs/Point", 1.0, 2.0, 3.0), turned)
    rows = [sent("/tf", child, t) for t in cases.ticks(20, 3) for child in ("tool", "marker")]
    rows += [
        (t, "/goal", cases.msg("geometry_msgs/PoseStamped", cases.header(t, "map"), pose)) for t in cases.ticks(20)
    ]
    cases.write(tmp_path / "bag", [sent("/tf_static", "cam", 0), *rows])
    path = import_bag(tmp_path / "bag", bare_desk.folder)
    node = bare_desk.run("hex-flow-data", "view", path, "--port", 0)
    with Viewer(node.expect(r"open (ws://\S+)").group(1)) as viewer:

        def drawn(topic):
            transform = json.loads(viewer.next(topic)[1])
            return [transform[name] for name in ("parent_frame_id", "child_frame_id", "translation", "rotation")]

        viewer.subscribe("/tf_tf", "/tf_static_tf", "/goal_tf")
        assert drawn("/goal_tf") == ["map", "goal", {"x": 1, "y": 2, "z": 3}, {"x": 0, "y": 0, "z": 1, "w": 0}]
        assert {tuple(drawn("/tf_tf")[:2]) for _ in range(4)} == {("base", "tool"), ("base", "marker")}
        assert drawn("/tf_static_tf")[:2] == ["base", "cam"], "its one message is past"
        assert "press play" not in node.expect("the episode has ended.*\n").group()
    topics = ("/tf", "/tf_static", "/goal")
    stored = {schema.name for schema in File(path).summary.schemas.values()}
    assert (
        {viewer.channels[topic]["schemaName"] for topic in topics} == {f"{topic} as JSON" for topic in topics} <= stored
    )
    assert Episode(path).topics["/tf"].type == "tf2_msgs/msg/TFMessage"


def test_both_layouts_show_the_same_topics_and_the_current_one_has_nothing_that_current_viewers_reject():
    old, new = ((ROOT / f"example/{name}_layout.json").read_text() for name in ("foxglove", "current_viewers"))
    topics = r'"(?:cameraTopic|imageTopic|value|topicPath)": "(.*)"'
    assert re.findall(topics, old) == re.findall(topics, new) != []
    assert set(re.findall(r'"(\w+!\w+)"', new)) == json.loads(new)["configById"].keys()
    assert "ImageViewPanel" not in new and "followingViewWidth" not in new


@pytest.mark.slow
def test_a_seek_while_paused_shows_that_moment(bare_desk):
    path = write_episode(bare_desk.folder, desk_messages(30))
    url = bare_desk.run("hex-flow-data", "view", path, "--port", 0).expect(r"open (ws://\S+)").group(1)
    with Viewer(url) as viewer:
        viewer.subscribe("left_arm_state")
        wanted_ns = viewer.next("left_arm_state")[0] + 25 * 10**9
        viewer.control(playing=False, seek_ns=wanted_ns)
        until(lambda: viewer.next("left_arm_state")[0] == wanted_ns)
