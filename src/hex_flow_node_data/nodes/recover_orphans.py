"""Started by the recorder to recover the `.partial` files that it found."""

import logging
import os
import signal
import sys
from pathlib import Path

from ..episodes.recovery.repair import recover
from ..errors import DataError, explain
from ..terminal import log
from .runtime import leave, start_logging


def main() -> None:
    os.nice(10)
    start_logging(logging.INFO)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())  # unwinds, which removes a half-made copy
    for path in map(Path, sys.argv[1:]):
        try:
            result = recover(path)
        except (DataError, OSError) as error:
            log.warning("%s could not be recovered, and is unchanged: %s", path.name, explain(error))
            continue
        if result.status not in ("in_use", "gone"):
            for line in result.lines():
                log.info("%s", line)
    leave(0)


if __name__ == "__main__":
    main()
