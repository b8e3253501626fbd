"""Episodes whose every value tells its origin, and plain readers of what is exported from them."""

import hashlib
import json

import av
import numpy as np
import pyarrow.parquet as pq

from hex_flow_node_data.episodes.folder.cache import CACHE_FOLDER
from hex_flow_node_data.episodes.folder.locations import find_episodes
from hex_flow_node_data.episodes.folder.outline import outline_of
from hex_flow_node_data.episodes.read.reader import Reader
from hex_flow_node_data.robot.episode import RobotEpisode
from hex_flow_node_data.samples.recipe.definition import Asked, Recipe
from hex_flow_node_data.samples.recipe.settler import Settler

from . import wire
from .episodes import START_NS, stream, write_episode

BITS = 12


def painted(number, width=96, height=48):
    """The number as black and white bars, which survive any codec."""
    bars = np.array([235 if number >> bit & 1 else 20 for bit in range(BITS)], np.uint8)
    return np.ascontiguousarray(np.broadcast_to(bars[np.arange(width) * BITS // width][:, None], (height, width, 3)))


def number_in(pixels):
    row = np.asarray(pixels)[2, :, 1]
    return sum(int(row[int((bit + 0.5) * len(row) / BITS)] > 128) << bit for bit in range(BITS))


def seconds_of(ts_ns):
    return (ts_ns - START_NS) / 1e9


def camera(name="head_color", hz=30, seconds=1.0, first=0, size=(96, 48), **options):
    return stream(name, lambda number, ts_ns: wire.image(ts_ns, painted(first + number, *size)), hz, seconds, **options)


def robot(seconds=1.0, level=0.0, commands=True):
    """A state's positions are its time plus `level`, and a command's are 100 more. Both start 50 ms early."""
    span = {"seconds": seconds + 0.1, "start_s": -0.05}
    messages = stream(
        "left_arm_state", lambda _, t: wire.arm_state(t, jnt_pos=[level + seconds_of(t)] * 6), 200, **span
    )
    orders = stream("left_arm_ctrl", lambda _, t: wire.arm_ctrl(t, 100 + level + seconds_of(t)), 100, **span)
    return messages + orders * commands


def write_takes(folder, count, seconds=0.5):
    for n in range(count):
        labels = {"task": f"task {n % 2}", "outcome": ("success", "failure")[n % 2], "metadata": {"scene": n // 2}}
        write_episode(folder, robot(seconds, level=10 * n) + camera(seconds=seconds, first=64 * n), **labels)
    return folder


def video(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def rows(dataset, number=0):
    table = pq.read_table(dataset / f"data/chunk-000/file-{number:03d}.parquet")
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def shown(dataset, name="head_color", number=0):
    return [number_in(p) for p in video(dataset / f"videos/observation.images.{name}/chunk-000/file-{number:03d}.mp4")]


def read_json(path):
    return json.loads(path.read_text())


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != CACHE_FOLDER)
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def settled(path, recipe=None):
    return Settler(Asked(recipe or Recipe()))(outline_of(find_episodes(path)[0]))


def as_drafted(path):
    return RobotEpisode(Reader(path), settled(path).recipe.whole_robot)
