"""What must hold for any bytes. Hypothesis drives these in CI, and atheris at length."""

import contextlib
import json
import tempfile
from pathlib import Path

from mcap.reader import make_reader

from hex_flow_node_data.episodes.recovery.repair import recover
from hex_flow_node_data.errors import DataError, MalformedError
from hex_flow_node_data.messages.flatbuffers.codec import Codec, codec_for
from hex_flow_node_data.messages.flatbuffers.reflection import parse_schema
from hex_flow_node_data.messages.images.frames import from_wire, to_pixels
from hex_flow_node_data.messages.stored import StateEncoder
from hex_flow_node_data.messages.topics import builtin_names, builtin_table

DATA = Path(__file__).parents[1] / "data"
TABLES = [*map(builtin_table, sorted(builtin_names())), parse_schema((DATA / "schemas/wrench.bfbs").read_bytes())]


def _outcome(codec, payload):
    try:
        values, whole = codec.read(payload)
    except MalformedError:
        return None
    return repr({name: bytes(v) if isinstance(v, memoryview) else v for name, v in values.items()}), whole


def check_payload(payload):
    for table in TABLES:
        outcome = _outcome(Codec(table), payload)
        assert _outcome(codec_for(table), payload) == outcome, "a remembered layout changed the result"
        if outcome:
            assert isinstance(json.loads(StateEncoder(table, "json").encode(payload).data), dict)
    with contextlib.suppress(MalformedError):
        frame = from_wire(payload)
        if frame.width * frame.height < 10**6:
            assert to_pixels(frame).shape[:2] == (frame.height, frame.width)


def check_file(data):
    """Returns the recovered messages as the mcap library reads them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "episode_000001.mcap.partial")
        path.write_bytes(data)
        try:
            result = recover(path)
        except DataError as error:
            raise AssertionError(error) from None
        assert result.original.read_bytes() == data
        if result.path is None:
            return []
        with result.path.open("rb") as stream:
            found = make_reader(stream, validate_crcs=True).iter_messages(log_time_order=False)
            messages = [(channel.topic, item.log_time, item.sequence, item.data) for _, channel, item in found]
        assert len(messages) == result.messages
        return messages
