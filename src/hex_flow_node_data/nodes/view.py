"""Plays one episode to Foxglove, with no router."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..episodes.read.reader import Reader
from ..errors import DataError
from ..launch.signals import Stop
from ..live.protocol import PlayState
from ..live.server import Server
from ..live.topics import CameraOutlet, ValuesOutlet
from ..messages.json.documents import to_json
from ..messages.json.schema import inferred_schema
from ..messages.spec import Origin
from ..messages.stored import Stored, json_encoding, reshaped_name, table_encoding
from ..replaying.player import Player
from ..terminal import Throttle, log

_POLL_S = 0.05
_SUBSCRIBING_S = 0.3  # a viewer subscribes topic by topic
_STILL_NS = 10**9  # how far back a paused picture looks for each topic's latest message


def run_view(path: Path, host: str, port: int, loop: bool, stop: Stop, origins: Sequence[str] = ()) -> None:
    reader = Reader(path)
    topics = [name for name, topic in reader.filled.items() if not topic.opaque]
    if not topics:
        raise DataError(f"{path} holds no state or image to show")
    viewing = _Viewing(reader, topics, host, port, origins)
    log.info("open %s in Foxglove to see %s (%.1f s); Ctrl-C quits", viewing.server.url, path, reader.duration_s)
    threading.Thread(target=viewing.keep_time, args=(stop,), name="time", daemon=True).start()
    viewing.run(loop, stop)


class _Viewing:
    def __init__(self, reader: Reader, topics: list[str], host: str, port: int, origins: Sequence[str]) -> None:
        self._reader, self._topics = reader, topics
        self._start_ns, self._end_ns = span_ns = reader.start_ns, reader.end_ns
        self._player = Player(lambda _, stored: stored, self._emit, rate_hz=100)
        self._ended = False
        self._still_ns: int | None = None
        self._again = threading.Event()
        self._warnings = Throttle()
        self.server = Server(reader.path.name, host, port, self._control, span_ns, origins=origins)
        self._outlets = {name: self._outlet(name) for name in topics}

    def _outlet(self, name: str) -> ValuesOutlet | CameraOutlet:
        spec = self._reader.topics[name].spec
        if spec.is_image:
            return CameraOutlet(self.server, spec)
        if spec.table:
            return ValuesOutlet(self.server, spec, table_encoding(spec.table, "json"))
        # Not the stored schema: in an older file it may declare a matrix, which would hide the topic.
        first = next(self._reader.stored([name]))
        schema_name = reshaped_name(name) if spec.origin is Origin.ROS2 else first.encoding.schema_name or name
        return ValuesOutlet(self.server, spec, json_encoding(schema_name, inferred_schema(self._reader.values(first))))

    def _repeat_standing_poses(self, time_ns: int) -> None:
        """Such as those of /tf_static, which an episode holds once, at its start."""
        for name, outlet in self._outlets.items():
            if isinstance(outlet, ValuesOutlet) and outlet.spec.on_change:
                with suppress(DataError):  # playing reports it
                    outlet.repeat_poses(partial(self._json_until, name, time_ns), time_ns)

    def _json_until(self, topic: str, time_ns: int) -> list[bytes]:
        """The newest first."""
        messages = list(self._reader.stored([topic], self._start_ns, time_ns + 1))
        return [to_json(self._reader.values(stored)) for stored in reversed(messages)]

    def _emit(self, time_ns: int, topic: str, stored: Stored) -> None:
        """Decodes only now, and only what is watched."""
        outlet = self._outlets[topic]
        if not outlet.watched:
            return
        try:
            if isinstance(outlet, CameraOutlet):
                outlet.send(self._reader.frame(stored), time_ns)
            elif outlet.wants(time_ns):
                outlet.send(to_json(self._reader.values(stored)), time_ns)
        except DataError as error:
            self._warnings.warn(topic, str(error))

    def _state(self) -> PlayState:
        playhead = self._player.playhead
        return PlayState(not playhead.paused, playhead.speed, self._player.position_ns or self._start_ns, self._ended)

    def _control(self, request: PlayState) -> PlayState:
        self._player.change(speed=request.speed if 0 < request.speed < math.inf else None, paused=not request.playing)
        if request.time_ns is not None or (self._ended and request.playing):
            self._ended = False
            self._player.seek(self._start_ns if request.time_ns is None else request.time_ns)
            self.server.tell_time(self._player.position_ns, now=True)
            self._again.set()
            self._still_ns = None if request.playing else request.time_ns
        return self._state()

    def keep_time(self, stop: Stop) -> None:
        while not stop.wait(_POLL_S):
            self.server.tell_time(position_ns := self._player.position_ns or self._start_ns)
            self._repeat_standing_poses(position_ns)
            if self._player.playhead.paused and not self.server.has_subscribers:
                self._player.change(paused=False)  # the next viewer may have no play button
            if (time_ns := self._still_ns) is not None:
                self._still_ns = None
                self._show_still(time_ns)
        self._player.stop()

    def _show_still(self, time_ns: int) -> None:
        """After a seek while paused: each topic's latest message."""
        with suppress(DataError):  # playing reports it
            latest = {m.topic: m for m in self._reader.stored(self._topics, time_ns - _STILL_NS, time_ns + 1)}
            for topic, stored in latest.items():
                self._emit(time_ns, topic, stored)

    def run(self, loop: bool, stop: Stop) -> None:
        while True:
            while not self.server.has_subscribers:  # a short episode would be over before the viewer opens
                if stop.wait(_POLL_S):
                    return
            stop.wait(_SUBSCRIBING_S)
            self._again.clear()
            if self._ended:  # a new viewer has been told the time of the end
                self._player.seek(self._start_ns)
                self.server.tell_time(self._start_ns, now=True)
            self._ended = False
            self.server.tell_playback(self._state())
            while self._player.play(self._reader, self._topics, self._start_ns, self._end_ns) and loop:
                self._player.seek(self._start_ns)
                self.server.tell_time(self._start_ns, now=True)
                self.server.tell_playback(self._state(), did_seek=True)
            if stop.wait(0):
                return
            self._ended = True
            self.server.tell_playback(self._state())
            log.info("the episode has ended; connect again to repeat it, or start with --loop")
            while self.server.has_subscribers and not self._again.is_set():
                if stop.wait(_POLL_S):
                    return
