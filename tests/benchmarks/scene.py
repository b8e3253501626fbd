"""A real photograph and its depth map, with sensor noise. Needs scikit-image."""

from functools import cache

import numpy as np

from tests.support import wire

STATE_TOPICS = [f"{side}_{part}_state" for side in ("left", "right") for part in ("arm", "grip")]


@cache
def _motorcycle():
    from skimage.data import stereo_motorcycle

    left, _, disparity = stereo_motorcycle()
    with np.errstate(invalid="ignore"):  # focal length, baseline and offset of the quarter-size set
        depth_mm = np.nan_to_num(994.978 * 193.001 / (disparity + 31.086), posinf=0)
    return left, depth_mm


def frame(camera, number):
    """640 by 480 RGB and depth of a slow pan; each camera has its own view, and each frame its own noise."""
    random = np.random.default_rng([camera, number])
    x = abs((number + 30 * camera) % 200 - 100)
    colour, depth = (layer[5 * camera : 5 * camera + 480, x : x + 640][:, :: (-1) ** camera] for layer in _motorcycle())
    colour = np.clip(colour + random.normal(0, 2, colour.shape), 0, 255).astype(np.uint8)
    return colour, np.where(depth > 0, depth + random.normal(0, 2, depth.shape), 0).astype(np.uint16)


def camera_topics(camera):
    return [f"{('head', 'left', 'right')[camera]}_{kind}" for kind in ("color", "depth")]


def camera_payloads(camera, count=15):
    """Topic → wire messages to send in turn."""
    frames = [frame(camera, number) for number in range(count)]
    frames += frames[-2:0:-1]
    layers = zip(camera_topics(camera), zip(*frames, strict=True), strict=True)
    return {name: [wire.image(1, pixels) for pixels in layer] for name, layer in layers}


def payloads(cameras, count=15):
    return {name: cycle for camera in range(cameras) for name, cycle in camera_payloads(camera, count).items()}


def states(count=500, *, smooth=False):
    """Noise, or if they are to give rows, a `smooth` swing with a little of it."""
    random = np.random.default_rng(0)

    def values(size, number):
        noise = random.normal(size=size)
        return 0.3 * np.sin(2 * np.pi * number / count + np.arange(size)) + noise / 10**4 if smooth else noise

    arm = {"jnt_pos": 6, "jnt_vel": 6, "jnt_eff": 6, "pose_pos": 3, "pose_quat": 4}
    grip = {"jnt_pos": 1, "jnt_vel": 1, "jnt_eff": 1}
    return {
        f"{side}_{part}_state": [
            wire.message(table, ts_ns=1, **{name: values(size, number) for name, size in sizes.items()})
            for number in range(count)
        ]
        for side in ("left", "right")
        for part, table, sizes in (("arm", "HexArmState", arm), ("grip", "HexGripState", grip))
    }


def messages(seconds, cameras=1, state_hz=1000, *, smooth=False):
    """For `write_episode`, in order and without holding them all."""
    import heapq

    from hex_flow_node_data.messages.topics import builtin_codec, table_name_for
    from tests.support.episodes import START_NS

    def topic(name, cycle, hz):
        codec = builtin_codec(table_name_for(name))
        for number in range(round(seconds * hz)):
            ts_ns = START_NS + round(number * 1e9 / hz)
            yield name, ts_ns + 10**6, codec.restamp(cycle[number % len(cycle)], ts_ns)

    streams = [topic(name, cycle, state_hz) for name, cycle in states(smooth=smooth).items()]
    streams += [topic(name, cycle, 30) for name, cycle in payloads(cameras).items()]
    return heapq.merge(*streams, key=lambda item: item[1])
