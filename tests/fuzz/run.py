"""Coverage-guided fuzzing: python -m tests.fuzz.run codec|recovery [-max_total_time=60]. Needs atheris."""

import io
import os
import sys
import tempfile
from pathlib import Path

import atheris
from mcap.writer import CompressionType, Writer

with atheris.instrument_imports(include=["hex_flow_node_data"]):
    from tests.fuzz import targets


def small_file(**options):
    stream = io.BytesIO()
    writer = Writer(stream, chunk_size=80, enable_crcs=False, **options)
    writer.start()
    writer.add_metadata("episode", {"format_version": "1", "topics": '{"a": {"received": 9}}'})
    channel = writer.register_channel("a", "json", writer.register_schema("s", "jsonschema", b"{}"))
    for number in range(6):
        writer.add_message(channel, number, b'{"x": 1}', number, number)
    writer.add_attachment(0, 0, "note", "text/plain", b"hello")
    writer.finish()
    return stream.getvalue()


def main():
    target = sys.argv.pop(1)
    if target == "codec":
        seeds = [path.read_bytes() for path in (targets.DATA / "payloads").iterdir() if path.stat().st_size < 1000]
    else:
        seeds = [small_file(use_chunking=False), *(small_file(compression=kind) for kind in CompressionType)]
        os.fsync = lambda _: None  # durability is not under test, and would take most of the time
    corpus = tempfile.mkdtemp()
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed)
    check = targets.check_payload if target == "codec" else targets.check_file
    atheris.Setup([*sys.argv, corpus, f"-artifact_prefix={corpus}-", "-timeout=10"], lambda data: check(data) and None)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
