"""hex-flow-data-keyboard: publishes the letters typed in its terminal on `teleop_keyboard`."""

import string
import time
from contextlib import suppress

from ..errors import DataError
from ..launch.signals import Stop
from ..messages.topics import builtin_codec
from ..settings.nodes import KeyboardSettings
from ..terminal import log
from ..timing.now import open_clock
from .runtime import open_bus, run_node, ticks, wait_for_router
from .tty import HOLD_S, find_terminal, is_foreground, read_keys, single_keys


def main() -> None:
    run_node(KeyboardSettings, _run)


def _run(settings: KeyboardSettings, stop: Stop) -> int:
    terminal = find_terminal()
    if terminal is None or not is_foreground(terminal):
        raise DataError("there is no terminal to read keys from; run this in the foreground of one (ssh -t)")
    clock, codec = open_clock(settings.hex_ptp_clock), builtin_codec("HexTeleopKeyboard")
    bus = open_bus(settings, "teleop_keyboard")
    publisher = bus.publisher(settings.key("teleop_keyboard"))
    bus.start()
    typed_s = dict.fromkeys(string.ascii_lowercase, -HOLD_S)
    with single_keys(terminal), suppress(EOFError):
        if wait_for_router(bus, stop):
            log.info("ready: publishing this terminal's keys on %s", settings.key("teleop_keyboard"))
        for _ in ticks(settings.rate_hz, stop):
            keys, now_s = read_keys(terminal), time.monotonic()
            typed_s.update((key.lower(), now_s) for key in keys if key.lower() in typed_s)
            held = {f"key_{letter}": True for letter, when_s in typed_s.items() if now_s - when_s < HOLD_S}
            publisher.put(codec.encode({"ts_ns": clock.now_ns(), **held}))
    bus.close(0.5)
    return 0


if __name__ == "__main__":
    main()
