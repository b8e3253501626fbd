"""Follows the recorder that records into the console's folder, and passes the operator's commands on to it."""

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import orjson

from ...bus.session import Bus, Sample
from ...episodes.folder.names import DISCARDED
from ...errors import DataError
from ...messages.spec import Role
from ...nodes.desk.status_display import is_silent
from ...recording import commands
from ...recording.status.message import LastTake, Status, TopicStatus, own_command_key
from ...settings.nodes import NodeSettings
from ..library.entries import is_inside

_GONE_S = 2.5  # five statuses in a row
_REPLY_S = 10.0  # the recorder answers within 8 s, even if its disk hangs
_CATCH_UP_S = 1.0
_MAX_STATUS_BYTES = 2**20
_STATUS = "/status"
CAMERA_ROLES = (Role.COLOR.value, Role.DEPTH.value)


@dataclass(frozen=True)
class LastEpisode:
    """As it is on the disk now, since the recorder does not hear of a discard or an undo in Review."""

    name: str  # in the list
    place: Literal["saving", "kept", "discarded", "gone"]


@dataclass(frozen=True)
class News:
    """All that the Record screen shows, so that a reload or a second tab shows the same."""

    status: Status | None  # None: no recorder answers
    is_expected: bool  # the console was started along with a recorder
    was_heard: bool
    absence: str = ""  # why there is no status
    cameras: list[str] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)  # topics that should not be
    error_age_s: float | None = None  # None: the status's error is older than the latest take, or than this console
    idle_s: float | None = None  # since the last take ended
    last: LastEpisode | None = None


def _is_missed(topic: TopicStatus) -> bool:
    return topic["blocks_start"] or (is_silent(topic) and not topic["on_change"])


class RecorderLink:
    def __init__(self, folder: Path, settings: NodeSettings) -> None:
        self.changed = asyncio.Event()  # set and replaced with each status
        self._folder = folder
        self._loop = asyncio.get_running_loop()
        self._status: Status | None = None
        self._heard_s = 0.0
        self._key = ""  # the recorder's `record` key
        self._elsewhere: tuple[float, str] = (0.0, "")  # when a recorder of another folder was heard, and that folder
        self._error_s: float | None = None
        self._ended_s: float | None = None
        given_key = settings.hex_flow_remap.get("record")
        self._is_expected = given_key is not None
        self._bus = Bus("console", settings.zenoh_connect, settings.zenoh_config, quiet=True)
        self._bus.subscribe(f"{given_key or '**'}{_STATUS}", self._receive)
        self._bus.start()

    def close(self) -> None:
        self._bus.close(0.5)

    @property
    def status(self) -> Status | None:
        return self._status if time.monotonic() - self._heard_s < _GONE_S else None

    def news(self) -> News:
        if (status := self.status) is None:
            return News(None, self._is_expected, self._status is not None, self._absence())
        topics, now_s = status["topics"], time.monotonic()
        cameras = [name for role in CAMERA_ROLES for name, topic in topics.items() if topic["role"] == role]
        return News(
            status,
            self._is_expected,
            was_heard=True,
            cameras=cameras,
            silent=[name for name, topic in topics.items() if _is_missed(topic)],
            error_age_s=None if self._error_s is None else now_s - self._error_s,
            idle_s=None if self._ended_s is None else now_s - self._ended_s,
            last=self._last_episode(Path(status["folder"]).resolve(), last) if (last := status["last"]) else None,
        )

    def _last_episode(self, folder: Path, take: LastTake) -> LastEpisode:
        path = folder / Path(take["path"]).name
        name = str(path.relative_to(self._folder))
        if not take["saved"]:
            return LastEpisode(name, "discarded" if take["discarded"] else "saving")
        if os.path.exists(path):
            return LastEpisode(name, "kept")
        return LastEpisode(name, "discarded" if os.path.exists(folder / DISCARDED / path.name) else "gone")

    async def command(self, request: Mapping[str, Any]) -> Path | None:
        """Returns its episode, once the status shows its effect. Nothing is sent but to this recorder's own key."""
        payload = orjson.dumps(request)
        commands.from_json(payload)  # refused here, a bad request leaves no error on the recorder
        if (status := self.status) is None:
            raise DataError(self._absence())
        sent_s, key = time.monotonic(), own_command_key(self._key, status["id"])
        answer = await asyncio.to_thread(self._bus.ask, key, payload, _REPLY_S)
        if answer is None:
            raise DataError("the recorder did not answer")
        reply = orjson.loads(answer)
        if not reply["ok"]:
            raise DataError(reply["error"])
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._until_state(reply["state"], sent_s), _CATCH_UP_S)
        return Path(reply["path"]) if reply["path"] else None

    async def _until_state(self, state: str, since_s: float) -> None:
        while not (self._heard_s > since_s and self._status and self._status["state"] == state):
            await self.changed.wait()

    def _absence(self) -> str:
        heard_s, folder = self._elsewhere
        if not self._bus.connected.is_set():
            return f"No Zenoh router answers at {self._bus.where}."
        if self._status:
            return "The recorder has stopped answering. A take that it was making is recovered when it returns."
        if time.monotonic() - heard_s < _GONE_S:
            return f"A recorder is running, but it records into {folder}."
        return f"No recorder records into {self._folder}."

    def _receive(self, sample: Sample) -> None:
        """On Zenoh's thread. Any node may have a key that ends as the recorder's does."""
        key = str(sample.key_expr)
        if len(sample.payload) > _MAX_STATUS_BYTES or "*" in key:
            return
        with suppress(ValueError, RuntimeError):  # not JSON; or the loop has closed
            status = orjson.loads(sample.payload.to_bytes())
            if isinstance(status, dict) and status.keys() >= Status.__required_keys__ and str(status["id"]).isalnum():
                self._loop.call_soon_threadsafe(self._take, key.removesuffix(_STATUS), status)

    def _take(self, key: str, status: Any) -> None:
        now_s, before = time.monotonic(), self.status
        if not is_inside(Path(status["folder"]), self._folder):
            self._elsewhere = (now_s, status["folder"])
            return
        if before and status["id"] != before["id"]:
            return  # a second recorder of this folder; the first is followed for as long as it answers
        was, now = (bool(item and item["state"] == "recording") for item in (before, status))
        if now and (not was or (before and before["episode"] != status["episode"])):
            self._error_s = self._ended_s = None
        elif was and not now:
            self._ended_s = now_s
        if not self._status or self._status["id"] != status["id"]:
            self._error_s = self._ended_s = None
        elif status["error_count"] > self._status["error_count"]:
            self._error_s = now_s
        self._status, self._key, self._heard_s = status, key, now_s
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()
