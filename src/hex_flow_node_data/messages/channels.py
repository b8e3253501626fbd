"""The encoding and the schema of an MCAP or Foxglove channel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChannelEncoding:
    """How a channel's messages are encoded, in MCAP's words."""

    message_encoding: str
    schema_name: str = ""
    schema_encoding: str = ""
    schema: bytes = b""


OPAQUE = ChannelEncoding("application/octet-stream")
