"""ROS 2 bags, written by rosbags."""

from functools import cache

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from .datasets import painted

EPOCH_NS = 1_700_000_000 * 10**9
CUSTOM = "lab_msgs/msg/Reading"
# Six squares, and their Y, U and V in BT.601's table of colour bars.
_RGB = [[(255, 0, 0), (0, 255, 0), (0, 0, 255)], [(255, 255, 0), (0, 255, 255), (255, 255, 255)]]
_YUV = [[(81, 90, 240), (145, 54, 34), (41, 240, 110)], [(210, 16, 146), (170, 166, 16), (235, 128, 128)]]
COLOURS, _COLOURS_YUV = (np.array(squares, np.uint8).repeat(2, 0).repeat(2, 1) for squares in (_RGB, _YUV))


@cache
def store():
    types = get_typestore(Stores.ROS2_JAZZY)
    definition = "uint8 OPEN=1\nstring label\nuint64 timestamp\nfloat32[] forces\ngeometry_msgs/Point tip\nbool closed"
    types.register(get_types_from_msg(definition, CUSTOM))
    return types


def make(kind, *values, **fields):
    return store().types[kind.replace("/", "/msg/")](*values, **fields)


def header(ts_ns):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(ts_ns, 10**9)), "frame")


def vector(*values):
    return make("geometry_msgs/Vector3", *values)


def joint_state(ts_ns, positions, velocity=(), effort=()):
    arrays = (np.array(values, float) for values in (list(positions.values()), velocity, effort))
    return make("sensor_msgs/JointState", header(ts_ns), list(positions), *arrays)


def trajectory(ts_ns, positions):
    empty, soon = np.empty(0), make("builtin_interfaces/Duration", 0, 10**7)
    point = make(
        "trajectory_msgs/JointTrajectoryPoint", np.array([*positions.values()], float), empty, empty, empty, soon
    )
    return make("trajectory_msgs/JointTrajectory", header(ts_ns), list(positions), [point])


def image(ts_ns, pixels, encoding="rgb8", padding=0, cut=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    layout = (*pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1])
    return make("sensor_msgs/Image", header(ts_ns), *layout, rows.ravel()[: rows.size - cut])


def two_planes(ts_ns, encoding, padding=0):
    """COLOURS as nv12, nv21 or nv24."""
    height, width, _ = COLOURS.shape
    side = 1 if encoding == "nv24" else 2
    chroma = _COLOURS_YUV[::side, ::side, [2, 1] if encoding == "nv21" else [1, 2]].reshape(height // side, -1)
    planes = (np.pad(_COLOURS_YUV[..., 0], ((0, 0), (0, padding))), np.pad(chroma, ((0, 0), (0, 2 * padding // side))))
    data = np.concatenate([plane.ravel() for plane in planes])
    return make("sensor_msgs/Image", header(ts_ns), height, width, encoding, 0, width + padding, data)


def compressed(ts_ns, form, data):
    return make("sensor_msgs/CompressedImage", header(ts_ns), form, np.frombuffer(data, np.uint8))


def write_bag(path, messages, storage="SQLITE3", compression=None):
    """`messages` are (topic, the bag's time, message)."""
    writer, connections = Writer(path, version=9, storage_plugin=StoragePlugin[storage]), {}
    if compression:
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for topic, time_ns, message in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store())
            writer.write(connections[topic], time_ns, store().serialize_cdr(message, message.__msgtype__))
    return path


def robot_messages(seconds=1, start_ns=EPOCH_NS, flipped=False):
    """Two cameras of different sizes, joints whose order changes, and commands. The elbow is at 1 + time."""
    for tick in range(round(seconds * 60)):
        ts_ns, at = start_ns + tick * 10**9 // 60, tick / 60
        joints = {"shoulder": at, "elbow": 1 + at}
        yield (
            "/joint_states",
            ts_ns + 1000,
            joint_state(ts_ns, dict(sorted(joints.items())) if tick % 2 != flipped else joints),
        )
        yield "/arm/joint_trajectory", ts_ns + 2000, trajectory(ts_ns, {"elbow": 11 + at, "shoulder": 10 + at})
        if not tick % 2:
            yield "/front/image_raw", ts_ns + 3000, image(ts_ns, painted(tick // 2))
            yield "/wrist/image_raw", ts_ns + 4000, image(ts_ns, painted(100 + tick // 2, 121, 33))
