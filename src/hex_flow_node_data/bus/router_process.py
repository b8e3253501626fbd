"""Our router in a process of its own, so that the robot's messages flow on while its parent is frozen."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict

from ..errors import DataError
from .router import Multicast, Router

_READY = "routing"
_CLOSE = "close"
_CLOSING_S = 2.0
_ORPHANED_S = 1.0  # a policy's node dies with the same parent, and its hold still has to reach the robot


class RouterProcess:
    """It ends when its standard input does, so it outlives a parent that is killed only by a moment."""

    def __init__(self, listen: Sequence[str], multicast: Multicast | None) -> None:
        command = [sys.executable, "-m", __name__, json.dumps(multicast and asdict(multicast)), *listen]
        # A session of its own keeps the terminal's Ctrl-C from it: the last take still needs it then.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        assert self._process.stdout
        if (answer := self._process.stdout.readline().strip()) != _READY:
            self.close()
            raise DataError(answer or f"the router exited with code {self._process.returncode}")

    def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(_CLOSE, timeout=_CLOSING_S)
        self._process.kill()


def _main() -> None:
    multicast, listen = json.loads(sys.argv[1]), sys.argv[2:]
    try:
        router = Router(listen, multicast and Multicast(**multicast))
    except DataError as error:
        print(error)
        return
    with closing(router):
        print(_READY, flush=True)
        if sys.stdin.read() != _CLOSE:
            time.sleep(_ORPHANED_S)


if __name__ == "__main__":
    _main()
