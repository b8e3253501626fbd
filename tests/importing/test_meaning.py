"""Untidy bags read as ROS means them."""

import io
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from rosbags.rosbag2 import StoragePlugin
from rosbags.typesys import get_types_from_msg

from hex_flow_node_data import DataError, Episode, Samples, import_bag
from hex_flow_node_data.episodes.read.reader import Reader
from hex_flow_node_data.messages.images import h264
from hex_flow_node_data.messages.images.frames import from_pixels
from hex_flow_node_data.messages.stored import load_frame
from hex_flow_node_data.ros.roles import classify
from hex_flow_node_data.samples.alignment import sample_table
from hex_flow_node_data.samples.recipe.definition import Recipe
from tests.support import cases
from tests.support.bags import image
from tests.support.cases import NAMES, NONE, START_NS, camera, header, joints, msg, point, ticks, write
from tests.support.datasets import as_drafted, settled
from tests.support.processes import DATA, Process, cli, free_port

ORANGE, NAN, NOW = (200, 60, 30), np.nan, -START_NS / 1e9
PATHS = "/arm_controller/joint_trajectory"
for name, definition in {
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "foxglove_msgs/msg/CompressedImage": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "foxglove_msgs/msg/RawImage": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint32 width\nuint32 height\nstring encoding\n"
        "uint32 step\nuint8[] data"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": "std_msgs/Header header\nstring encoding\nuint8[] data",
    "lab_msgs/msg/Loads": "string[] joint_names\nfloat64[] torque\nfloat64[2] tip\ngeometry_msgs/PointStamped[] marks",
}.items():
    cases.STORE.register(get_types_from_msg(definition, name))


@pytest.fixture
def imported(tmp_path):
    def imported(case, **options):
        case(tmp_path / "bag") if callable(case) else write(tmp_path / "bag", case)
        return Episode(import_bag(tmp_path / "bag", tmp_path / "takes", **options))

    return imported


def followed(episode, *seconds):
    """The action at these times, of rows that lie a millisecond apart. The paths are taken as they are."""
    recipe = Recipe(fps=1000, max_hold_s=9, cameras={})
    table = sample_table(as_drafted(episode.path), {}, settled(episode.path, recipe).recipe)
    rows = np.searchsorted(table.time_ns, START_NS + np.rint(np.array(seconds) * 1e9).astype(int) - 1_500_000)
    return table.features["action"].values[rows]


def path(t, points, names=NAMES, start=NOW):
    return t, PATHS, msg("trajectory_msgs/JointTrajectory", header(start), names, points)


def resting(seconds=4):
    return joints(ticks(100, seconds), at=lambda t: [0, 1, 2])


def test_a_frame_with_two_parents_is_two_series(imported):
    def seen(t, parent, x):
        transform = cases.transform(t, "marker", x)
        transform.header.frame_id = parent
        return t, "/tf", msg("tf2_msgs/TFMessage", [transform])

    arrays = imported([seen(t, *view) for t in ticks(10) for view in (("left", 1.0), ("right", 2.0))]).arrays("/tf")
    np.testing.assert_equal(arrays["marker.translation"][:, 0], [1, NAN] * 20)
    np.testing.assert_equal(arrays["marker_in_right.translation"][:, 0], [NAN, 2] * 20)


def test_as_many_points_as_joints_are_not_taken_for_the_joints(imported):
    def waypoint(seconds, *xs):
        places = [cases.transform(0, "", x).transform for x in xs]
        due = msg("builtin_interfaces/Duration", seconds, 0)
        return msg("trajectory_msgs/MultiDOFJointTrajectoryPoint", places, [], [], due)

    def sent(t, names, *points):
        return t, "/path", msg("trajectory_msgs/MultiDOFJointTrajectory", header(t), names, list(points))

    first = sent(0, ["base", "head"], waypoint(1, 1.0, 2.0), waypoint(2, 3.0, 4.0))
    swapped = sent(1, ["head", "base"], waypoint(1, 2.0, 1.0), waypoint(2, 4.0, 3.0))
    arrays = imported([first, swapped]).arrays("/path")
    assert arrays["points.0.transforms.head.translation.x"].tolist() == [2, 2]
    assert arrays["points.1.transforms.base.translation.x"].tolist() == [3, 3]


def test_each_frame_of_tf_is_a_series_with_no_stamp_among_its_values(imported):
    episode = imported(cases.two_frames_on_tf)
    arrays, spec = episode.arrays("/tf"), episode.topics["/tf"].spec
    assert arrays.keys() == {"ts_ns", "arrival_ns"} | {
        f"{frame}.{part}" for frame in ("tool", "marker") for part in ("translation", "rotation")
    }
    for frame, x, count in (("tool", 0.5, 100), ("marker", 2.0, 60)):
        column = arrays[f"{frame}.translation"][:, 0]
        assert column[~np.isnan(column)].tolist() == [x] * count
    assert spec.quaternions == ("tool.rotation", "marker.rotation")
    assert episode.topics["/tf_static"].spec.on_change


def test_a_jog_moves_the_joints_that_it_names_and_no_other(imported):
    episode, topic = imported(cases.joint_jog), "/servo/delta_joint_cmds"
    assert episode.topics[topic].spec.default_fields == ("velocities",)
    assert episode.arrays(topic)["velocities"].tolist() == [[1, 0, 0]] * 50 + [[0, 1, 0]] * 50


def test_the_lists_of_a_custom_type_follow_its_names_and_lose_their_stamps(imported):
    def loads(t, **torques):
        marks = [
            msg("geometry_msgs/PointStamped", header(t), msg("geometry_msgs/Point", x, 0, 0)) for x in torques.values()
        ]
        return (
            t,
            "/loads",
            msg("lab_msgs/Loads", list(torques), np.array([*torques.values()]), np.array([8.0, 9]), marks),
        )

    arrays = imported([loads(0, a=1.0, b=2.0), loads(1, b=4.0, a=3.0), loads(2, c=5.0)]).arrays("/loads")
    np.testing.assert_equal(arrays["torque"], [[1, 2, NAN], [3, 4, NAN], [NAN, NAN, 5]])
    np.testing.assert_equal(arrays["marks.b.point.x"], [2, 4, NAN])
    assert arrays["tip"].tolist() == [[8, 9]] * 3 and not [name for name in arrays if "stamp" in name]


def test_unnamed_commands_in_another_order_get_a_warning_with_the_remedy(tmp_path):
    cases.joints_in_another_order(tmp_path / "bag")
    assert "--joints pan,lift,elbow" in cli("import", tmp_path / "bag", tmp_path / "a").err
    assert "--joints" not in cli("import", tmp_path / "bag", tmp_path / "b", "--joints", "pan,lift,elbow").err


def test_another_order_is_a_question_that_the_draft_or_a_recipe_answers(imported):
    path = imported(cases.joints_in_another_order).path
    assert "another order" in cli("check", path).out
    recipe = {"features": {"observation.state": [f"joint_states.jnt_pos.{n}" for n in ("pan", "lift", "elbow")]}}
    by_recipe = Samples(path, recipe)[30]
    assert cli("robot", path.parent).code == 0 and "another order" not in cli("check", path).out
    for row in (by_recipe, Samples(path)[30]):
        assert row["observation.state"] == pytest.approx(row["action"], abs=0.02)


def test_setpoints_follow_the_path(imported):
    times = np.array([0.05, 0.5, 1.234, 1.9])
    np.testing.assert_allclose(followed(imported(cases.trajectory), *times), cases.pose_at(times).T, atol=1e-3)


def test_a_slow_move_starts_from_where_the_last_ended(imported):
    assert followed(imported(cases.slow_moves), 1, 4, 6)[:, 0] == pytest.approx([0.375, 1.5, 0.75], abs=2e-3)


def test_a_later_path_starts_from_the_measured_state_and_an_empty_one_is_rejected(imported):
    first, second = path(0.5, [point([1, 2, 2], 1), point([2, 3, 2], 2)]), path(1, [point([4], 1)], ["j3"])
    episode = imported([*resting(), first, second, path(1.5, [])])
    expected = [[0, 1, 2], [0.25, 1.25, 2], [0, 1, 2.5], [0, 1, 4]]
    np.testing.assert_allclose(followed(episode, 0.2, 0.75, 1.25, 3), expected, atol=1e-6)
    np.testing.assert_equal(episode.arrays(PATHS)["jnt_pos"], [[2, 3, 2], [NAN, NAN, 4], [NAN] * 3])


def test_a_path_with_a_later_stamp_starts_at_once_and_one_that_is_over_is_ignored(imported):
    episode = imported([*resting(), path(0, [point([1, 1, 2], 1)], start=1), path(3, [point([9, 9, 9], 1)], start=1)])
    assert followed(episode, 0.9, 1.5, 3.5)[:, 0] == pytest.approx([0.45, 0.75, 1], abs=1e-6)


@pytest.mark.parametrize("is_allowed", [False, True])
def test_a_path_that_ends_in_motion_is_rejected_unless_the_arm_followed_it(imported, is_allowed):
    points = [point([t, 1, 2], t) for t in (0.1, 1)]
    for one in points:
        one.velocities = np.array([1.0, 0, 0])
    arm = joints(ticks(100, 4), at=lambda t: [is_allowed * np.clip(t - 1, 0, 1), 1, 2])
    assert Samples(imported([*arm, path(1, points)]).path)[-1]["action"][0] == is_allowed


def test_a_path_that_the_arm_did_not_follow_stops_the_export(imported):
    with pytest.raises(DataError, match=r"does not follow from 1\.\d\d s to 3\.99 s"):
        Samples(imported([*resting(), path(1, [point([1, 1, 2], 1)])]).path)


@pytest.mark.parametrize("accelerations, quarter", [(NONE, 0.15625), (np.zeros(3), 0.103515625)])
def test_velocities_and_accelerations_make_a_spline(imported, accelerations, quarter):
    end = point([1, 1, 2], 2)
    end.velocities, end.accelerations = np.zeros(3), accelerations
    episode = imported([*resting(), path(1, [end])])
    assert followed(episode, 1.5, 2, 3.5)[:, 0] == pytest.approx([quarter, 0.5, 1], abs=1e-6)


def test_slow_moves_cannot_become_commands_that_replay_as_steps(tmp_path):
    cases.slow_moves(tmp_path / "bag")
    result = cli("import", tmp_path / "bag", tmp_path / "takes", "--rename", f"{PATHS}=left_arm_ctrl")
    assert result.is_refusal("--rename", "4 s", "one step") and not list(tmp_path.glob("takes/*.mcap*"))


def test_messages_from_before_the_clock_move_to_its_start(imported):
    episode = imported(cases.before_the_clock)
    assert episode.duration_s == pytest.approx(2, abs=0.05) and episode.topics["/joint_states"].count == 203
    assert cli("check", episode.path).code == 0


def test_messages_from_before_the_date_was_set_keep_their_spacing(imported):
    def before_the_date(path):
        early = [(row[0] + 40 - cases.START_NS / 1e9, *row[1:]) for row in cases.joints([-0.3, -0.2, -0.1])]
        cases.write(path, early + cases.camera() + cases.joints() + cases.commands())

    episode = imported(before_the_date)
    assert episode.duration_s == pytest.approx(2.2, abs=0.05)
    assert np.diff(episode.arrays("/joint_states")["arrival_ns"][:3]) == pytest.approx(1e8, abs=1e3)


@pytest.mark.parametrize("case", [cases.rgb_in_jpeg, cases.bayer_in_jpeg, cases.h264_in_compressed_image])
def test_the_format_says_what_a_compressed_image_holds(imported, case):
    images = imported(case).images("/cam/compressed")
    assert len(images) == 60
    for number in (0, 37):
        np.testing.assert_allclose(images[number][2:12, 2:-2].mean(axis=(0, 1)), ORANGE, atol=8)


def test_depth_that_jpeg_has_cut_is_skipped(imported):
    episode = imported(cases.depth_in_jpeg)
    assert "/cam/depth/compressed" not in episode.topics
    assert "8 bits" in episode.labels["metadata"]["skipped_topics"]["/cam/depth/compressed"]


@pytest.mark.parametrize("cells, bits", [("rggb", 8), ("bggr", 8), ("gbrg", 16), ("grbg", 16)])
def test_a_bayer_mosaic_becomes_colour(imported, cells, bits):
    tile = np.array([ORANGE["rgb".index(colour)] << bits - 8 for colour in cells], f"u{bits // 8}").reshape(2, 2)
    mosaic, encoding = np.tile(tile, (4, 4))[:7], f"bayer_{cells}{bits}"
    Image.fromarray(mosaic).save(png := io.BytesIO(), "PNG")
    packed = camera([0], "/png", f"{encoding}; png compressed ", lambda t: png.getvalue())
    episode = imported([(0, "/raw", image(START_NS, mosaic, encoding)), *packed], color_codec="png")
    assert (episode.images("/raw")[0] == ORANGE).all() and (episode.images("/png")[0] == ORANGE).all()


def test_foxgloves_video_is_a_camera_even_if_its_parameter_sets_come_once(imported, tmp_path):
    cases.h264_in_compressed_image(tmp_path / "source")
    source = Reader(import_bag(tmp_path / "source", tmp_path / "first"))
    rows = []
    for t, stored in zip(ticks(30), source.stored(["/cam/compressed"]), strict=True):
        packet = bytes(load_frame(stored.encoding.schema_name, stored.data).data)
        packet = packet[max(packet.find(b"\0\0\1\x65"), 0) :] if t else packet
        video = msg("foxglove_msgs/CompressedVideo", header(t).stamp, "", np.frombuffer(packet, np.uint8), "h264")
        rows.append((t, "/video", video))
    episode = imported(rows)
    np.testing.assert_allclose(episode.images("/video")[45][[4, 28], 4], [ORANGE, [95] * 3], atol=8)
    assert episode.arrays("/video")["ts_ns"][30] == START_NS + 10**9


def test_other_image_types_are_cameras_and_video_may_begin_between_keyframes(imported, tmp_path):
    encoder, rows = h264.Encoder(), joints() + cases.commands()
    for t in ticks(30, 2, -0.2):
        pixels, stamp = cases.picture(t + 0.2), header(t).stamp
        packet = np.frombuffer(encoder.encode(from_pixels(0, pixels), round(t * 1e9)).data, np.uint8)
        jpeg = np.frombuffer(cases.jpeg(pixels), np.uint8)
        if t > -0.01:
            rows += [
                (t, "/jpeg", msg("foxglove_msgs/CompressedImage", stamp, "", jpeg, "jpeg")),
                (t, "/raw", msg("foxglove_msgs/RawImage", stamp, "", 32, 32, "rgb8", 96, pixels.ravel())),
                (t, "/video", msg("ffmpeg_image_transport_msgs/FFMPEGPacket", header(t), "libx264", packet)),
            ]
    episode = imported(rows)
    for camera_name in ("/jpeg", "/raw", "/video"):
        np.testing.assert_allclose(episode.images(camera_name)[45][4, 4], ORANGE, atol=8)
    findings = cli("check", episode.path, "--json").json["episodes"][0]["findings"]
    assert "malformed" not in {finding["kind"] for finding in findings}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("/servo/delta_twist_cmds", "actions"),
        ("/broadcaster/current_ee_velocity", "sensors"),
        ("/state/cmd", "actions"),
    ],
)
def test_a_twist_that_is_named_as_measured_is_no_command(name, kind):
    assert classify(name, "geometry_msgs/msg/TwistStamped").kind == kind


def test_of_a_cut_compressed_bag_what_is_whole_is_imported(imported):
    episode = imported(cases.cut_zstd)
    assert "cut short" in episode.manifest["reason"] and 5 < episode.duration_s < 10
    assert np.diff(episode.arrays("/joint_states")["ts_ns"]).max() == 10**7


def test_a_small_compressed_bag_that_is_cut_is_named_as_cut(tmp_path):
    write(tmp_path / "bag", joints([0, 1]), StoragePlugin.SQLITE3, cases.CompressionMode.FILE)
    (file,) = tmp_path.glob("bag/*.zstd")
    file.write_bytes(file.read_bytes()[:-100])
    assert cli("import", tmp_path / "bag", tmp_path / "takes").is_refusal("cut short")


def test_slow_moves_that_an_earlier_release_imported_do_not_replay():
    remap = {"left_arm_ctrl": "robot/left_arm_ctrl"}
    node = Process(
        "hex-flow-data-replay",
        MCAP_PATH=DATA / "format_1/slow_moves.mcap",
        HEX_FLOW_REMAP=remap,
        ZENOH_CONNECT=f"tcp/127.0.0.1:{free_port()}",
    )
    with closing(node):
        assert node.wait(30) == 2 and "without its timing" in node.output
