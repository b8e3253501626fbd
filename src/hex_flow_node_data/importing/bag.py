"""A whole bag: its topics, the kind of each, and its messages."""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..episodes.selection import TopicChoice
from ..errors import DataError
from ..messages.spec import names_a_command
from ..terminal import log
from .finding import BagFiles
from .storage import BagTopic, Record, open_storage

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_ACTION_TYPE = re.compile(
    r"\w+/msg/(Twist(Stamped)?|(MultiDOF)?JointTrajectory(Point)?|JointJog|AckermannDrive(Stamped)?|\w+Command)"
)


def full_type(name: str) -> str:
    """Early bags leave out the `msg`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def is_service(topic: BagTopic) -> bool:
    return "/srv/" in topic.type or topic.name.endswith("/_service_event")


def classify(topic: BagTopic) -> tuple[str, str]:
    """The kind, and the rule that chose it."""
    if full_type(topic.type) in IMAGE_TYPES:
        return "video", "type"
    if _ACTION_TYPE.fullmatch(full_type(topic.type)):
        return "actions", "type"
    # The feedback and status of an action server are under `_action`, and command nothing.
    if names_a_command(topic.name) and "/_action/" not in topic.name and not is_service(topic):
        return "actions", "name"
    return "sensors", "default"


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
                    self.damage.append(f"{file} is unfinished or damaged, and only what is whole is read")
            if not self._storages:
                raise errors[0]
            self._stack = stack.pop_all()
        self._storages.sort(key=lambda storage: min((t.first_ns for t in storage.topics if t.count), default=0))
        for topic in (topic for storage in self._storages for topic in storage.topics):
            self._add(topic)
        for name, (kind, serialization, _) in found.listed.items():
            topic = self.topics.setdefault(name, BagTopic(name, kind, serialization))
            if serialization not in ("cdr", ""):
                self.topics[name] = replace(topic, serialization=serialization)
        self.topics = dict(sorted(self.topics.items()))
        if missing := sum(max(count - self.topics[name].count, 0) for name, (_, _, count) in found.listed.items()):
            self.damage.append(f"{self.path} lacks {missing} messages that its metadata.yaml lists")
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

    def records(self, names: Collection[str]) -> Iterator[Record]:
        for storage in self._storages if names else ():
            yield from storage.records(names)

    def kinds(self, choice: TopicChoice) -> dict[str, str]:
        return choice.apply({name: classify(topic)[0] for name, topic in self.topics.items()})

    def summary(self, choice: TopicChoice) -> dict[str, Any]:
        """As `info --json` shows it. An excluded topic has no kind."""
        kinds, rows = self.kinds(choice), {}
        for name, topic in self.topics.items():
            usual, rule = classify(topic)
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
