"""Large sets: python -m tests.benchmarks.sets [EPISODES] [FORMAT...], by default 2000 and lerobot.

One episode is appended to a set of that many and to one of a tenth, and `check` and `Samples` run twice over them.
Each figure is of the whole command with one job. An append is given the whole folder, and is the least of three.
"""

import sys
import tempfile
import time
from pathlib import Path

from hex_flow_node_data.episodes.labels.edits import write_labels
from hex_flow_node_data.terminal import table
from tests.benchmarks.commands import measure
from tests.support.datasets import camera, robot
from tests.support.episodes import write_episode
from tests.support.processes import BIN

SECONDS = 2  # of an episode; with so little to encode, the set's size weighs as much as it can
APPENDS = 3
MOST_GROWTH = 2  # of an append's cost, at ten times the size
MOST_SECOND_S = 10
SAMPLES = "import sys; from hex_flow_node_data import Samples; print(len(Samples(sys.argv[1], jobs=1).episode_ends))"


def record(folder, numbers):
    frames = camera(seconds=SECONDS)
    for number in numbers:
        take = write_episode(folder, robot(SECONDS, level=number / 1000) + frames, task="cups")
        write_labels(take, {"outcome": "success"})


def timed(*command):
    """Wall seconds, CPU seconds and the last line of output."""
    began_s, cost = time.monotonic(), measure(*command)
    return time.monotonic() - began_s, cost.cpu_s, cost.output[-1]


def append_costs(folder, size, formats):
    takes, program = folder / "takes", (BIN / "hex-flow-data", "export", "--jobs", 1)
    record(takes, range(size))
    for form in formats:
        measure(*program, takes, folder / form, "--format", form)
    runs = {form: [] for form in formats}
    for number in range(size, size + APPENDS):
        record(takes, [number])
        for form in formats:
            *seconds, said = timed(*program, takes, folder / form, "--append")
            assert said.startswith("added 1 "), said
            runs[form].append(seconds)
    return {form: min(seconds) for form, seconds in runs.items()}


def main(folder, size="2000", *formats):
    size, formats, results = int(size), formats or ["lerobot"], []
    small, large = (append_costs(folder / str(count), count, formats) for count in (size // 10, size))
    for form in formats:
        is_met = large[form][0] <= MOST_GROWTH * small[form][0]
        results.append((is_met, f"append as {form} at {size // 10}, then at {size}", *small[form], *large[form]))
    takes = folder / str(size) / "takes"
    commands = {
        "check": (BIN / "hex-flow-data", "check", takes, "--jobs", 1),
        "Samples": (sys.executable, "-c", SAMPLES, takes),
    }
    for name, command in commands.items():
        (*first, said), (*second, said_again) = timed(*command), timed(*command)
        assert said == said_again and str(size + APPENDS) in said, (said, said_again)
        results.append((second[0] <= MOST_SECOND_S, f"{name} of {size}, then again", *first, *second))
    rows = [("met" if met else "MISSED", title, *(f"{s:.2f}" for s in seconds)) for met, title, *seconds in results]
    print(*table(("", "", "s", "CPU s", "then s", "CPU s"), rows), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(scratch), *sys.argv[1:])
