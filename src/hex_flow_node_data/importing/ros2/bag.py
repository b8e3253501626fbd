"""A whole bag: its topics, the kind of each, and its messages."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...episodes.folder.filters import TopicChoice
from ...errors import DataError
from ...ros.roles import classify
from ...terminal import log
from .locations import BagFiles
from .storage import BagTopic, Record, open_storage, unpacked

# A simulation that really starts at 0 has its next message within a second, or within ten of its usual intervals.
_CLOCK_JUMP_NS, _CLOCK_JUMP_INTERVALS = 1_000_000_000, 10
_YEAR_NS = 365 * 86_400 * 10**9  # no bag is that long, so a time in 1970 beside a later one is from an unset clock


class Bag:
    def __init__(self, found: BagFiles) -> None:
        self.path = found.path
        self.topics: dict[str, BagTopic] = {}
        self.mixed: set[str] = set()  # topics that were recorded with several types
        self.damage: list[str] = []
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._storages, errors = [], []
            for number, file in enumerate(found.files):
                try:
                    self._storages.append(storage := open_storage(file, scratch / str(number)))
                except DataError as error:  # a crash just after a split leaves an empty file
                    errors.append(error)
                    self.damage.append(f"{error}, and is left out")
                    continue
                stack.callback(storage.close)
                if storage.is_cut:
                    self.damage.append(f"{file} is cut short, unfinished or damaged, and only what is whole is read")
            if not self._storages:
                raise errors[0]
            self._stack = stack.pop_all()
        self._storages.sort(key=lambda storage: min((t.first_ns for t in storage.topics if t.count), default=0))
        for topic in (topic for storage in self._storages for topic in storage.topics):
            self._add(topic)
        for name, listed in found.listed.items():
            topic = self.topics.setdefault(name, BagTopic(name, listed.type, listed.serialization))
            serialization = topic.serialization if listed.serialization in ("cdr", "") else listed.serialization
            self.topics[name] = replace(topic, serialization=serialization, latched=listed.latched)
        self.topics = dict(sorted(self.topics.items()))
        if missing := sum(max(listed.messages - self.topics[name].count, 0) for name, listed in found.listed.items()):
            self.damage.append(f"{self.path} lacks {missing} messages that its metadata.yaml lists")
        self._clock_start_ns = self._clock_jump_ns = 0
        self._find_clock_start()
        for text in self.damage:
            log.warning("%s", text)

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _add(self, topic: BagTopic) -> None:
        known = self.topics.get(topic.name)
        if known is None or not known.count:
            self.topics[topic.name] = topic
        elif topic.count:
            if known.type != topic.type:
                self.mixed.add(topic.name)
            first_ns, last_ns = min(known.first_ns, topic.first_ns), max(known.last_ns, topic.last_ns)
            self.topics[topic.name] = replace(
                known, count=known.count + topic.count, first_ns=first_ns, last_ns=last_ns
            )

    def _find_clock_start(self) -> None:
        """Before the first /clock, or before a computer has learnt the date, messages have times at or near 0."""
        filled = [topic for topic in self.topics.values() if topic.count]
        end_ns = max((topic.last_ns for topic in filled), default=0)
        unset_ns = _YEAR_NS if end_ns > 2 * _YEAR_NS else 0
        if all(topic.first_ns > unset_ns for topic in filled):
            return
        last_early_ns = start_ns = 0
        for record in self.records(self.topics):
            if record.time_ns > unset_ns:
                start_ns = record.time_ns
                break
            last_early_ns = max(last_early_ns, record.time_ns)
        interval_ns = (end_ns - start_ns) / sum(topic.count for topic in filled)
        if start_ns - last_early_ns > max(_CLOCK_JUMP_NS, _CLOCK_JUMP_INTERVALS * interval_ns):
            self._clock_start_ns, self._clock_jump_ns = start_ns, start_ns - last_early_ns
            for name, topic in self.topics.items():
                self.topics[name] = replace(
                    topic, first_ns=self._on_clock(topic.first_ns), last_ns=self._on_clock(topic.last_ns)
                )

    def _on_clock(self, time_ns: int) -> int:
        """Early messages keep their spacing, and end where the clock starts."""
        return min(time_ns + self._clock_jump_ns, self._clock_start_ns) if time_ns < self._clock_start_ns else time_ns

    def records(self, names: Collection[str]) -> Iterator[Record]:
        if not names:
            return
        for storage in self._storages:
            for name, time_ns, data in storage.records(names):
                yield Record(name, self._on_clock(time_ns), unpacked(data))

    def kinds(self, choice: TopicChoice) -> dict[str, str]:
        return choice.apply({name: classify(name, topic.type).kind for name, topic in self.topics.items()})

    def summary(self, choice: TopicChoice) -> dict[str, Any]:
        """As `info --json` shows it. An excluded topic has no kind."""
        kinds, rows = self.kinds(choice), {}
        for name, topic in self.topics.items():
            usual, rule = classify(name, topic.type)
            kind, span_ns = kinds.get(name), topic.last_ns - topic.first_ns
            rows[name] = {
                "type": topic.type,
                "count": topic.count,
                "hz": (topic.count - 1) * 1e9 / span_ns if span_ns else None,
                "dropped": 0,
                "kind": kind,
                "rule": f"--{kind or usual}" if (kind or usual) in choice.listed else rule,
            }
        times = [time for t in self.topics.values() if t.count for time in (t.first_ns, t.last_ns)] or [0]
        facts = {"path": str(self.path), "duration_s": (max(times) - min(times)) / 1e9}
        return facts | dict.fromkeys(("task", "outcome", "ended")) | {"topics": rows}
