"""`check` beside a floor: python -m tests.benchmarks.check [SECONDS]. Needs scikit-image.

The floor reads every message with the `mcap` library, parses the states and decodes the pictures. Times are CPU seconds
of the whole program, with no cache, and the least of three runs by turns.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from hex_flow_node_data.episodes.folder.cache import CACHE_FOLDER
from hex_flow_node_data.messages.images.compression import Codecs
from tests.benchmarks import scene
from tests.support.episodes import write_episode
from tests.support.processes import BIN

EPISODES = 6
CASES = {  # the codecs, and the rate of the four states
    "JPEG and depth, states at 100 Hz": (Codecs(), 100),
    "JPEG and depth, states at 1 kHz": (Codecs(), 1000),
    "H.264 and depth, states at 100 Hz": (Codecs("h264"), 100),
}


FLOOR = """
import io, json, pathlib, sys, av, mcap.reader, PIL.Image
from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from foxglove_schemas_protobuf.CompressedVideo_pb2 import CompressedVideo
for path in pathlib.Path(sys.argv[1]).glob("*.mcap"):
    decoders = {}
    for schema, channel, message in mcap.reader.make_reader(path.open("rb")).iter_messages(log_time_order=False):
        if channel.message_encoding == "json":
            json.loads(message.data)
        elif schema.name.endswith("CompressedImage"):
            PIL.Image.open(io.BytesIO(CompressedImage.FromString(message.data).data)).load()
        elif schema.name.endswith("CompressedVideo"):
            decoder = decoders.get(channel.id) or decoders.setdefault(channel.id, av.CodecContext.create("h264", "r"))
            decoder.decode(av.Packet(CompressedVideo.FromString(message.data).data))
"""


def cpu_s(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert "Traceback" not in result.stderr, result.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, result.stdout


def by_turns(folder):
    shutil.rmtree(Path(folder, CACHE_FOLDER), ignore_errors=True)
    ours, output = cpu_s(BIN / "hex-flow-data", "check", folder, "--json", "--jobs", "1")
    assert [bool(episode["topics"]) for episode in json.loads(output)["episodes"]] == [True] * EPISODES
    return ours, cpu_s(sys.executable, "-c", FLOOR, folder)[0]


def main(seconds="10"):
    print(f"{EPISODES} episodes of {seconds} s, with two 640×480 cameras at 30 Hz")
    for title, (codecs, state_hz) in CASES.items():
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            first = write_episode(Path(folder), scene.messages(float(seconds), 2, state_hz, smooth=True), codecs=codecs)
            for number in range(2, EPISODES + 1):
                os.link(first, first.with_name(f"episode_{number:06}.mcap"))
            ours, floor = np.min([by_turns(folder) for _ in range(3)], axis=0)
        print(f"{title}: check {ours:.2f} s, floor {floor:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
