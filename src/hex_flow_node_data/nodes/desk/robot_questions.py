"""What `record` asks about the robot after its first take, while a missing topic still costs one take and not a day.

The draft is made by a process of its own, this module, so that it cannot hold up the next take.
"""

import os
import subprocess
import sys
import threading
from pathlib import Path

from ...errors import DataError
from ...jobs.places import Place
from ...recording.recorder import Recorder
from ...robot.file import load_robot, nearest_file
from ...terminal import log, printable

_NICENESS = 10
_TIMEOUT_S = 60


def declared_rates(folder: Path) -> dict[str, float]:
    """By topic, with and without a ROS name's slash. A mistake in the file must not keep anyone from recording."""
    try:
        robot = load_robot(file.url) if (file := nearest_file(Place.of(folder))) else None
    except (DataError, OSError) as error:
        log.warning("%s", error)
        return {}
    rates = {name.removeprefix("/"): facts.hz for name, facts in (robot.topics if robot else {}).items() if facts.hz}
    return rates | {f"/{name}": hz for name, hz in rates.items()}


class RobotQuestions:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._asking: threading.Thread | None = None

    def ask_once(self, *, wait: bool = False) -> None:
        """Does nothing until a take has been saved."""
        take = self._recorder.last
        if not self._asking and take and take.result.done.done() and take.result.path:
            self._asking = threading.Thread(target=_ask, args=(take.result.path,), name="questions", daemon=True)
            self._asking.start()
        if self._asking and wait:
            self._asking.join()


def _ask(episode: Path) -> None:
    command = [sys.executable, "-m", __name__, str(episode)]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired:
        return  # check asks them too
    for line in answer.stdout.decode(errors="replace").splitlines():
        log.warning("%s", line)


if __name__ == "__main__":
    from ...samples.recipe.settler import open_questions

    os.nice(_NICENESS)
    sys.stdout.buffer.write("\n".join(map(printable, open_questions(Path(sys.argv[1])))).encode())
