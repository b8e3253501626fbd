"""Small, untidy ROS 2 bags. Each case writes one at `path`, and says what the right result is.

Unless a case says otherwise, a bag lasts 2 s and holds a 30 Hz camera whose top half is RGB (200, 60, 30),
three joints at 100 Hz and their commands at 50 Hz. The reports behind the cases are named in brackets.
"""

import io

import numpy as np
from PIL import Image
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)
JOG = "std_msgs/Header header\nstring[] joint_names\nfloat64[] displacements\nfloat64[] velocities\nfloat64 duration"
STORE.register(get_types_from_msg(JOG, "control_msgs/msg/JointJog"))
START_NS = 1_760_000_000 * 10**9
NAMES = ["j1", "j2", "j3"]
NONE = np.zeros(0)


def msg(name, *fields):
    return STORE.types[name.replace("/", "/msg/")](*fields)


def header(t, frame=""):
    return msg("std_msgs/Header", msg("builtin_interfaces/Time", *divmod(START_NS + round(t * 1e9), 10**9)), frame)


def ticks(hz, stop=2.0, start=0.0):
    return np.arange(start, stop - 1e-9, 1 / hz)


def pose_at(t):
    return np.array([0.1 * t, 1 + 0.1 * t, 2 + 0.1 * t])


def picture(t):
    pixels = np.full((32, 32, 3), round(20 + 50 * t) % 256, np.uint8)
    pixels[:16] = (200, 60, 30)
    return pixels


def jpeg(pixels):
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer := io.BytesIO(), "JPEG", quality=95)
    return buffer.getvalue()


# Each of these gives rows of (arrival in seconds, topic, message).
def camera(times=None, topic="/cam/compressed", label="jpeg", data=lambda t: jpeg(picture(t))):
    times = ticks(30) if times is None else times
    return [
        (t + 0.004, topic, msg("sensor_msgs/CompressedImage", header(t), label, np.frombuffer(data(t), np.uint8)))
        for t in times
    ]


def joints(times=None, topic="/joint_states", names=NAMES, at=pose_at):
    times = ticks(100) if times is None else times
    return [
        (t + 0.001, topic, msg("sensor_msgs/JointState", header(t), names, np.array(at(t), float), NONE, NONE))
        for t in times
    ]


def commands(stop=2.0):
    return joints(ticks(50, stop), "/joint_command", at=lambda t: pose_at(t + 0.05))


def floats(t, topic, values):
    return t, topic, msg("std_msgs/Float64MultiArray", msg("std_msgs/MultiArrayLayout", [], 0), np.array(values, float))


def transform(t, child, x):
    where = msg(
        "geometry_msgs/Transform",
        msg("geometry_msgs/Vector3", x, 0.0, 0.0),
        msg("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0),
    )
    return msg("geometry_msgs/TransformStamped", header(t, "base"), child, where)


def point(values, after_s):
    return msg(
        "trajectory_msgs/JointTrajectoryPoint",
        np.array(values, float),
        NONE,
        NONE,
        NONE,
        msg("builtin_interfaces/Duration", *divmod(round(after_s * 1e9), 10**9)),
    )


def write(path, rows, storage=StoragePlugin.MCAP, compression=None):
    writer, connections = Writer(path, version=9, storage_plugin=storage), {}
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        for t, topic, message in sorted(rows, key=lambda row: row[0]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            writer.write(
                connections[topic], max(0, START_NS + round(t * 1e9)), STORE.serialize_cdr(message, message.__msgtype__)
            )


CASES = {}


def case(build):
    CASES[build.__name__] = build
    return build


@case
def late_then_early(path):
    """4 s in which every tenth frame is late and none is lost: 120 rows."""
    write(path, camera([(k + 0.8 * (k % 10 == 5)) / 30 for k in range(120)]) + joints(ticks(100, 4)) + commands(4))


@case
def gripper_on_change(path):
    """The gripper is commanded at 1.2 s and 1.7 s only. The approach must not vanish."""
    write(
        path,
        camera()
        + joints()
        + commands()
        + [floats(t, "/gripper_controller/commands", [v]) for t, v in ((1.2, 0), (1.7, 0.04))],
    )


@case
def quaternion_flip(path):
    """A smooth turn whose quaternion changes sign at 1 s: rows are continuous [X-VLA 36]."""

    def pose(t):
        half = (np.pi - 0.1 + 0.1 * t) / 2
        x, w = np.sign(np.cos(half) or 1) * np.array([np.sin(half), np.cos(half)])
        where = msg(
            "geometry_msgs/Pose",
            msg("geometry_msgs/Point", 0.1 * t, 0.0, 0.3),
            msg("geometry_msgs/Quaternion", x, 0.0, 0.0, w),
        )
        return msg("geometry_msgs/PoseStamped", header(t, "base"), where)

    write(path, camera() + [(t + 0.001, topic, pose(t)) for t in ticks(100) for topic in ("/ee_pose", "/pose_command")])


@case
def slow_camera(path):
    """The only camera gives 4 frames in 4 s: a finding, not a set at 1 fps [lerobot 608]."""
    write(path, camera(ticks(30, 4)[::39]) + joints(ticks(100, 4)) + commands(4))


@case
def two_publishers(path):
    """An arm at 100 Hz and a gripper at 20 Hz share /joint_states: no gap and no NaN [franka_ros 192]."""
    write(
        path, camera() + joints() + commands() + joints(ticks(20, 2, 0.003), names=["finger"], at=lambda t: [0.02 * t])
    )


@case
def arm_dies(path):
    """On a shared /joint_states the arm stops at 1 s of 3 s and the gripper goes on: an error."""
    write(
        path,
        camera(ticks(30, 3))
        + joints(ticks(100, 1))
        + commands(3)
        + joints(ticks(100, 3, 0.005), names=["finger"], at=lambda t: [0.02 * t]),
    )


@case
def two_frames_on_tf(path):
    """`tool` stays at x = 0.5 and `marker` at 2.0: a series each, with no stamp among the values [PlotJuggler 366]."""
    frames = [
        (t + 0.001, "/tf", msg("tf2_msgs/TFMessage", [transform(t, child, x)]))
        for child, x, times in (("tool", 0.5, ticks(50)), ("marker", 2.0, ticks(30, 2, 0.005)))
        for t in times
    ]
    write(
        path,
        camera()
        + joints()
        + commands()
        + frames
        + [(0, "/tf_static", msg("tf2_msgs/TFMessage", [transform(-3600, "cam", 1.0)]))],
    )


@case
def joint_jog(path):
    """j1 is jogged for a second, then j2: the action is [1, 0, 0], then [0, 1, 0]."""
    jogs = [
        (
            t,
            "/servo/delta_joint_cmds",
            msg("control_msgs/JointJog", header(t), ["j1" if t < 1 else "j2"], NONE, np.ones(1), 0.0),
        )
        for t in ticks(50)
    ]
    write(path, camera() + joints() + jogs)


@case
def trajectory(path):
    """One JointTrajectory of 20 points over 2 s: the action follows the path, not its last point."""
    points = [point(pose_at(t), t) for t in ticks(10, 2.05, 0.1)]
    write(
        path,
        camera()
        + joints()
        + [
            (
                0,
                "/arm_controller/joint_trajectory",
                msg("trajectory_msgs/JointTrajectory", header(-START_NS / 1e9), NAMES, points),
            )
        ],
    )


@case
def slow_moves(path):
    """Two single points, each 1.5 rad away and due in 4 s. Renamed to left_arm_ctrl, they never replay as steps."""
    moves = [
        (
            t,
            "/arm_controller/joint_trajectory",
            msg("trajectory_msgs/JointTrajectory", header(-START_NS / 1e9), NAMES, [point([to, 1, 2], 4)]),
        )
        for t, to in ((0, 1.5), (4, 0))
    ]
    write(path, joints(ticks(100, 8), at=lambda t: [1.5 - abs(t - 4) * 1.5 / 4, 1, 2]) + moves)


@case
def joints_in_another_order(path):
    """States are alphabetical, and the unnamed commands follow the controller: a warning that gives --joints
    [Universal_Robots_ROS_Driver 619].
    """
    states = joints(names=["elbow", "lift", "pan"], at=lambda t: pose_at(t)[::-1])
    write(
        path,
        camera() + states + [floats(t, "/forward_position_controller/commands", pose_at(t + 0.05)) for t in ticks(50)],
    )


@case
def before_the_clock(path):
    """Three messages came before /clock and have the bag time 0: the episode lasts 2 s and passes [rosbag2 1276]."""
    early = [(-START_NS / 1e9, *row[1:]) for row in joints([-0.03, -0.02, -0.01])]
    write(path, early + camera() + joints() + commands())


@case
def rgb_in_jpeg(path):
    """The format says that the JPEG holds RGB order: the top half reads (200, 60, 30) [coral_usb_ros 104]."""
    write(
        path,
        camera(label="rgb8; jpeg compressed rgb8", data=lambda t: jpeg(picture(t)[..., ::-1])) + joints() + commands(),
    )


@case
def bayer_in_jpeg(path):
    """A Bayer mosaic inside a JPEG: colour, not a grey mosaic [image_transport_plugins 68]."""

    def mosaic(t):
        pixels = picture(t)
        cells = pixels[..., 1].copy()
        cells[::2, ::2], cells[1::2, 1::2] = pixels[::2, ::2, 0], pixels[1::2, 1::2, 2]
        return jpeg(cells)

    write(path, camera(label="bayer_rggb8; jpeg compressed ", data=mosaic) + joints() + commands())


@case
def depth_in_jpeg(path):
    """A depth topic cut to 8 bits by JPEG: skipped with a warning, never a colour camera [realsense-ros 2361]."""
    depth = camera(
        topic="/cam/depth/compressed",
        label="16UC1; jpeg compressed ",
        data=lambda t: jpeg(np.full((32, 32), 255, np.uint8)),
    )
    write(path, depth + camera() + joints() + commands())


@case
def h264_in_compressed_image(path):
    """A CompressedImage whose format is h264: a camera of 60 frames [fiftyone 7962]."""
    import av

    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.options = (
        32,
        32,
        "yuv420p",
        {"tune": "zerolatency", "g": "10"},
    )

    def packet(t):
        frame = av.VideoFrame.from_ndarray(picture(t), "rgb24").reformat(format="yuv420p")
        frame.pts = round(t * 30)
        return b"".join(map(bytes, encoder.encode(frame)))

    write(path, camera(label="h264", data=packet) + joints() + commands())


@case
def cut_zstd(path):
    """A compressed SQLite bag of 10 s lacks its last 100 bytes: what is whole is imported, or the cut is named [ros2
    1476].
    """
    write(
        path, camera(ticks(30, 10)) + joints(ticks(100, 10)) + commands(10), StoragePlugin.SQLITE3, CompressionMode.FILE
    )
    file = next(path.glob("*.zstd"))
    file.write_bytes(file.read_bytes()[:-100])
