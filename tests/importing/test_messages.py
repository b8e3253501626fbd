import io
import struct

import numpy as np
import pytest
from PIL import Image

from hex_flow_node_data import Episode, import_bag
from hex_flow_node_data.episodes.read.reader import Reader
from tests.support import cases, wire
from tests.support.bags import (
    COLOURS,
    EPOCH_NS,
    compressed,
    header,
    image,
    joint_state,
    make,
    two_planes,
    vector,
    write_bag,
)
from tests.support.processes import cli

T, NAN = EPOCH_NS, np.nan


@pytest.fixture
def imported(tmp_path):
    def imported(*messages, **options):
        bag = write_bag(tmp_path / "bag", [("/t", T + 10**6 * (n + 5), message) for n, message in enumerate(messages)])
        return Episode(import_bag(bag, tmp_path / "takes", **options))

    return imported


def test_joints_are_matched_by_name(imported):
    episode = imported(
        joint_state(T, {"a": 1, "b": 2}, effort=[NAN, NAN]),
        joint_state(T + 1, {"b": 4, "a": 3}, velocity=[40, 30]),
        joint_state(T + 2, {"c": 5}),
    )
    expected = {
        "ts_ns": [T, T + 1, T + 2],
        "arrival_ns": [T + 5 * 10**6, T + 6 * 10**6, T + 7 * 10**6],
        "jnt_pos": [[1, 2, NAN], [3, 4, NAN], [NAN, NAN, 5]],
        "jnt_vel": [[NAN] * 3, [30, 40, NAN], [NAN] * 3],
    }
    np.testing.assert_equal(episode.arrays("/t"), {name: np.array(values) for name, values in expected.items()})
    assert not episode.topics["/t"].arrival_only


BLANKS = pytest.mark.parametrize("names", [[], [""], [""] * 3])
NONE, THREE = np.empty(0), np.array([1.0, 2, 3])


@BLANKS
def test_joints_whose_names_are_blank_are_unnamed(imported, names):
    episode = imported(make("sensor_msgs/JointState", header(T), names, THREE, 10 * THREE, NONE))
    arrays, topic = episode.arrays("/t"), episode.topics["/t"]
    assert (arrays["jnt_pos"].tolist(), arrays["jnt_vel"].tolist()) == ([[1, 2, 3]], [[10, 20, 30]])
    assert (topic.spec.joint_names, topic.malformed) == ((), 0)


@BLANKS
def test_a_trajectory_whose_names_are_blank_is_unnamed(imported, names):
    episode = imported(make("trajectory_msgs/JointTrajectory", header(T), names, [cases.point(THREE, 0.01)]))
    assert (episode.arrays("/t")["jnt_pos"].tolist(), episode.topics["/t"].spec.joint_names) == ([[1, 2, 3]], ())


@BLANKS
def test_a_jog_whose_names_are_blank_is_unnamed_and_an_empty_one_stands_still(tmp_path, names):
    jogs = [
        (t, "/jog", cases.msg("control_msgs/JointJog", cases.header(t), names, NONE, velocities, 0.0))
        for t, velocities in ((0.1, NONE), (0.2, THREE), (0.3, NONE))
    ]
    cases.write(tmp_path / "bag", [*cases.joints(), *jogs])
    episode = Episode(import_bag(tmp_path / "bag", tmp_path / "takes"))
    assert episode.arrays("/jog")["velocities"].tolist() == [[0, 0, 0], [1, 2, 3], [0, 0, 0]]
    assert episode.topics["/jog"].spec.joint_names == ()


def plain_cases():
    twist = make("geometry_msgs/Twist", vector(1, 2, 3), vector(4, 5, 6))
    wrench = make("geometry_msgs/Wrench", vector(1, 2, 3), vector(4, 5, 6))
    turn, zeros = make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(36)
    pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", 7, 8, 9), turn)
    twisted, posed = {"linear": [1, 2, 3], "angular": [4, 5, 6]}, {"position": [7, 8, 9], "orientation": [0, 0, 0, 1]}
    for message, values in ((twist, twisted), (pose, posed), (wrench, {"force": [1, 2, 3], "torque": [4, 5, 6]})):
        yield message, values
        yield make(message.__msgtype__.replace("/msg", "") + "Stamped", header(T), message), values
    parts = (
        make("geometry_msgs/PoseWithCovariance", pose, zeros),
        make("geometry_msgs/TwistWithCovariance", twist, zeros),
    )
    yield make("nav_msgs/Odometry", header(T), "base", *parts), posed | twisted
    imu = make("sensor_msgs/Imu", header(T), turn, zeros[:9], vector(1, 2, 3), zeros[:9], vector(4, 5, 6), zeros[:9])
    yield imu, {"orientation": [0, 0, 0, 1], "angular_velocity": [1, 2, 3], "linear_acceleration": [4, 5, 6]}
    joy = make("sensor_msgs/Joy", header(T), np.array([0.5], "f4"), np.array([0, 1], "i4"))
    yield joy, {"axes": [0.5], "buttons": [0, 1]}


@pytest.mark.parametrize("message, values", list(plain_cases()), ids=lambda value: getattr(value, "__msgtype__", ""))
def test_common_types_get_plain_names(imported, message, values):
    episode, stamped = imported(message), hasattr(message, "header")
    stamps = {"ts_ns": T if stamped else T + 5 * 10**6, "arrival_ns": T + 5 * 10**6}
    assert {name: column[0].tolist() for name, column in episode.arrays("/t").items()} == stamps | values
    assert episode.topics["/t"].arrival_only != stamped


def test_any_other_type_is_flattened_and_what_is_left_out_is_listed(imported):
    tip = make("geometry_msgs/Point", 1, 2, 3)
    episode = imported(make("lab_msgs/Reading", "text", 77, np.array([0.5, np.inf], "f4"), tip, True))
    values = {name: column[0].tolist() for name, column in episode.arrays("/t").items() if "_ns" not in name}
    assert values == {"timestamp_": 77, "forces": [0.5, np.inf], "tip.x": 1, "tip.y": 2, "tip.z": 3, "closed": True}
    assert episode.manifest["metadata"]["left_out_fields"] == {"/t": ["label"]}


RGB, DEPTH = wire.picture(3), wire.depths(3)
ALPHA = np.full((*RGB.shape[:2], 1), 255, np.uint8)
RED_UYVY = np.tile(np.array([[90, 81], [240, 81]], np.uint8), (4, 3, 1))
RED = np.broadcast_to([255, 0, 0], (4, 6, 3))
IMAGES = {
    "rgb8": (RGB, RGB),
    "bgr8": (RGB[..., ::-1], RGB),
    "rgba8": (np.dstack([RGB, ALPHA]), RGB),
    "bgra8": (np.dstack([RGB[..., ::-1], ALPHA]), RGB),
    "mono8": (RGB[..., 0], RGB[..., [0, 0, 0]]),
    "yuv422": (RED_UYVY, RED),
    "yuv422_yuy2": (RED_UYVY[..., ::-1], RED),
    "mono16": (DEPTH, DEPTH),
    "16UC1": (DEPTH.astype(">u2"), DEPTH),
    "32FC1": (np.array([[1.234, NAN, np.inf, -1, 70]], ">f4"), np.array([[1234, 0, 0, 0, 0]])),
}


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", IMAGES)
def test_each_encoding_gives_its_pixels(imported, encoding, padding):
    sent, expected = IMAGES[encoding]
    pixels = imported(image(T, sent, encoding, padding)).images("/t")[0]
    assert np.array_equal(pixels, expected) if expected.ndim == 2 else wire.close_to(pixels, expected)


@pytest.mark.parametrize("step", ["of the luma", "of both planes"])
@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
def test_two_planes_give_their_colours(imported, encoding, padding, step):
    message = two_planes(T, encoding, padding)
    if step == "of both planes":
        message.step = len(message.data) // message.height
    np.testing.assert_allclose(imported(message, color_codec="png").images("/t")[0], COLOURS, atol=2)


@pytest.mark.parametrize("encoding", ["nv12", "nv24"])
def test_two_planes_that_are_cut_short_are_malformed(imported, encoding):
    whole, cut, luma_alone = (two_planes(T + number, encoding) for number in range(3))
    cut.data, luma_alone.data = cut.data[:-1], luma_alone.data[: whole.step * whole.height]
    topic = imported(whole, cut, luma_alone).topics["/t"]
    assert (topic.count, topic.malformed) == (1, 2)


def encoded(pixels, form):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), form)
    return buffer.getvalue()


def test_compressed_images_are_not_encoded_again(imported):
    episode = imported(compressed(T, "rgb8; jpeg compressed bgr8", data := encoded(RGB, "JPEG")), color_codec="png")
    assert bytes(Reader(episode.path).images("/t").frame(0).data) == data


def test_compressed_depth_is_exact_or_turned_back_from_inverse_depth(imported):
    inverse = encoded(np.array([[0, 4950]], np.uint16), "PNG")
    episode = imported(
        compressed(T, "16UC1; compressedDepth png", bytes(12) + encoded(DEPTH, "PNG")),
        compressed(T, "32FC1; compressedDepth", struct.pack("<iff", 0, 10100, -100) + inverse),
    )
    assert np.array_equal(episode.images("/t")[0], DEPTH) and episode.images("/t")[1].tolist() == [[0, 2000]]


def test_a_short_buffer_is_reported_and_the_rest_is_imported(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/cam", T + n * 10**8, image(T + n, RGB, cut=9 * (n == 2))) for n in range(5)])
    result = cli("import", bag, tmp_path / "takes")
    assert result.code == 0 and "/cam at 0.200 s: short buffer" in result.err
    topic = Episode(tmp_path / "takes/episode_000001.mcap").topics["/cam"]
    assert (topic.count, topic.malformed) == (4, 1)
