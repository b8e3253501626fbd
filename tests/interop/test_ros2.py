"""Live recording from real rclpy publishers, on two releases of ROS 2."""

import json
import signal
import sys
from contextlib import closing

import numpy as np
import pytest

from hex_flow_node_data import Episode, export, import_bag
from hex_flow_node_data.episodes.manifest import topic_counts
from hex_flow_node_data.ros.types import CdrDecoder
from tests.interop.test_lerobot_loader import load
from tests.support import bags, cases
from tests.support.desk import File, config
from tests.support.processes import cli, until
from tests.support.ros import ENDPOINT, Ros

ROBOT = ["/joint_states", "/joint_command", "/cam/image_raw"]
# Most tests need only the release whose messages do not name their publisher.
on_both = pytest.mark.parametrize("ros", ["kilted", "jazzy"], indirect=True)


@pytest.fixture
def ros(request, tmp_path):
    with closing(Ros(getattr(request, "param", "jazzy"), tmp_path / "takes")) as ros:
        yield ros


def errors(path):
    (checked,) = cli("check", path, "--json").json["episodes"]
    return [finding for finding in checked["findings"] if finding["severity"] == "error"]


@on_both
def test_a_robot_is_recorded_checked_and_loaded_by_lerobot(ros, tmp_path):
    ros.robot("arm", "command", "camera", "description", "calibration")
    ros.robot("finger")
    topics = [*ROBOT, "/robot_description", "/cam/camera_info"]
    recorder = ros.command("record", ros.folder, "--ros2", ",".join(topics), "--task", "wave", "--seconds", 3)
    assert recorder.wait() == 0, recorder.output
    episode = ros.episode()
    count = sum(topic.count for topic in episode.topics.values())
    facts = {"mode": "live", "distro": ros.distro, "topics": topics, "message_count": count}
    assert episode.labels["metadata"]["ros2"] == facts
    assert not errors(episode.path) and File(episode.path).adds_up()
    summary = export(ros.folder, tmp_path / "set", "lerobot")
    names = [name.rpartition(".")[2] for name in summary["dimensions"]["observation.state"]]
    samples, _ = load(tmp_path / "set")
    assert sorted(names) == ["elbow", "finger", "shoulder"] and len(samples) > 75
    states = np.array([sample["observation.state"] for sample in samples])
    assert np.isfinite(states).all()
    assert np.median(np.diff(states[:, names.index("shoulder")])) == pytest.approx(1 / 30, abs=0.008)
    np.testing.assert_allclose(samples[9]["observation.images.cam_image_raw"][1][9], (200, 60, 30), atol=8)


@on_both
def test_the_same_messages_by_bag_and_live_read_equal(ros, tmp_path):
    paths = [cases.point(cases.pose_at(t), t) for t in (0.5, 1, 1.5)]
    rows = [
        *cases.joints(names=["j3", "j1", "j2"]),
        *cases.commands(),
        *cases.joints(cases.ticks(20, 2, 1), names=["finger"], at=lambda t: [t]),
        *cases.camera(label="rgb8; jpeg compressed rgb8"),
        *(cases.floats(t, "/gripper/commands", [t, np.inf]) for t in (0.5, 1.5)),
        *(
            (t, "/path", cases.msg("trajectory_msgs/JointTrajectory", cases.header(t), cases.NAMES, paths[:count]))
            for t, count in ((0.1, 3), (1, 2))
        ),
    ]
    cases.write(tmp_path / "bag", rows)
    bag = Episode(import_bag(tmp_path / "bag", ros.folder))
    ros.record(
        """
        from rosbags.rosbag2 import Reader
        from hex_flow_node_data.ros.definitions import message_class
        with Reader(sys.argv[2]) as bag:
            senders = {c.topic: node.create_publisher(message_class(c.msgtype), c.topic, 500) for c in bag.connections}
            with record(folder, ros2_topics=list(senders)):
                for connection, _, data in bag.messages():
                    senders[connection.topic].publish(bytes(data))
                    time.sleep(0.003)
        """,
        tmp_path / "bag",
    )
    live = ros.episode(2)
    assert live.topics.keys() == bag.topics.keys()
    for name, topic in bag.topics.items():
        ours, theirs = live.arrays(name), bag.arrays(name)
        for arrays in (ours, theirs):
            del arrays["arrival_ns"]
            if name == "/gripper/commands":  # it has no header
                del arrays["ts_ns"]
        np.testing.assert_equal(ours, theirs)
        for fact in ("role", "joint_names", "stamped", "on_change"):
            assert getattr(live.topics[name].spec, fact) == getattr(topic.spec, fact)
    assert np.array_equal(live.images("/cam/compressed")[33], bag.images("/cam/compressed")[33])


@on_both
def test_a_mixed_zenoh_and_ros_take_aligns(ros):
    ros.router()
    ros.robot("arm", "camera")
    episode = ros.record(
        """
        import threading, zenoh
        from hex_flow_node_data import encode
        session = zenoh.open(zenoh.Config.from_json5(sys.argv[2]))
        def send():
            while True:  # hex-flow's nodes stamp with the clock since boot, and ROS with Unix time
                session.put("arm", encode("HexArmState", ts_ns=time.perf_counter_ns(), jnt_pos=[angle(time.time_ns())]))
                time.sleep(0.005)
        threading.Thread(target=send, daemon=True).start()
        with record(folder, {"left_arm_state": "arm"}, ros2_topics=["/joint_states", "cam/image_raw"]):
            time.sleep(2)
        os._exit(0)
        """,
        config("client", ENDPOINT),
        ZENOH_CONNECT=ENDPOINT,
    )
    frames = [frame for frame in episode.frames("/cam/image_raw") if frame["left_arm_state"] and frame["/joint_states"]]
    apart = [frame["left_arm_state"]["jnt_pos"][0] - frame["/joint_states"]["jnt_pos"][0] for frame in frames]
    assert len(apart) > 40 and abs(np.median(apart)) < 0.006


@on_both
def test_a_sigkill_recovers(ros):
    ros.robot("arm", "command", "camera", "description")
    recorder = ros.start(
        f"""
        with record(folder, ros2_topics={[*ROBOT, "/robot_description"]}):
            time.sleep(3)
            os.kill(os.getpid(), signal.SIGKILL)
        """
    )
    assert recorder.wait() == -signal.SIGKILL, recorder.output
    assert cli("recover", ros.folder).code == 0
    episode = ros.episode()
    assert episode.labels["metadata"]["ros2"]["distro"] == ros.distro
    assert episode.duration_s > 1.5 and episode.topics["/joint_states"].spec.joint_names == ("shoulder", "elbow")
    assert len(episode.images("/cam/image_raw")) > 40 and episode.topics["/robot_description"].count == 1


def test_a_typo_names_the_nearest_and_the_available_topics(ros):
    ros.robot("arm", "camera")
    recorder = ros.command("record", ros.folder, "--ros2", "/joint_state", "--seconds", 1)
    assert recorder.wait() == 2 and not list(ros.folder.glob("episode*"))
    line = recorder.output.splitlines()[-1]
    assert "did you mean '/joint_states'" in line and "available: /cam/image_raw, /joint_states" in line


def test_latched_topics_are_in_every_take_and_an_exception_or_an_empty_take_is_as_for_zenoh(ros):
    ros.robot("arm", "description", "calibration")
    ros.record(
        """
        latched = ["/robot_description", "/cam/camera_info"]
        with record(folder, ros2_topics=["/joint_states", *latched]):
            time.sleep(0.3)
        try:
            with record(folder, ros2_topics=["/joint_states", *latched]):
                time.sleep(0.3)
                raise KeyError("dropped the cup")
        except KeyError:
            pass
        with record(folder, ros2_topics=latched):
            time.sleep(0.1)
        assert rclpy.ok() and node.get_topic_names_and_types()
        """
    )
    assert len(list(ros.folder.glob("*.mcap*"))) == 2 and ros.episode(2).outcome == "failure"
    for episode in (ros.episode(1), ros.episode(2)):
        assert [message.data for message in episode.messages("/robot_description")] == [
            {"data": '<robot name="test"/>'}
        ]
        assert episode.arrays("/cam/camera_info")["width"].tolist() == [64]


def test_publishers_are_followed_when_they_restart_with_another_quality_of_service(ros):
    episode = ros.record(
        """
        publisher = node.create_publisher(JointState, "/joint_states", RELIABLE)
        with record(folder, ros2_topics=["/joint_states"]):
            for turn, qos in enumerate([BEST_EFFORT, RELIABLE, RELIABLE, None]):
                matched(publisher)
                for number in range(50):
                    publisher.publish(joints(time.time_ns(), a=50 * turn + number))
                    time.sleep(0.004)
                node.destroy_publisher(publisher)
                publisher = qos and node.create_publisher(JointState, "/joint_states", qos)
        """
    )
    assert episode.arrays("/joint_states")["jnt_pos"][:, 0].tolist() == list(range(200))
    assert episode.topics["/joint_states"].dropped == 0


@on_both
def test_loss_is_counted_exactly_for_each_of_two_publishers(ros):
    recorder = ros.start(
        """
        with record(folder, ros2_topics=["/joint_states"]):
            print("recording", flush=True)
            until(lambda: os.path.exists(folder + "/done"))
        """
    )
    sender = ros.start(
        """
        senders = {name: matched(node.create_publisher(JointState, "/joint_states", BEST_EFFORT)) for name in "ab"}
        def send(name, count, pause_s):
            for _ in range(count):
                senders[name].publish(joints(time.time_ns(), **{name: 1}))
                time.sleep(pause_s)
        until(lambda: os.path.exists(folder + "/go"))
        send("a", 100, 0.002), send("b", 10, 0.002), time.sleep(0.2)
        os.kill(int(sys.argv[2]), signal.SIGSTOP)
        send("b", 3000, 0), send("a", 5000, 0)
        os.kill(int(sys.argv[2]), signal.SIGCONT)
        time.sleep(1), send("a", 10, 0.01), send("b", 10, 0.01), time.sleep(0.5)
        """,
        recorder.pid,
    )
    recorder.expect("recording")
    (ros.folder / "go").touch()
    assert sender.wait() == 0, sender.output
    (ros.folder / "done").touch()
    assert recorder.wait() == 0, recorder.output
    counts = ros.episode().manifest["topics"]["/joint_states"]
    assert counts["lost"] > 0 and counts["written"] + counts["lost"] == 8130


@pytest.mark.parametrize("ros", ["kilted"], indirect=True)
@pytest.mark.parametrize("middleware", ["cyclone", "humble"])
def test_without_sequence_numbers_loss_is_estimated_from_the_stamps(ros, middleware):
    recorder = ros.start(
        """
        from rclpy.subscription import Subscription
        class Unnumbered:  # as with Cyclone DDS, and with Humble's rclpy, which lacks the entry
            def __init__(self, handle): self.handle = handle
            def __getattr__(self, name): return getattr(self.handle, name)
            def __enter__(self): return self.handle.__enter__()
            def __exit__(self, *error): return self.handle.__exit__(*error)
            def take_message(self, *arguments):
                if taken := self.handle.take_message(*arguments):
                    taken[1]["publication_sequence_number"] = None
                    if sys.argv[2] == "humble":
                        del taken[1]["publication_sequence_number"]
                return taken
        Subscription.handle = property(lambda self, own=Subscription.handle.fget: Unnumbered(own(self)))
        camera = node.create_publisher(Image, "/cam/image_raw", RELIABLE)
        arm, finger = (node.create_publisher(JointState, "/joint_states", RELIABLE) for _ in range(2))
        with record(folder, ros2_topics=["/cam/image_raw", "/joint_states"]):
            matched(camera), matched(arm), matched(finger)
            start_ns = time.time_ns()
            for number in range(100):
                ts_ns = start_ns + number * 10**9 // 30
                if number % 5 != 2:
                    camera.publish(picture(ts_ns))
                arm.publish(joints(ts_ns, shoulder=1))
                if number % 5 == 0:
                    finger.publish(joints(ts_ns + 12_000_000, finger=1))
                time.sleep(0.01)
        """,
        middleware,
    )
    assert recorder.wait() == 0, recorder.output
    counts = ros.episode().manifest["topics"]
    assert counts["/cam/image_raw"] == topic_counts(80) | {"estimated_lost": 20}
    assert counts["/joint_states"] == topic_counts(120), "two publishers' stamps have no one rhythm"
    assert "messages never arrived: about 20 of /cam/image_raw; publish with reliable QoS" in recorder.output


def test_blank_joint_names_and_two_planes_of_yuv_are_read_live(ros):
    images = [bags.two_planes(bags.EPOCH_NS, encoding, padding=6) for encoding in ("nv12", "nv21", "nv24")]
    episode = ros.record(
        """
        camera = node.create_publisher(Image, "/cam/image_raw", RELIABLE)
        arm = node.create_publisher(JointState, "/joint_command", RELIABLE)
        with record(folder, ros2_topics=["/cam/image_raw", "/joint_command"], color_codec="png"):
            matched(arm).publish(JointState(name=[""], position=[*map(float, range(7))]))
            for message in sys.argv[2:]:
                matched(camera).publish(bytes.fromhex(message))
        """,
        *(bags.store().serialize_cdr(image, image.__msgtype__).hex() for image in images),
    )
    assert episode.arrays("/joint_command")["jnt_pos"].tolist() == [list(range(7))]
    np.testing.assert_allclose(list(episode.images("/cam/image_raw")), [bags.COLOURS] * len(images), atol=2)


def test_a_custom_type_is_kept_whole_with_its_definition(ros):
    episode = ros.record(
        """
        from tests.support.ros_types import Grip, encode
        publisher = node.create_publisher(Grip, "/grip", 10)
        with record(folder, ros2_topics=["/grip"]):
            matched(publisher).publish(encode(Grip, "cup", ["left", "right"], np.array([3.0, 7.0])))
            time.sleep(0.3)
        """
    )
    spec = episode.topics["/grip"].spec
    assert spec.ros.type == "lab_msgs/msg/Grip" and spec.joint_names == ("left", "right")
    assert episode.arrays("/grip")["force"].tolist() == [[3, 7]]
    (raw,) = File(episode.path).messages["/grip/raw"]
    assert CdrDecoder("lab_msgs/msg/Grip", spec.ros.definition)(raw.data).held == "cup"


def test_tf_is_keyed_by_frame_and_static_frames_that_are_found_one_by_one_are_all_kept(ros):
    episode = ros.record(
        """
        import threading
        from tests.support.ros_types import TFMessage, transforms
        moving = node.create_publisher(TFMessage, "/tf", 100)
        fixed = [node.create_publisher(TFMessage, "/tf_static", LATCHED) for _ in range(5)]
        def announce():
            until(fixed[0].get_subscription_count)
            for number, publisher in enumerate(fixed):
                publisher.publish(transforms(f"mount{number}", number))
                time.sleep(0.04)
        threading.Thread(target=announce).start()
        with record(folder, ros2_topics=["/tf", "/tf_static"]):
            matched(moving)
            for child, x in [("tool", 0.5), ("marker", 2)] * 3:
                moving.publish(transforms(child, x))
            time.sleep(0.3)
        """
    )
    moving, fixed = episode.arrays("/tf"), episode.arrays("/tf_static")
    np.testing.assert_equal(moving["tool.translation"][:, 0], [0.5, np.nan] * 3)
    np.testing.assert_equal(moving["marker.translation"][:, 0], [np.nan, 2] * 3)
    assert [np.nanmax(fixed[f"mount{number}.translation"][:, 0]) for number in range(5)] == [0, 1, 2, 3, 4]


def test_simulated_time_is_the_episodes_clock(ros, tmp_path):
    ros.robot("arm", "command", "camera", "clock")
    episode = ros.record(f"with record(folder, ros2_topics={ROBOT}): time.sleep(4)")
    stamps = episode.arrays("/joint_states")["ts_ns"]
    assert episode.labels["metadata"]["ros2"]["sim_time"] and np.ptp(stamps) == pytest.approx(2e9, rel=0.1)
    assert not errors(episode.path)
    assert export(ros.folder, tmp_path / "set", "lerobot")["fps"] in range(55, 63)  # simulated time runs at half speed


def test_the_node_takes_commands_over_zenoh_and_shows_ros_topics_live(ros):
    ros.router()
    ros.robot("arm", "camera", "description")
    settings = {"ROS2_TOPICS": "/joint_states,/cam/image_raw,/robot_description", "PRE_ROLL_S": 0.5}
    node = ros.run(ros.bin / "hex-flow-data-record", RECORD_PATH=ros.folder, ZENOH_CONNECT=ENDPOINT, **settings)
    node.expect("ready:")
    operator = """
import json, sys, time, zenoh
from tests.support.viewer import Viewer
with Viewer("ws://127.0.0.1:8765") as viewer:
    viewer.subscribe("/joint_states", "/cam/image_raw")
    viewer.next("/cam/image_raw")
    print(viewer.next("/joint_states")[1].decode())
with zenoh.open(zenoh.Config.from_json5(sys.argv[1])) as session:
    for op in ("start", "stop") * 2:
        time.sleep(0.6)
        list(session.get("record/cmd", payload=json.dumps({"op": op})))
"""
    process = ros.run(sys.executable, "-c", operator, config("client", ENDPOINT))
    assert process.wait() == 0, process.output
    shoulder, elbow = json.loads(process.output.splitlines()[0])["jnt_pos"]
    assert elbow == pytest.approx(shoulder + 1)
    until((ros.folder / "episode_000002.mcap").exists, what=lambda: node.output)
    for episode in (ros.episode(1), ros.episode(2)):
        assert episode.duration_s > 1 and episode.topics["/robot_description"].count == 1
    assert node.stop() == 0
