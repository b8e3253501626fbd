"""Zenoh keys as a source of messages."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ...bus.link_order import Handler
from ...bus.session import Bus, Sample
from ...errors import DataError, suggest
from ...messages.flatbuffers.codec import MAX_MESSAGE_BYTES
from ...messages.spec import Decoding, TopicSpec
from ...messages.topics import IMAGE_ENDINGS, VALUE_ENDINGS, resolve_topics
from ...terminal import log
from ..pipeline.budget import BULK_BYTES
from ..pipeline.streams import Stream, wire_stream
from ..recorder import Recorder
from .discovery import name_keys, name_late_key

_LISTEN_S = 1.0  # for the keys that are being published, when a topic stays silent
_MIN_ROUTER_WAIT_S = 2.0  # scouting alone takes one


class ZenohSource:
    def __init__(self, bus: Bus, topics: Sequence[TopicSpec]) -> None:
        self._bus = bus
        self._topics = topics
        self._streams: dict[Stream, str] = {}  # each with its key

    def start(self, recorder: Recorder) -> None:
        for topic in self._topics:
            assert topic.key
            self._bus.subscribe(topic.key, self._add(recorder, topic), bulk=_is_bulk(topic))

    def _add(self, recorder: Recorder, topic: TopicSpec) -> Handler:
        """Returns what records its samples."""
        assert topic.key
        stream = wire_stream(topic, recorder.settings.state_format)
        recorder.add_stream(stream)
        self._streams = {**self._streams, stream: topic.key}  # a new dict, since other threads walk this one

        def receive(sample: Sample) -> None:
            payload = sample.payload
            size = len(payload)
            if size > BULK_BYTES and recorder.hear(stream, payload):
                return
            data = payload.to_bytes() if size <= MAX_MESSAGE_BYTES else None
            attachment = sample.attachment
            recorder.put(stream, data, None if attachment is None else attachment.to_bytes(), size=size)

        return receive

    def wait_until_ready(self, timeout_s: float) -> None:
        self._bus.wait_for_router(max(timeout_s, _MIN_ROUTER_WAIT_S))
        deadline_s = time.monotonic() + timeout_s
        while silent := {stream.name: key for stream, key in self._streams.items() if stream.heard_ns is None}:
            if time.monotonic() > deadline_s:
                published = self._bus.published_keys(_LISTEN_S)
                names = ", ".join(f"{name} ({key})" for name, key in silent.items())
                hint = suggest(next(iter(silent.values())), published)
                raise DataError(
                    f"no message came within {timeout_s:g} s on {names}; being published: "
                    f"{', '.join(published) or 'nothing'}{f'; {hint}' if hint.endswith('?') else ''}"
                )
            time.sleep(0.005)

    def risk(self) -> str | None:
        has_camera = any(stream.spec.is_image for stream in self._streams)
        return "; ".join(self._bus.loss_risks()) if has_camera else None

    def flush(self, timeout_s: float) -> None:
        self._bus.catch_up(timeout_s)

    def metadata(self, counts: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        """The bus outlives it, to publish the last status."""


class DiscoveringSource(ZenohSource):
    """Subscribes to the known suffixes in place of each key, so a new key is heard and no message comes twice."""

    def __init__(self, bus: Bus, topics: Sequence[TopicSpec]) -> None:
        super().__init__(bus, topics)
        self._handlers: dict[str, Handler] = {}  # by key
        self._adding = threading.Lock()  # each link has a thread

    def start(self, recorder: Recorder) -> None:
        handlers = self._handlers

        def receive(sample: Sample) -> None:
            key = str(sample.key_expr)
            if (handler := handlers.get(key)) is None:
                with self._adding:
                    handler = handlers[key] = self._add_late(recorder, key)
            handler(sample)

        for topic in self._topics:
            assert topic.key
            handlers[topic.key] = self._add(recorder, topic)
            if not topic.key.endswith(IMAGE_ENDINGS if _is_bulk(topic) else VALUE_ENDINGS):  # TOPIC_TYPES knows it
                self._bus.subscribe(topic.key, handlers[topic.key], bulk=_is_bulk(topic))
                handlers[topic.key] = _ignore
        for ending in (*IMAGE_ENDINGS, *VALUE_ENDINGS):
            self._bus.subscribe(f"**/$*{ending}", receive, bulk=ending in IMAGE_ENDINGS)

    def _add(self, recorder: Recorder, topic: TopicSpec) -> Handler:
        assert topic.key
        self._bus.expect(topic.key, bulk=_is_bulk(topic))
        return super()._add(recorder, topic)

    def _add_late(self, recorder: Recorder, key: str) -> Handler:
        if "*" in key:  # Zenoh lets a message be put on many keys at once
            return _ignore
        named = {stream.name: its_key for stream, its_key in self._streams.items()}
        if (name := name_late_key(key, named)) is None:
            log.info("not recorded, since the suffix tells no type (name it with --topic NAME=KEY): %s", key)
            return _ignore
        try:
            handler = self._add(recorder, *resolve_topics({name: key}))
        except DataError as error:
            recorder.report(f"{key} has appeared, and is not recorded: {error}")
            return _ignore
        if take := recorder.take:
            late_s = (recorder.clock.now_ns() - take.pressed_ns) / 1e9
            recorder.report(
                f"{key} appeared {late_s:.1f} s into {take.name or 'the take'}, which has {name} only from then on"
            )
        else:
            log.info("%s has appeared, and is recorded as %s", key, name)
        _warn_of_other_names(named, key)
        return handler


def _warn_of_other_names(named: Mapping[str, str], late_key: str) -> None:
    """A topic keeps its name, though its key would have got a longer one beside the late key."""
    before = name_keys(named.values()).known
    for name, key in name_keys([*named.values(), late_key]).known.items():
        if key != late_key and name not in before and name not in named:
            log.warning(
                "%s would be named %s if it started together with %s; fix the names with --topic", key, name, late_key
            )


def _is_bulk(topic: TopicSpec) -> bool:
    return topic.decoding in (Decoding.IMAGE, Decoding.BYTES)


def _ignore(_: Sample) -> None:
    pass
