"""Lets other nodes control a recorder: a toggle on `<record>`, and JSON commands on `<record>/cmd`."""

import json
from concurrent.futures import TimeoutError as WaitTimeout

from ..bus.session import Bus, Sample
from ..episodes.folder.names import number_of
from ..errors import DataError
from .commands import from_json, from_toggle
from .recorder import Recorder
from .status.message import own_command_key

_REPLY_S = 8.0  # Zenoh's queries time out after 10 s unless told otherwise


def subscribe_controls(bus: Bus, recorder: Recorder, key: str) -> None:
    def toggle(sample: Sample) -> None:
        try:
            command = from_toggle(sample.payload.to_bytes())
        except DataError as error:
            recorder.report(f"ignored a message on {key}: {error}", repeats=True)
            return
        try:
            recorder.obey(command)
        except DataError as error:
            recorder.report(str(error))

    def perform(payload: bytes, wait_s: float | None) -> bytes:
        try:
            outcome = recorder.obey(from_json(payload))
        except DataError as error:
            recorder.report(f"refused a command: {error}", repeats=True)
            return reply(error=str(error))
        try:
            path = outcome.result(wait_s) if outcome and wait_s else None
        except WaitTimeout:
            return reply(pending=True)
        except DataError as error:
            return reply(error=str(error))
        return reply(episode=path and number_of(path.name), path=path and str(path))

    def reply(error: str | None = None, **result: object) -> bytes:
        state = "recording" if recorder.take else "idle"
        return json.dumps(
            {"ok": error is None, "error": error, "state": state, "episode": None, "path": None} | result
        ).encode()

    def command(sample: Sample) -> None:
        perform(sample.payload.to_bytes(), None)

    bus.subscribe(key, toggle, barrier=True)
    bus.subscribe(f"{key}/cmd", command, barrier=True)
    for queried in (f"{key}/cmd", own_command_key(key, recorder.id)):
        bus.answer(queried, lambda payload: perform(payload, _REPLY_S))
