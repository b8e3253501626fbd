"""LeRobot sets that are written without LeRobot, laid out as its versions do, with the robots that real sets have."""

import io
import json
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from .datasets import number_in, painted, read_json, video

STATE, ACTION = "observation.state", "action"
SO101 = [f"{joint}.pos" for joint in "shoulder_pan shoulder_lift elbow_flex wrist_flex wrist_roll gripper".split()]  # noqa: SIM905
ALOHA = [
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
]
POSE = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]
TEMPLATES = {
    "v2": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    },
    "v3": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
}


@dataclass
class Desk:
    """`numbers` gives an episode's features from its number and its times."""

    numbers: object
    names: dict
    fps: float = 30
    cameras: dict = field(default_factory=lambda: {"observation.images.top": "video"})


def arm(number, times_s, scale=1.0, tick=2 * np.pi / 4096, joints=5):
    """The state and the action of an arm that trails its leader, and of a gripper that snaps shut on an object."""

    def leader(at_s):
        path = 0.6 * np.sin(2.5 * at_s[:, None] + np.arange(joints) + number) + np.arange(joints) / 4
        return np.c_[path, np.where(at_s > 0.5, 0.0, 1.2)]

    state = leader(times_s - 0.1)
    state[:, -1] = state[:, -1].clip(0.3)
    state += np.random.default_rng(number).integers(-1, 2, state.shape) * tick
    return {STATE: np.round(state / tick) * tick * scale, ACTION: leader(times_s) * scale}


def _aloha(number, times_s):
    left, resting = arm(number, times_s, joints=6), arm(number, 0 * times_s, joints=6)
    both = {key: np.c_[left[key], resting[key] + number / 100] for key in left}
    effort = np.random.default_rng(number).normal(0, 300, both[STATE].shape)
    return both | {"observation.effort": effort, "next.done": (times_s == times_s[-1])[:, None]}


def _mobile(number, times_s):
    """The state has a lift that nothing commands in its middle, and the action has the base's speed at its start."""
    own, speed = arm(number, times_s, 57.3), np.where(times_s % 0.6 < 0.3, 0.0, 90.0)
    return {STATE: np.insert(own[STATE], [2, 2], np.c_[times_s, -times_s], axis=1), ACTION: np.c_[speed, own[ACTION]]}


def _steps(number, times_s):
    """The action is a step of a pose whose roll lies at the wrap from pi to minus pi."""
    random = np.random.default_rng(number)
    steps = np.c_[random.uniform(-0.03, 0.03, (len(times_s), 6)), times_s > times_s.mean()]
    pose = np.c_[steps[:, :6].cumsum(axis=0) + np.array([0.4, 0, 0.2, 0, 0, 0]), steps[:, 6]]
    pose[:, 3] = np.where(np.arange(len(pose)) % 9 == 4, -3.13, 3.13)
    return {STATE: pose, ACTION: steps}


def _openpi(number, times_s):
    own = _steps(number, times_s)
    return {"state": np.c_[own[STATE], -own[STATE][:, 6]], "actions": own[ACTION] * 30}


def _pusht(number, times_s):
    own = {key: 250 + values[:, :2] for key, values in arm(number, times_s / 3, 200).items()}
    return own | {"next.reward": times_s[:, None] / 10, "observation.environment_state": np.outer(times_s, range(16))}


DESKS = {
    "so101 in degrees": Desk(lambda n, t: arm(n, t, 57.3), {STATE: SO101, ACTION: SO101}),
    "ticks with no names": Desk(lambda n, t: {k: v + 2048 for k, v in arm(n, t, 651.9).items()}, {}, fps=29),
    "aloha": Desk(
        _aloha,
        {key: {"motors": ALOHA} for key in (STATE, ACTION, "observation.effort")},
        fps=50,
        cameras={"observation.images.cam_high": "video", "observation.images.rgb.wrist": "video"},
    ),
    "other widths": Desk(_mobile, {STATE: [*SO101[:2], "lift", "tilt", *SO101[2:]], ACTION: ["x.vel", *SO101]}),
    "steps of a pose": Desk(_steps, {STATE: {"motors": POSE}, ACTION: {"motors": POSE}}, fps=3),
    "openpi": Desk(_openpi, {"state": ["state"], "actions": ["actions"]}, fps=10, cameras={"wrist_image": "image"}),
    "pusht": Desk(
        _pusht,
        {key: {"motors": ["motor_0", "motor_1"]} for key in (STATE, ACTION)},
        fps=10,
        cameras={"observation.image": "video"},
    ),
}
LATE_START = Desk(lambda n, times_s: arm(n, (times_s - 1.5).clip(0), 57.3), {STATE: SO101, ACTION: SO101})


def write_video(path, pictures, fps, codec="libx264"):
    """With B-frames and few keyframes, so that an episode in a shared file begins between two."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options={"g": "25"})
        stream.height, stream.width = pictures[0].shape[:2]
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def _png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": "frame.png"}


def write_set(root, desk=DESKS["so101 in degrees"], version="v3.0", lengths=(40, 31), more=None, codec="libx264"):
    """Episode n has the task n % 2, and shows 100 n + its row. `more` gives it further columns, from its length."""
    tasks, templates, tables, entries, clips = ["stack the cups", "把杯子叠起来"], TEMPLATES[version[:2]], {}, [], {}
    features = {key: {"dtype": kind, "shape": [48, 96, 3], "names": None} for key, kind in desk.cameras.items()}
    for number, length in enumerate(lengths):
        rows, first = np.arange(length), sum(lengths[:number])
        place = {"episode_chunk": 0, "episode_index": number, "chunk_index": 0, "file_index": 0}
        numbers = {
            k: v if v.dtype == bool else v.astype("f4") for k, v in desk.numbers(number, rows / desk.fps).items()
        }
        own = {"timestamp": (rows / desk.fps).astype("f4"), "frame_index": rows, "index": first + rows}
        own |= {"episode_index": 0 * rows + number, "task_index": 0 * rows + number % 2}
        numbers |= {key: values[:, None] for key, values in own.items()}
        for key, values in numbers.items():
            features[key] = {"dtype": values.dtype.name, "shape": [values.shape[1]], "names": desk.names.get(key)}
        columns = {key: pa.array(list(v) if v.shape[1] > 1 else v[:, 0]) for key, v in numbers.items()}
        entry = {"episode_index": number, "tasks": [tasks[number % 2]], "length": length}
        shared = {"data/chunk_index": 0, "data/file_index": 0}
        pictures = [painted(100 * number + row) for row in range(length)]
        for key, kind in desk.cameras.items():
            if kind == "image":
                columns[key] = pa.array(map(_png, pictures))
                continue
            clips.setdefault(templates["video_path"].format(video_key=key, **place), []).extend(pictures)
            span = {"from_timestamp": first / desk.fps, "to_timestamp": (first + length) / desk.fps}
            shared |= {f"videos/{key}/{n}": value for n, value in {"chunk_index": 0, "file_index": 0, **span}.items()}
        entries.append(entry | shared if version == "v3.0" else entry)
        columns |= more(length) if more else {}
        tables.setdefault(templates["data_path"].format(**place), []).append(pa.table(columns))
    for name, pictures in clips.items():
        write_video(root / name, pictures, desk.fps, codec)
    files = {name: pa.concat_tables(parts) for name, parts in tables.items()}
    (root / "meta").mkdir(parents=True)
    if version == "v3.0":
        files["meta/episodes/chunk-000/file-000.parquet"] = pa.Table.from_pylist(entries)
        files["meta/tasks.parquet"] = pa.table({"task_index": [0, 1], "__index_level_0__": tasks})
    else:
        listed = [{"task_index": number, "task": task} for number, task in enumerate(tasks)]
        for name, lines in {"episodes": entries, "tasks": listed}.items():
            (root / f"meta/{name}.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    for name, table in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / name, row_group_size=25)
    info = {"codebase_version": version, "robot_type": "desk", "total_episodes": len(lengths), "chunks_size": 1000}
    (root / "meta/info.json").write_text(json.dumps(info | templates | {"fps": desk.fps, "features": features}))
    return root


def edit_info(root, **entries):
    (root / "meta/info.json").write_text(json.dumps(read_json(root / "meta/info.json") | entries))


def columns_of(root):
    """Of all episodes together."""
    table = pa.concat_tables(map(pq.read_table, sorted(root.glob("data/*/*.parquet"))))
    return table.to_pydict()


def painted_in(root, key):
    """The numbers that a camera shows in all episodes of an export in the format v3.0."""
    return [number_in(pixels) for path in sorted(root.glob(f"videos/{key}/*/*.mp4")) for pixels in video(path)]
