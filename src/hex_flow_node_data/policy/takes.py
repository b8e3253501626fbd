"""The recorder as a policy's node sees it: which take is running, by its status, and the labels to give it."""

import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..bus.session import Bus, Sample
from ..errors import MalformedError
from ..messages.json.documents import parse_json
from ..recording.status.message import Status

SILENT_S = 1.5  # three of a recorder's statuses


@dataclass(frozen=True)
class RunningTake:
    number: int  # counts the takes that this node has seen begin
    episode: int | None
    task: str
    subtask: str
    intervening: bool
    overruled: bool  # whether that intervention is still the one that we began


class Takes:
    """With several recorders on one key, it follows the one that began recording first."""

    def __init__(self, bus: Bus, record_key: str) -> None:
        self.key = record_key
        self.on_change: Callable[[], None] = lambda: None
        self.heard_s = -math.inf
        self.default_task = ""
        self._take: RunningTake | None = None
        self._followed: tuple[str, str | None] | None = None  # the recorder's id, and the take's path
        self._elapsed_s = 0.0
        self._count = 0
        self._commands = bus.publisher(f"{record_key}/cmd", reliable=True)
        bus.subscribe(f"{record_key}/status", self._receive)

    def running(self, now_s: float) -> RunningTake | None:
        return self._take if now_s - self.heard_s < SILENT_S else None

    def label(self, metadata: dict[str, str]) -> None:
        if take := self._take:
            self._send(op="label", episode=take.episode, metadata=metadata)

    def intervene(self, on: bool, rival_s: float) -> None:
        """For another program, which began or ended that long ago."""
        self._send(op="intervene", on=on, rival_s=rival_s)

    def fail(self, reason: str) -> None:
        self._send(op="stop", outcome="failure", note=reason)

    def _send(self, **command: object) -> None:
        self._commands.put(json.dumps(command).encode())

    def _receive(self, sample: Sample) -> None:
        with suppress(MalformedError, KeyError, TypeError):
            self._follow(parse_json(sample.payload.to_bytes()), time.monotonic())
            self.on_change()

    def _follow(self, status: Status, now_s: float) -> None:
        if self._followed and self._followed[0] != status["id"] and self.running(now_s):
            return
        task = status["task"] or ""
        if status["state"] != "recording":
            self._take, self._followed, self.default_task = None, None, task
        else:
            # A take that saved nothing leaves its path to the next, which may begin before the next status.
            self._count += self._followed != (status["id"], status["path"]) or status["elapsed_s"] < self._elapsed_s
            self._followed, self._elapsed_s = (status["id"], status["path"]), status["elapsed_s"]
            self._take = RunningTake(
                self._count,
                status["episode"],
                task,
                status["subtask"] or "",
                status["intervening"],
                status["overruled"],
            )
        self.heard_s = now_s
