"""The messages of Foxglove's WebSocket protocol that a read-only server needs. No I/O.

Foxglove's own SDK refuses Studio 1.x and admits every web page, and neither can be configured.
"""

import base64
import json
import struct
from dataclasses import dataclass
from typing import Any, TypedDict

from ..messages.channels import ChannelEncoding

# Two names for the same messages: current viewers ask for the first, Foxglove Studio 1.x for the second.
CURRENT_SUBPROTOCOL = "foxglove.sdk.v1"
SUBPROTOCOLS = (CURRENT_SUBPROTOCOL, "foxglove.websocket.v1")

_MESSAGE_DATA, _TIME, _PLAYBACK_STATE = 1, 2, 5  # the server's binary opcodes
_PLAYBACK_REQUEST = 3  # the viewer's
_PLAYING, _PAUSED, _ENDED = 0, 1, 3
_WARNING = 1  # the level of a status message
_DATA_HEAD = struct.Struct("<BIQ")  # opcode, subscription, time
_REQUEST_HEAD = struct.Struct("<BBf?QI")  # opcode, command, speed, whether to seek, where to, length of the id
_STATE_HEAD = struct.Struct("<BBQf?I")  # opcode, status, time, speed, whether it did seek, length of the id


@dataclass(frozen=True)
class PlayState:
    playing: bool
    speed: float
    time_ns: int | None  # in a request: where to seek to, if anywhere
    ended: bool = False


class Channel(TypedDict):
    id: int
    topic: str
    encoding: str
    schemaName: str
    schemaEncoding: str
    schema: str


def server_info(name: str, session: str, span_ns: tuple[int, int] | None) -> str:
    """With `span_ns`, viewers may steer playback over it."""
    info: dict[str, Any] = {"op": "serverInfo", "name": name, "capabilities": ["time"], "sessionId": session}
    if span_ns:
        info["capabilities"].append("playbackControl")
        info["dataStartTime"], info["dataEndTime"] = map(timestamp, span_ns)
    return json.dumps(info)


def timestamp(time_ns: int) -> dict[str, int]:
    return {"sec": time_ns // 10**9, "nsec": time_ns % 10**9}


def channel(number: int, topic: str, encoding: ChannelEncoding) -> Channel:
    is_text = encoding.schema_encoding == "jsonschema"
    return {
        "id": number,
        "topic": topic,
        "encoding": encoding.message_encoding,
        "schemaName": encoding.schema_name,
        "schemaEncoding": encoding.schema_encoding,
        "schema": (encoding.schema if is_text else base64.b64encode(encoding.schema)).decode(errors="replace"),
    }


def advertise(channels: list[Channel]) -> str:
    return json.dumps({"op": "advertise", "channels": channels})


def warning(text: str, source: str) -> str:
    """A viewer shows the latest warning of each source."""
    return json.dumps({"op": "status", "level": _WARNING, "message": text, "id": source})


def message_data(subscription: int, time_ns: int, data: bytes) -> bytes:
    return _DATA_HEAD.pack(_MESSAGE_DATA, subscription, time_ns) + data


def parse_message_data(message: bytes) -> tuple[int, bytes] | None:
    """For a viewer: the subscription and the data. None for any other binary message."""
    if message[0] != _MESSAGE_DATA:
        return None
    _, subscription, _ = _DATA_HEAD.unpack_from(message)
    return subscription, message[_DATA_HEAD.size :]


def current_time(time_ns: int) -> bytes:
    return struct.pack("<BQ", _TIME, time_ns)


def playback_state(state: PlayState, did_seek: bool, request_id: bytes = b"") -> bytes:
    status = _ENDED if state.ended else _PLAYING if state.playing else _PAUSED
    head = _STATE_HEAD.pack(_PLAYBACK_STATE, status, state.time_ns or 0, state.speed, did_seek, len(request_id))
    return head + request_id


def parse_playback_request(data: bytes) -> tuple[PlayState, bytes]:
    """The request and its id. Raises ValueError for any other message."""
    if len(data) < _REQUEST_HEAD.size or data[0] != _PLAYBACK_REQUEST:
        raise ValueError("not a playback request")
    _, command, speed, seeks, time_ns, _ = _REQUEST_HEAD.unpack_from(data)
    return PlayState(command == _PLAYING, speed, time_ns if seeks else None), data[_REQUEST_HEAD.size :]


def subscriptions_after(request: str, subscriptions: dict[int, int]) -> dict[int, int]:
    """Channel → subscription, after a viewer's request. Raises ValueError for any but subscribe and unsubscribe."""
    try:
        event = json.loads(request)
        if event["op"] == "unsubscribe":
            return {channel: own for channel, own in subscriptions.items() if own not in event["subscriptionIds"]}
        added = {int(item["channelId"]): int(item["id"]) for item in event["subscriptions"]}
    except (KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("not a subscription") from error
    if not all(0 <= number < 2**32 for number in added.values()):
        raise ValueError("a subscription's id is out of range")
    return subscriptions | added
