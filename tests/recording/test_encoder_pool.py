import os
import threading
import time

import pytest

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


def test_a_job_waits_for_more_to_gather(pool):
    submitted_s, begun_s = time.monotonic(), []
    pool.submit(lambda: begun_s.append(time.monotonic()))
    assert until(lambda: begun_s)[0] - submitted_s >= 0.1


def test_threads_finish_what_waits_and_then_end(pool):
    threads = []
    for _ in range(5):
        pool.submit(lambda: threads.append(threading.current_thread()))
    pool.shut_down()
    until(lambda: len(threads) == 5 and not any(thread.is_alive() for thread in threads))
