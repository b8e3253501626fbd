"""Episodes with chosen stamps and arrival times."""

from collections import Counter

import numpy as np

from hex_flow_node_data.episodes.folder.names import claim_next
from hex_flow_node_data.episodes.manifest import new_manifest, topic_counts
from hex_flow_node_data.episodes.writer import EpisodeWriter, Output, all_or_nothing
from hex_flow_node_data.messages.channels import OPAQUE
from hex_flow_node_data.messages.images.compression import Codecs, Compressor
from hex_flow_node_data.messages.images.frames import from_wire
from hex_flow_node_data.messages.stored import StateEncoder, store_frame
from hex_flow_node_data.messages.topics import resolve_topics

from . import wire

OFFSET_NS = 1_800_000_000 * 10**9  # Unix time minus the recorder's clock
START_NS = 500 * 10**9


def write_episode(folder, messages, state_format="json", codecs=None, tables=None, flush_s=0.2, before=(), **manifest):
    """`messages` are (topic, arrival on the recorder's clock, wire payload[, attachment]).

    `before` are (topic, wire payload): what topics last sent before the take.
    """
    messages = sorted(messages, key=lambda item: item[1]) if isinstance(messages, list) else messages
    topics, counts, flushed_ns, first_ns, arrival_ns = {}, Counter(), 0, None, START_NS
    head = new_manifest(clock_source="monotonic", clock_offset_ns=OFFSET_NS) | manifest
    with all_or_nothing(Output(*claim_next(folder))) as output:
        writer = EpisodeWriter(output, head, tables or ())
        for name, arrival_ns, payload, *attachment in messages:
            if name not in topics:
                (topic,) = resolve_topics({name: f"{name.partition('_')[0]}/{name}"})
                encoder = (
                    Compressor(codecs or Codecs())
                    if topic.is_image
                    else topic.table and StateEncoder(topic.table, state_format)
                )
                topics[name] = (topic, encoder)
            topic, encoder = topics[name]
            first_ns = first_ns or arrival_ns
            counts[name] += 1
            place = (arrival_ns + OFFSET_NS, counts[name])
            metadata = {"key": topic.key} | ({"table": topic.table.name} if topic.table else {})
            if attachment:
                writer.add(writer.channel(f"{name}/lineage", OPAQUE, {"of": name}), *place, attachment[0])
            if topic.is_image:
                encoding, data = store_frame(encoder(from_wire(payload), arrival_ns), name)
                writer.add_frame(writer.channel(name, encoding, metadata), *place, data)
            else:
                encoding, data = (encoder.encoding, encoder.encode(payload).data) if encoder else (OPAQUE, payload)
                writer.add(writer.channel(name, encoding, metadata), *place, data)
            if arrival_ns - flushed_ns > flush_s * 1e9:
                flushed_ns = arrival_ns
                writer.flush()
        for name, payload in before:
            (topic,) = resolve_topics({name: f"{name.partition('_')[0]}/{name}"})
            encoder = StateEncoder(topic.table, state_format)
            writer.write_before(topic, encoder.encoding, encoder.encode(payload).data, first_ns + OFFSET_NS)
        span = {"start_ns": (first_ns or START_NS) + OFFSET_NS, "end_ns": arrival_ns + OFFSET_NS}
        tallies = {name: topic_counts(count) for name, count in counts.items()} | manifest.get("topics", {})
        writer.finish(head | span | {"ended": manifest.get("ended", "stopped"), "topics": tallies})
    return output.path


def stream(topic, make, hz, seconds, start_s=0.0, delay_ms=1.0, jitter_ms=0.0, seed=0):
    """`make(number, ts_ns)` at a steady rate, on the recorder's clock."""
    random = np.random.default_rng(seed)
    items = []
    for number in range(round(seconds * hz)):
        ts_ns = START_NS + round((start_s + number / hz) * 1e9 + random.uniform(-1, 1) * jitter_ms * 1e6)
        items.append((topic, ts_ns + round(delay_ms * 1e6 + random.exponential(jitter_ms * 1e6)), make(number, ts_ns)))
    return items


def motion(ts_ns):
    return 0.4 * np.sin(2 * (ts_ns - START_NS) / 1e9 + np.arange(6))


def moving_state(_, ts_ns):
    return wire.arm_state(ts_ns, jnt_pos=motion(ts_ns))


def moving_command(_, ts_ns):
    """Leads `moving_state` by 40 ms."""
    return wire.message("HexArmCtrl", ts_ns=ts_ns, ctrl_mode=2, jnt_pos=motion(ts_ns + 40_000_000))


def colour(number, ts_ns):
    return wire.image(ts_ns, wire.picture(number))


def depth(number, ts_ns):
    return wire.image(ts_ns, wire.depths(number) % 4000)


def desk_messages(seconds=1.0, jitter_ms=0.0):
    return [
        *stream("left_arm_state", moving_state, 100, seconds, jitter_ms=jitter_ms / 4),
        *stream("left_arm_ctrl", moving_command, 50, seconds, jitter_ms=jitter_ms / 4, seed=1),
        *stream("head_color", colour, 30, seconds, delay_ms=5, jitter_ms=jitter_ms, seed=2),
        *stream("head_depth", depth, 30, seconds, delay_ms=6, jitter_ms=jitter_ms, seed=2),
    ]
