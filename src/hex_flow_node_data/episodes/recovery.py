"""Makes a whole file out of a cut or damaged one. The original is always kept."""

import shutil
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcap.records import Channel

from ..errors import DataError, MalformedError
from ..messages.form import OPAQUE, Form
from ..messages.sides import RAW_SUFFIX
from . import frame_index
from .catalog import form_of, side_channels
from .folder import DAMAGED, PARTIAL, hold, locked, move, sync_folder
from .labels import labels_path
from .manifest import RECORD_NAME, Manifest, find_manifest, new_manifest, topic_counts
from .mcap.index import Index, summary_bytes
from .mcap.records import MAGIC, Source, messages_of, read_attachment, read_block
from .mcap.scanning import Contents, scan
from .writer import EpisodeWriter, all_or_nothing, create, raise_write_error


@dataclass(frozen=True)
class Recovery:
    source: Path
    status: str  # recovered, whole, in_use, or empty (no message is left)
    path: Path | None = None
    original: Path | None = None  # where the damaged file is now
    messages: int = 0
    losses: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        headline = {
            "whole": "is whole; nothing to do",
            "in_use": "is being written by a running recorder; left alone",
            "empty": f"holds no whole message; the original is {self.original}",
            "recovered": f"recovered {self.messages} messages into {self.path}; the original is {self.original}",
        }[self.status]
        return [f"{self.source.name}: {headline}", *(f"  lost: {loss}" for loss in self.losses)]


def recover(path: Path, out: Path | None = None) -> Recovery:
    """Without `out` the result takes the file's place, and the original moves to `damaged/`."""
    with open(path, "rb") as holder:
        with locked(path.parent):  # a recorder creates and holds its file under this lock
            if not hold(holder.fileno()) or not path.exists():
                return Recovery(path, "in_use")
        source = Source(path)
        try:
            return _recover(source, out)
        finally:
            source.close()


def _recover(source: Source, out: Path | None) -> Recovery:
    path, found = source.path, scan(source)
    if not found.blocks and not MAGIC.startswith(source.read(0, len(MAGIC))) and not path.name.endswith(PARTIAL):
        raise DataError(f"{path} is not an MCAP file")
    losses = _losses(found)
    if not losses and not path.name.endswith(PARTIAL) and _reads_back(path, found.counts.total()):
        return Recovery(path, "whole", path, messages=found.counts.total())
    aside = path.parent / DAMAGED / path.name
    if not found.blocks:
        return Recovery(path, "empty", original=path if out else move(path, aside), losses=losses)

    folder = out or path.parent
    folder.mkdir(parents=True, exist_ok=True)
    name = path.name.removesuffix(PARTIAL)
    with all_or_nothing(create(folder / f".{name}.recovering")) as output:
        _copy(source, found, EpisodeWriter(output, {}, profile=found.profile), losses)
        raise_write_error(output)
        if not _reads_back(output.path, found.counts.total()):
            raise DataError(f"the recovered copy of {path} does not read back; the original is unchanged")
    original = path if out else move(path, aside)
    result = move(output.path, folder / name)
    if labels_path(path).exists() and not labels_path(result).exists():
        shutil.copyfile(labels_path(path), labels_path(result))
    sync_folder(folder)
    return Recovery(path, "recovered", result, original, found.counts.total(), losses)


def _reads_back(path: Path, count: int) -> bool:
    """Whether the index leads to every message."""
    try:
        index = Index(path)
        indexed = sum(len(index.payloads(block, block.channels)[1]) for block in index.blocks)
    except DataError:
        return False
    intact = index.contents.finished and summary_bytes(index.source) is not None
    return intact and indexed == index.contents.counts.total() == count


def _losses(found: Contents) -> list[str]:
    losses = [f"{d.length} bytes at byte {d.offset}: {d.reason}" for d in found.damage[:20]]
    if len(found.damage) > 20:
        losses.append(f"{len(found.damage) - 20} more damaged places")
    for number, count in (found.statistics.counts if found.statistics else {}).items():
        if number in found.channels and count > found.counts[number]:
            losses.append(f"{count - found.counts[number]} of {count} messages of {found.channels[number].topic}")
    for number in found.counts.keys() - found.channels.keys():
        losses.append(f"the name and type of channel {number}; its messages are kept as unknown_{number}")
    if not found.finished and found.statistics:
        losses.append("the end of the index, which has been rebuilt")
    elif not found.finished:
        times = [time for block in found.blocks for time in (block.start_ns, block.end_ns)]
        losses.append(f"whatever followed the first {(max(times, default=0) - min(times, default=0)) / 1e9:.2f} s")
    return losses


def _copy(source: Source, found: Contents, writer: EpisodeWriter, losses: list[str]) -> None:
    for schema in found.schemas.values():
        if schema.encoding == "flatbuffer":  # embedded even if no channel uses it
            writer.schema(Form("flatbuffer", schema.name, schema.encoding, schema.data))
    for record in found.metadata:
        if record.name != RECORD_NAME:
            writer.mcap.add_metadata(record.name, record.metadata)
    for index in found.attachments:
        with suppress(MalformedError):
            if (item := read_attachment(source, index)).media_type != frame_index.MEDIA_TYPE:
                writer.mcap.add_attachment(item.create_time, item.log_time, item.name, item.media_type, item.data)
    for number in found.counts.keys() - found.channels.keys():
        found.note(Channel(number, f"unknown_{number}", OPAQUE.message_encoding, {}, 0))
    renumbered = {n: writer.channel(c.topic, form_of(found, c), c.metadata) for n, c in found.channels.items()}

    tally = _Tally(found)
    for block in found.blocks:
        for log_time, channel, sequence, publish_time, data in messages_of(read_block(source, block)):
            writer.mcap.add_message(renumbered[channel], log_time, data, publish_time, sequence)
            tally.add(channel, sequence)
        writer.flush()
        raise_write_error(writer.output)
    known = find_manifest(found.metadata)
    first_ns, last_ns = min(b.start_ns for b in found.blocks), max(b.end_ns for b in found.blocks)
    manifest = new_manifest(start_ns=first_ns, end_ns=last_ns) | known
    reason = "lost " + "; ".join(losses) if losses else "nothing was lost"
    writer.finish(manifest | {"ended": "recovered", "reason": reason, "topics": tally.counts(known)})


class _Tally:
    """Rebuilds the counts of a manifest from the messages and the holes in their sequence numbers."""

    def __init__(self, found: Contents) -> None:
        self._sides = side_channels(found)
        self._names = {number: channel.topic for number, channel in found.channels.items()}
        self._written: Counter[str] = Counter()
        self._highest: Counter[str] = Counter()
        self._only_raw: dict[str, set[int]] = defaultdict(set)

    def add(self, channel: int, sequence: int) -> None:
        name, suffix = self._sides.get(channel, (self._names[channel], ""))
        self._highest[name] = max(self._highest[name], sequence)
        if suffix == RAW_SUFFIX:
            self._only_raw[name].add(sequence)
        elif not suffix:
            self._written[name] += 1
            self._only_raw[name].discard(sequence)

    def counts(self, known: Manifest) -> dict[str, dict[str, int]]:
        counts = {}
        for name in (*known.get("topics", {}), *self._highest):
            recorded = known.get("topics", {}).get(name, {})
            malformed = max(len(self._only_raw[name]), recorded.get("malformed", 0))
            # Other programs' sequence numbers need not count this file's arrivals.
            received = max(recorded.get("received", 0), self._highest[name] if known else 0)
            dropped = max(0, received - self._written[name] - malformed)
            counts[name] = topic_counts(self._written[name], dropped, malformed)
        return counts
