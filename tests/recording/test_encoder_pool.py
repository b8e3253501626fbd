import os
import threading
import time

import pytest

from hex_flow_node_data.recording.encoder_pool import EncoderPool


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_one_thread_encodes_while_it_keeps_up_and_another_joins_when_it_does_not():
    with EncoderPool() as pool:
        (first,) = {pool.submit(threading.get_ident).result() for _ in range(20)}
        release = threading.Event()
        pool.submit(release.wait, 30)
        time.sleep(0.1)
        assert pool.submit(threading.get_ident).result(10) != first
        release.set()
