"""Any MCAP file as channels and undecoded messages, for files that are no episodes, such as ROS 2 bags."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...messages.channels import ChannelEncoding
from ..manifest import find_manifest
from ..mcap.index import Index
from ..mcap.records import MAGIC, RawMessage
from .catalog import encoding_of

__all__ = ["MAGIC", "PlainChannel", "PlainMcap"]


@dataclass(frozen=True)
class PlainChannel:
    topic: str
    encoding: ChannelEncoding
    count: int


class PlainMcap:
    def __init__(self, path: Path) -> None:
        self._index = Index(path)
        contents = self._index.contents
        self.profile = contents.profile
        self.is_episode = bool(find_manifest(contents.metadata))
        self.is_cut = bool(contents.damage) or not contents.finished
        self.channels = {
            number: PlainChannel(channel.topic, encoding_of(contents, channel), contents.counts[number])
            for number, channel in contents.channels.items()
        }

    def span_ns(self, channel: int) -> tuple[int, int]:
        """The first and last log time."""
        return self._index.span_ns([channel]) if self.channels[channel].count else (0, 0)

    def messages(self, channels: Collection[int]) -> Iterator[RawMessage]:
        return self._index.messages(channels)

    def close(self) -> None:
        self._index.source.close()
