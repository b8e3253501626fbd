"""Connects a recorder to the bus."""

import json
from concurrent.futures import TimeoutError as WaitTimeout
from typing import Protocol

from ..bus.session import Bus, Sample
from ..episodes.folder import number_of
from ..errors import DataError
from ..messages.codec import MAX_MESSAGE_BYTES
from .commands import from_json, from_toggle
from .intake import Stream
from .recorder import Recorder

_REPLY_S = 8.0  # Zenoh's queries time out after 10 s unless told otherwise


class Tap(Protocol):
    """The live view's side of the wire."""

    watched: frozenset[str]

    def offer(self, name: str, payload: bytes) -> None: ...


def subscribe_stream(bus: Bus, recorder: Recorder, stream: Stream, live: Tap | None = None) -> None:
    name = stream.name

    def receive(sample: Sample) -> None:
        watched = live is not None and name in live.watched
        if not (watched or recorder.wants_payloads):
            recorder.hear(stream)
            return
        payload, attachment = sample.payload, sample.attachment
        data = payload.to_bytes() if len(payload) <= MAX_MESSAGE_BYTES else None
        recorder.put(stream, data, None if attachment is None else attachment.to_bytes())
        if watched and live and data:
            live.offer(name, data)

    bus.subscribe(stream.metadata["key"], receive)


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

    bus.subscribe(key, toggle)
    bus.subscribe(f"{key}/cmd", command)
    bus.answer(f"{key}/cmd", lambda payload: perform(payload, _REPLY_S))
