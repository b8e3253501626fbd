"""The side channels that accompany a topic. Each is named `<topic><suffix>`, and none is listed as a topic."""

from .channels import ChannelEncoding

RAW_SUFFIX = "/raw"  # payloads that are malformed, or that the topic's own channel cannot hold in full
LINEAGE_SUFFIX = "/lineage"  # Zenoh attachments
BEFORE_SUFFIX = "/before"  # the last message from before the take, in the topic's own encoding
SUFFIXES = (RAW_SUFFIX, LINEAGE_SUFFIX, BEFORE_SUFFIX)

# Of `/raw` and `/lineage`. Viewers raise an alert for an encoding that they do not know. Of those that they know, only
# a ROS 1 message without fields fits any bytes, so the bytes can stay exactly as they came.
BYTES_ENCODING = ChannelEncoding(
    "ros1", "hex_flow/Bytes", "ros1msg", b"# No fields: each message is the bytes that arrived.\n"
)
