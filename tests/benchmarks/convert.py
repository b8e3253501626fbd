"""Importing bags: python -m tests.benchmarks.convert. Needs scikit-image."""

import shutil
import tempfile
from pathlib import Path

from tests.benchmarks import scene
from tests.benchmarks.commands import measure
from tests.support import bags
from tests.support.processes import BIN


def import_(folder):
    pictures = [scene.frame(0, number) for number in range(10)]

    def messages(count):
        for number in range(count):
            ts_ns = bags.EPOCH_NS + number * 10**9 // 30
            yield "/camera/color", ts_ns, bags.image(ts_ns, pictures[number % 10][0])
            yield "/camera/depth", ts_ns, bags.image(ts_ns, pictures[number % 10][1], "16UC1")
            for time_ns in range(ts_ns, ts_ns + 33 * 10**6, 2 * 10**6):
                yield "/joint_states", time_ns, bags.joint_state(time_ns, dict.fromkeys("abcdefg", number / 7))

    for storage in ("SQLITE3", "MCAP"):
        for count in (140, 1400):
            bag = bags.write_bag(folder / "bag", messages(count), storage)
            size = sum(file.stat().st_size for file in bag.iterdir()) / 2**30
            cost = measure(BIN / "hex-flow-data", "import", bag, folder / "imported")
            print(f"{storage} bag of {size:.1f} GB: {cost.cpu_s:.1f} s of CPU, {cost.peak_mb:.0f} MB")
            for done in (bag, folder / "imported"):
                shutil.rmtree(done)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        import_(Path(scratch))
