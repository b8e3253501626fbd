"""This package's own format: a verified copy, or one with other codecs or fewer topics."""

import shutil
from collections import Counter
from pathlib import Path

from ..episodes.labels import labels_path
from ..episodes.manifest import new_manifest, topic_counts
from ..episodes.mcap.index import summary_bytes
from ..episodes.reader import Reader
from ..episodes.writer import EpisodeWriter, all_or_nothing, create, raise_write_error
from ..errors import DataError
from ..messages.codec import codec_for
from ..messages.compression import Codecs, Compressor
from ..messages.form import OPAQUE, Form
from ..messages.frames import as_raw
from ..messages.sides import LINEAGE_SUFFIX, RAW_SUFFIX
from ..messages.stored import StateEncoder, Stored, store_frame, table_form
from .destination import dump
from .native import finish, moments, plan, read_topics
from .options import Job, Notes, Options

__all__ = ["finish", "plan", "targets", "write"]


def targets(job: Job) -> list[str]:
    return [f"{job.stem}.mcap"]


def write(reader: Reader, job: Job, options: Options, folder: Path) -> Notes:
    path = folder / targets(job)[0]
    if options.color_codec or options.state_format or job.kinds != {n: t.kind for n, t in reader.filled.items()}:
        _rewrite(reader, job, options, path)
    else:
        shutil.copyfile(reader.path, path)
    copy = Reader(path, quiet=True)
    if copy._index.contents.finished and summary_bytes(copy._index.source) is None:
        raise DataError(f"the summary of {job.source} is damaged; run hex-flow-data recover on it")
    for block in copy._index.blocks:
        try:
            copy._index.read(block)  # verifies its checksum
        except DataError:
            reader._index.read(block)  # if the source is at fault, this names it
            raise
    if {name: topic.count for name, topic in copy.filled.items()} != {n: reader.topics[n].count for n in job.kinds}:
        raise DataError(f"the copy of {job.source} does not hold all of its messages")
    if reader.labels:
        labels_path(path).write_bytes(dump(reader.labels))
    return {"private": moments(reader, read_topics(reader, job, options)[0]) if options.val_fraction else {}}


def _rewrite(reader: Reader, job: Job, options: Options, path: Path) -> None:
    counts = {name: topic_counts(reader.topics[name].count) for name in job.kinds}
    counts |= {name: count for name, count in reader.manifest.get("topics", {}).items() if name in job.kinds}
    ended = "recovered" if reader.ended == "cut" else reader.ended or "imported"
    manifest = new_manifest() | reader.manifest | {"topics": counts, "ended": ended}
    compressors = {name: Compressor(Codecs(options.color_codec or "jpeg")) for name in job.kinds}
    copied: set[tuple[str, int]] = set()
    numbers: Counter[str] = Counter()
    with all_or_nothing(create(path)) as output:
        tables = reader.embedded | {table.name: table for name in job.kinds if (table := reader.tables[name])}
        writer = EpisodeWriter(output, manifest, tables.values())
        for stored in reader.stored(job.kinds):
            name, info = stored.topic, reader.topics[stored.topic]
            numbers[name] += 1
            place = (stored.arrival_ns, stored.sequence or numbers[name])
            metadata = info.metadata | {"kind": job.kinds[name]}
            form, data, raw = stored.form, stored.data, stored.raw
            if info.kind != "video":
                form, data, raw = _restate(reader, stored, options.state_format)
                metadata |= {"table": info.type} if reader.tables[name] else {}
            elif options.color_codec:
                frame = reader.frame(stored)
                if not frame.is_depth and frame.format != options.color_codec:
                    form, data = store_frame(compressors[name](as_raw(frame), stored.arrival_ns), name)
            if stored.raw is not None:
                copied.add((name, stored.sequence))
            for suffix, side in ((RAW_SUFFIX, raw), (LINEAGE_SUFFIX, stored.attachment)):
                if side is not None:
                    writer.add(writer.channel(name + suffix, OPAQUE, {"of": name}), *place, side)
            (writer.add_frame if info.kind == "video" else writer.add)(
                writer.channel(name, form, metadata), *place, data
            )
            raise_write_error(output)
        writer.flush()
        raws = {
            number: name
            for number, (name, suffix) in reader.sides.items()
            if suffix == RAW_SUFFIX and name in job.kinds
        }
        for time_ns, channel, sequence, _, data in reader._index.messages(raws, 0, 2**64):
            if (name := raws[channel], sequence) not in copied:  # a malformed payload
                writer.add(writer.channel(name + RAW_SUFFIX, OPAQUE, {"of": name}), time_ns, sequence, data)
        writer.finish(manifest)


def _restate(reader: Reader, stored: Stored, wanted: str | None) -> tuple[Form, bytes, bytes | None]:
    """The form, the data and the raw copy of a message that is no image."""
    table, info = reader.tables[stored.topic], reader.topics[stored.topic]
    if wanted in (None, stored.form.message_encoding) or table is None or info.opaque:
        return stored.form, stored.data, stored.raw
    if wanted == "json":
        data, whole = StateEncoder(table, "json")(stored.data)
        return table_form(table, "json"), data, None if whole else stored.data
    wire = stored.raw if info.key else None
    return table_form(table, "flatbuffer"), wire or codec_for(table).encode(reader.values(stored)), None
