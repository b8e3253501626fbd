"""Codecs, turnaround and pairing: python -m tests.benchmarks.parts"""

import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from hex_flow_node_data import pair
from hex_flow_node_data.messages.images import h264
from hex_flow_node_data.messages.images.compression import Codecs, Compressor
from hex_flow_node_data.messages.images.frames import from_pixels, to_pixels
from hex_flow_node_data.terminal import table
from tests.benchmarks import scene
from tests.support import wire
from tests.support.desk import Desk


def codec(name, layer, hurry=False, count=90):
    compress, decoder = Compressor(Codecs(name)), h264.Decoder()
    seconds = size = error = 0
    for number in range(count):
        pixels = scene.frame(0, number)[layer]
        frame = from_pixels(0, pixels if layer else pixels[..., ::-1], "bgr")
        start = time.process_time()
        stored = compress(frame, number * 10**9 // 30, hurry=hurry)
        seconds += time.process_time() - start
        size += len(stored.data)
        if stored.format == "h264":
            decoder.advance(stored)
            stored = decoder.colour()
        error += np.mean((to_pixels(stored).astype(float) - pixels) ** 2)
    psnr = 10 * np.log10(255**2 * count / error) if error else "exact"
    return (
        f"{('colour', 'depth')[layer]} {name}{', stored' if hurry else ''}",
        seconds / count * 1e3,
        size / count / 1e3,
        psnr,
    )


def turnaround_ms():
    """From a stop to the reply that the next take is open, with 10,000 episodes in the folder."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, closing(Desk(Path(folder))) as desk:
        for number in range(1, 10_001):
            os.close(os.open(f"{folder}/episode_{number:06d}.mcap", os.O_CREAT))
        desk.start_router(), desk.connect(), desk.recorder(), desk.ask(op="start")
        times = []
        for _ in range(30):
            desk.put("left_arm_state", wire.arm_state(1))
            start = time.monotonic()
            desk.toggle(False)
            assert desk.ask(op="start")["ok"]
            times.append((time.monotonic() - start) * 1e3)
    return np.median(times), max(times)


def pairing_s():
    reference, other = np.sort(np.random.default_rng(0).integers(0, 10**13, (2, 10**6)))
    start = time.perf_counter()
    pair(reference, other, 15e6)
    return time.perf_counter() - start


if __name__ == "__main__":
    rows = [
        codec("jpeg", 0),
        codec("h264", 0),
        codec("png", 0),
        codec("png", 0, True),
        codec("png", 1),
        codec("png", 1, True),
    ]
    print(*table(("codec", "CPU ms", "kB", "PSNR dB"), rows), sep="\n")
    print("stop to next take open: median {:.0f} ms, worst {:.0f} ms".format(*turnaround_ms()))
    print(f"pairing a million with a million: {pairing_s():.2f} s")
