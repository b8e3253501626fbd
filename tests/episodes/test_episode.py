import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from hex_flow_node_data import DataError, Dataset, Episode
from hex_flow_node_data.episodes.mcap.source import FileSource
from hex_flow_node_data.messages.flatbuffers.reflection import parse_schema
from hex_flow_node_data.messages.images.compression import Codecs
from hex_flow_node_data.messages.topics import builtin_table
from tests.support import wire
from tests.support.datasets import camera, robot
from tests.support.episodes import OFFSET_NS, START_NS, colour, depth, desk_messages, motion, stream, write_episode
from tests.support.processes import DATA


@pytest.mark.parametrize("state_format", ["json", "flatbuffer"])
def test_arrays_are_exact_in_both_formats(tmp_path, state_format):
    with Episode(write_episode(tmp_path, desk_messages(), state_format)) as episode:
        arrays, commands = episode.arrays("left_arm_state"), episode.arrays("left_arm_ctrl")
        assert (episode.topics["left_arm_state"].count, episode.topics["left_arm_state"].hz) == (100, 100)
    assert np.array_equal(arrays["ts_ns"], START_NS + np.arange(100) * 10**7)
    assert np.array_equal(arrays["arrival_ns"], arrays["ts_ns"] + OFFSET_NS + 10**6)
    assert np.array_equal(arrays["jnt_pos"], [motion(int(ts)) for ts in arrays["ts_ns"]])
    assert (set(commands), commands["ctrl_mode"].dtype) == (
        {"ts_ns", "arrival_ns", "ctrl_mode", "jnt_pos", "lim_err"},
        np.uint8,
    )


@pytest.mark.parametrize("state_format", ["json", "flatbuffer"])
def test_absent_vectors_do_not_read_as_zeros(tmp_path, state_format):
    sent = [{"jnt_pos": [np.nan]}, {"jnt_pos": [1.0], "jnt_vel": [2.0]}]
    messages = [("grip_state", n, wire.message("HexGripState", ts_ns=n, **values)) for n, values in enumerate(sent, 1)]
    arrays = Episode(write_episode(tmp_path, messages, state_format)).arrays("grip_state")
    assert "jnt_eff" not in arrays
    np.testing.assert_array_equal([arrays["jnt_pos"], arrays["jnt_vel"]], [[[np.nan], [1]], [[np.nan], [2]]])


def test_a_changing_length_and_an_unknown_topic_are_named(tmp_path):
    episode = Episode(
        write_episode(tmp_path, stream("arm_state", lambda n, ts: wire.arm_state(ts, 6 + (n >= 50)), 100, 1))
    )
    with pytest.raises(DataError, match=r"arm_state: the length of jnt_pos changes from 6 to 7 at 0\.500 s"):
        episode.arrays("arm_state")
    with pytest.raises(KeyError, match="no topic 'leg'; its topics: arm_state"):
        episode.messages(["leg"])
    assert len(list(episode.messages())) == 100


def test_messages_come_in_arrival_order_within_the_window(episode_path):
    messages = list(Episode(episode_path).messages(["head_depth", "left_arm_state"], start_s=0.5, end_s=0.6))
    assert [m.arrival_ns for m in messages] == sorted(m.arrival_ns for m in messages)
    assert [m.ts_ns - START_NS for m in messages if m.topic == "left_arm_state"] == list(
        range(500_000_000, 600_000_000, 10**7)
    )
    assert np.array_equal(next(m.data for m in messages if m.topic == "head_depth"), wire.depths(15) % 4000)


@pytest.mark.parametrize("codec", ["jpeg", "png", "raw", "h264"])
def test_images_are_read_in_any_order(tmp_path, codec):
    episode = Episode(write_episode(tmp_path, stream("head_color", colour, 30, 2.5), codecs=Codecs(codec)))
    images = episode.images("head_color")
    for index in (50, 3, 4, 74, 29, 31, 31, 0):
        assert wire.close_to(images[index], wire.picture(index), 3)
    assert wire.close_to(episode.images("head_color", order="bgr")[-1], wire.picture(74)[..., ::-1], 3)
    assert wire.close_to(next(episode.messages(start_s=1.49)).data, wire.picture(45), 3)
    with pytest.raises(IndexError):
        images[75]


@pytest.mark.slow
def test_opening_reads_the_index_alone_and_streaming_holds_little(tmp_path, monkeypatch):
    path = write_episode(tmp_path, stream("head_depth", lambda n, ts: wire.image(ts, wire.depths(n, 320, 240)), 30, 8))
    read, sizes = FileSource.read, []
    monkeypatch.setattr(
        FileSource, "read", lambda self, offset, length: (sizes.append(length), read(self, offset, length))[1]
    )
    episode = Episode(path)
    assert sum(sizes) < path.stat().st_size / 1000
    tracemalloc.start()
    assert sum(1 for _ in episode.messages()) == 240
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_the_published_recorders_files_read_whole_or_cut():
    episode = Episode(DATA / "legacy/moving_arms.mcap")
    assert (episode.manifest, episode.topics["left_arm_state"].type) == ({}, "HexArmState")
    assert episode.arrays("left_arm_state")["jnt_pos"][0, 0] == -0.2999263437345756
    assert (episode.images("head_color")[5].shape, episode.images("head_depth")[5].dtype) == ((224, 224, 3), np.uint16)
    assert len(Episode(DATA / "legacy/cut_by_sigkill.mcap").arrays("left_arm_state")["ts_ns"]) == 264
    assert Episode(DATA / "legacy/cut_before_first_chunk.mcap").topics == {}


@pytest.mark.parametrize("name", ["json", "flatbuffer"])
def test_format_1_still_opens_whole(name):
    episode = Episode(DATA / f"format_1/{name}.mcap")
    assert (episode.manifest["format_version"], episode.task, episode.outcome) == (1, "fixture", "success")
    assert episode.labels["note"] == "from the labels file"
    assert episode.arrays("left_arm_state")["jnt_pos"][2].tolist() == list(np.arange(6) / 7 + 2 / 3)
    assert episode.topics["left_arm_state"].malformed == 1
    assert wire.close_to(episode.images("head_color")[2], wire.picture(2), 6)
    assert np.array_equal(episode.images("head_depth")[2], wire.depths(2, 8, 6))
    assert [message.lineage.command_id for message in episode.messages("left_arm_ctrl")] == [0, 1, 2]


SHARED = {}


def read_frame(images, index):
    return (SHARED["images"] if images is None else images)[index]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_can_share_an_open_episode(tmp_path, method):
    path = write_episode(tmp_path, stream("head_color", colour, 30, 2), codecs=Codecs("h264"))
    SHARED["images"] = images = Episode(path).images("head_color")
    images[10]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        if method == "fork":
            frames = list(pool.map(read_frame, [None] * 60, range(60)))
        else:
            frames = list(pool.map(images.__getitem__, range(60), chunksize=20))
    assert all(wire.close_to(frame, wire.picture(number), 3) for number, frame in enumerate(frames))


def with_schema(tmp_path, old, new):
    table = builtin_table("HexGripState")
    return write_episode(
        tmp_path, stream("head_depth", depth, 30, 0.5), tables=[parse_schema(table.bfbs.replace(old, new))]
    )


@pytest.mark.parametrize("cut", [False, True])
def test_a_schema_that_would_be_misread_is_refused_with_or_without_a_summary(tmp_path, cut):
    path = with_schema(tmp_path, b"jnt_vel", b"jnt_acc")
    if cut:
        path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(DataError, match=r"HexGripState\.jnt_acc was in slot 2"):
        Episode(path)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(DataError, match="format version 2"):
        Episode(write_episode(tmp_path, desk_messages(0.1), format_version=2))


def test_a_dataset_is_ordered_and_filtered(tmp_path):
    for task, outcome in (("a", "success"), ("b", "success"), ("a", None)):
        write_episode(tmp_path, desk_messages(0.1), task=task, outcome=outcome, metadata={"scene": task})
    (tmp_path / "._episode_000001.mcap").touch()
    assert [episode.task for episode in Dataset(tmp_path)] == ["a", "b", "a"]
    assert [len(Dataset(tmp_path, **kw)) for kw in ({"task": "a"}, {"outcome": "none"}, {"where": {"scene": "b"}})] == [
        2,
        1,
        1,
    ]
    assert Dataset(tmp_path)[1:][0].path.name == "episode_000002.mcap"


FORK_BESIDE_A_THREAD = """
import os, signal, sys, threading
from hex_flow_node_data import Episode, Samples
frames, samples = Episode(sys.argv[1]).images("head_color"), Samples(sys.argv[1])
def read():
    return frames[5].tobytes() + samples[7]["observation.images.head_color"].tobytes()
has_read, expected = threading.Event(), []
def read_and_stay():
    expected.append(read())
    has_read.set()
    threading.Event().wait()
threading.Thread(target=read_and_stay, daemon=True).start()
has_read.wait()
read()
if not (child := os.fork()):
    sys.exit([read()] != expected)  # an orderly exit frees every decoder
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(20)
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


def test_a_fork_is_safe_after_another_thread_has_read_h264(tmp_path):
    path = write_episode(tmp_path, robot(0.5) + camera(seconds=0.5, size=(320, 240)), codecs=Codecs("h264"))
    assert subprocess.run([sys.executable, "-c", FORK_BESIDE_A_THREAD, path]).returncode == 0
