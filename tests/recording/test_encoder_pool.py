import os
import threading
import time
from concurrent.futures import wait

import pytest

from hex_flow_node_data.recording.encoder_pool import EncoderPool

pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")


def test_a_second_thread_joins_only_once_a_frame_has_waited():
    with EncoderPool() as pool:
        release = threading.Event()
        pool.submit(release.wait, 30)
        waiting = pool.submit(int)
        assert not wait([waiting], 0.1).done
        assert pool.submit(int).result(10) == waiting.result(10) == 0
        release.set()


def test_cameras_whose_frames_wait_for_each_other_are_encoded_side_by_side_in_a_backlog():
    encoding, overlaps = set(), []

    def encode(camera, previous):
        wait(previous)
        encoding.add(camera)
        time.sleep(0.01)
        overlaps.append(len(encoding))
        encoding.remove(camera)

    with EncoderPool() as pool:
        newest = {"left": [], "right": []}
        for camera in [*newest] * 30:
            newest[camera] = [pool.submit(encode, camera, newest[camera])]
        wait([*newest["left"], *newest["right"]])
    assert len(overlaps) == 60 and overlaps.count(2) > 10
