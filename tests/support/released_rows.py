"""The rows of clean episodes, by the public interface alone, so that an earlier release can run this too.

In a checkout of that release, with this file: python -m tests.support.released_rows > rows.json
"""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from hex_flow_node_data import export, import_bag

from . import cases
from .datasets import camera, robot
from .episodes import desk_messages, write_episode
from .processes import DATA


def _copied(source):
    return lambda folder: shutil.copy(source, folder)


def _imported(case):
    def make(folder):
        case(folder.with_name("bag"))
        import_bag(folder.with_name("bag"), folder)

    return make


EPISODES = {
    "demo": _copied(DATA / "release_387c3c7/demo.mcap"),
    "simulator": _copied(DATA / "legacy/moving_arms.mcap"),
    "desk": lambda folder: write_episode(folder, desk_messages(2, jitter_ms=3)),
    "two cameras": lambda folder: write_episode(folder, robot() + camera() + camera("side_color", start_s=0.016)),
    "no camera": lambda folder: write_episode(folder, robot()),
    **{
        name: _imported(getattr(cases, name))
        for name in ("late_then_early", "quaternion_flip", "two_publishers", "joint_jog", "trajectory")
    },
}


def rows_of(name, folder, recipe=None):
    """The names and a digest of each column, and the recipe that the set stored."""
    (folder / "takes").mkdir(parents=True)
    EPISODES[name](folder / "takes")
    recipe = recipe or ({"action": "next-state"} if name == "simulator" else None)  # it has no commands
    summary = export(folder / "takes", folder / "set", "lerobot", recipe=recipe, jobs=1)
    table = pq.read_table(folder / "set/data/chunk-000/file-000.parquet")
    digests = {key: hashlib.sha256(str(table[key].to_pylist()).encode()).hexdigest()[:12] for key in table.column_names}
    rows = {key: summary[key] for key in ("fps", "frames", "cameras", "dimensions")}
    return rows | {"columns": list(digests.items())}, summary["recipe"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = (f"{json.dumps(name)}: {json.dumps(rows_of(name, Path(scratch) / name))}" for name in EPISODES)
        print("{\n" + ",\n".join(lines) + "\n}")
