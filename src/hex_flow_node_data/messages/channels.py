"""The encoding and the schema of an MCAP or Foxglove channel, and the side channels that accompany a topic."""

from dataclasses import dataclass

# A side channel is named `<topic><suffix>`, and is not listed as a topic.
RAW_SUFFIX = "/raw"  # payloads that are malformed, or that the topic's own channel cannot hold in full
LINEAGE_SUFFIX = "/lineage"  # Zenoh attachments
BEFORE_SUFFIX = "/before"  # the last message from before the take, in the topic's own encoding
SUFFIXES = (RAW_SUFFIX, LINEAGE_SUFFIX, BEFORE_SUFFIX)


@dataclass(frozen=True)
class ChannelEncoding:
    """How a channel's messages are encoded, in MCAP's words."""

    message_encoding: str
    schema_name: str = ""
    schema_encoding: str = ""
    schema: bytes = b""


OPAQUE = ChannelEncoding("application/octet-stream")
# Of `/raw` and `/lineage`. Viewers raise an alert for an encoding that they do not know. Of those that they know, only
# a ROS 1 message without fields fits any bytes, so the bytes can stay exactly as they came.
BYTES_ENCODING = ChannelEncoding(
    "ros1", "hex_flow/Bytes", "ros1msg", b"# No fields: each message is the bytes that arrived.\n"
)
