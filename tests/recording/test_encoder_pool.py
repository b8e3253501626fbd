import os
import threading
import time

import pytest

from hex_flow_node_data.recording import encoder_pool
from tests.support.processes import until


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_a_second_thread_joins_only_once_a_frame_has_waited(pool):
    release, second, third = threading.Event(), threading.Event(), threading.Event()
    pool.submit(lambda: release.wait(30))
    pool.submit(second.set)
    assert not second.wait(0.3)
    pool.submit(third.set)
    assert second.wait(10) and third.wait(10)
    release.set()


def test_jobs_gather_until_one_is_urgent(pool, monkeypatch):
    monkeypatch.setattr(encoder_pool, "_GATHER_S", 60)
    done = []
    pool.submit(lambda: done.append("first"))
    time.sleep(0.03)
    assert not done
    pool.submit(lambda: done.append("urgent"), urgent=True)
    until(lambda: sorted(done) == ["first", "urgent"])


def test_threads_finish_what_waits_and_then_end(pool):
    threads = []
    for _ in range(5):
        pool.submit(lambda: threads.append(threading.current_thread()))
    pool.shut_down()
    until(lambda: len(threads) == 5 and not any(thread.is_alive() for thread in threads))
