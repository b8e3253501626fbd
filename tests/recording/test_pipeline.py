"""The queue, the pre-roll and the pipeline, with no Zenoh: the test is the source."""

import json
import math
import os
import threading
import time
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.writer import EpisodeWriter, create
from hex_flow_node_data.errors import DataError
from hex_flow_node_data.messages.flatbuffers.batches import MIN_MESSAGES, BatchEncoder
from hex_flow_node_data.messages.images import h264
from hex_flow_node_data.messages.images.compression import Codecs
from hex_flow_node_data.messages.stored import StateEncoder
from hex_flow_node_data.messages.topics import builtin_table, resolve_topics
from hex_flow_node_data.messages.wire import encode
from hex_flow_node_data.recording import commands
from hex_flow_node_data.recording.pipeline.budget import Budget, PreRoll
from hex_flow_node_data.recording.pipeline.pipeline import Pipeline
from hex_flow_node_data.recording.pipeline.streams import Arrival, wire_stream
from hex_flow_node_data.recording.recorder import Recorder
from hex_flow_node_data.settings.nodes import RecordSettings
from hex_flow_node_data.terminal import Throttle
from tests.support import wire
from tests.support.desk import File
from tests.support.processes import until

SECOND = 10**9


def stream_of(name):
    return wire_stream(resolve_topics({name: name})[0], "json")


def grip(position):
    return encode("HexGripCtrl", ts_ns=1, ctrl_mode="pos", jnt_pos=[position])


def recorder_of(folder, *names, **settings):
    recorder = Recorder(RecordSettings(record_path=folder, min_free_mb=0, **settings))
    for name in names:
        recorder.add_stream(stream_of(name))
    return recorder, *recorder.streams.values()


def stop(recorder):
    path = recorder.obey(commands.stop()).result(30)
    return path and File(path)


def test_the_manifest_has_the_estimate_of_loss_by_the_declared_rate_if_there_is_one(tmp_path):
    recorder = Recorder(RecordSettings(record_path=tmp_path, min_free_mb=0), {"left_arm_state": 100})
    streams = declared, plain, shared, counted = [stream_of(f"{side}_arm_state") for side in ("left", "a", "b", "c")]
    for stream in streams:
        recorder.add_stream(stream)
    recorder.obey(commands.start())
    shared.is_shared = counted.counts_loss = True
    for stream, number in product(streams, range(0, 101, 2)):
        if number != 50:
            recorder.put(stream, wire.arm_state(number * SECOND // 100))
    counts = stop(recorder).counts
    losses = {stream: {name: n for name, n in counts[stream.name].items() if "lost" in name} for stream in streams}
    assert losses == {declared: {"estimated_lost": 51}, plain: {"estimated_lost": 1}, shared: {}, counted: {"lost": 0}}


def test_images_may_fill_only_three_quarters_of_the_queue():
    budget = Budget(1000)
    assert [budget.reserve(250, True) for _ in range(4)] == [True, True, True, False]
    assert [budget.reserve(250, False) for _ in range(2)] == [True, False]
    budget.release(500)
    assert (budget.used_bytes, budget.reserve(250, True)) == (500, True)


@pytest.mark.parametrize(("queue_bytes", "kept", "shortened"), [(10_000, [7, 8, 9], False), (400, [8, 9], True)])
def test_the_pre_roll_keeps_its_seconds_within_half_of_the_queue(queue_bytes, kept, shortened):
    stream, pre_roll = stream_of("left_grip_ctrl"), PreRoll(3, Budget(queue_bytes))
    for second in range(10):
        pre_roll.put(Arrival(stream, second * SECOND, second, None, 100))
    earlier = pre_roll.drain(10 * SECOND)
    assert ([arrival.payload for arrival in earlier.arrivals], earlier.shortened) == (kept, shortened)
    assert stream.last.payload == kept[0] - 1
    assert pre_roll.drain(10 * SECOND) == ([], False)


@pytest.mark.parametrize("abandoned", [False, True])
def test_each_arrival_is_counted_once_and_its_memory_is_given_back(tmp_path, pool, abandoned):
    budget, states, camera = Budget(60_000), stream_of("left_arm_state"), stream_of("head_color")
    writer = EpisodeWriter(create(tmp_path / "take.mcap"), {})
    pipeline = Pipeline(budget, pool, Codecs(color="raw"), 0, Throttle())
    pipeline.add_lane(states), pipeline.add_lane(camera)
    for number in range(20):
        frame = wire.image(number, wire.picture(number))
        pipeline.put(Arrival(states, 2 * number, b"junk" if number == 3 else wire.arm_state(number), None, 500))
        pipeline.put(Arrival(camera, 2 * number + 1, frame, None, len(frame)))
    while not (abandoned or pipeline.is_drained):
        pipeline.write_states(writer), pipeline.write_frames(writer)
    pipeline.abandon()
    counts = {name: list(lane.counts.values()) for name, lane in pipeline.lanes.items()}
    if abandoned:
        assert counts == {"left_arm_state": [20, 0, 20, 0], "head_color": [20, 0, 20, 0]}
    else:
        assert counts == {"left_arm_state": [20, 19, 0, 1], "head_color": [20, 4, 16, 0]}
    until(lambda: budget.used_bytes == 0)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_in_a_backlog_cameras_are_encoded_side_by_side_and_each_video_in_order(tmp_path, monkeypatch):
    encode_frame, at_work, overlaps = h264.Encoder.encode, [], []

    def slowly(encoder, frame, arrival_ns):
        at_work.append(encoder)
        time.sleep(0.002 if frame.ts_ns % 2 else 0.02)  # each odd frame could overtake the one before it
        overlaps.append(list(at_work))
        at_work.remove(encoder)
        return encode_frame(encoder, frame, arrival_ns)

    monkeypatch.setattr(h264.Encoder, "encode", slowly)
    recorder, *cameras = recorder_of(tmp_path, "head_color", "left_color", color_codec="h264")
    recorder.obey(commands.start())
    for first in range(0, 24, 2):
        for camera, number in product(cameras, (first, first + 1)):
            recorder.put(camera, wire.image(number, wire.picture(number)))
    episode = Episode(stop(recorder).path)
    assert all(len(set(encoders)) == len(encoders) for encoders in overlaps)
    assert any(len(encoders) == 2 for encoders in overlaps)
    for camera in cameras:
        shown = episode.images(camera.name)
        assert len(shown) == 24
        assert all(wire.close_to(shown[number], wire.picture(number)) for number in range(24))


def test_frames_do_not_linger_in_a_small_queue(tmp_path):
    recorder, camera = recorder_of(tmp_path, "head_color", color_codec="raw", queue_mb=4)
    recorder.obey(commands.start())
    waits_s = []
    for number in range(15):
        put_s = time.monotonic()
        recorder.put(camera, wire.image(number, wire.picture(number)))
        until(lambda: not recorder.budget.used_bytes)
        waits_s.append(time.monotonic() - put_s)
    assert np.median(waits_s) < 0.1  # in which a raw camera would fill this queue
    assert len(stop(recorder).messages["head_color"]) == 15


def test_a_take_ends_whole_though_no_further_encoder_thread_can_start(tmp_path, monkeypatch):
    start = threading.Thread.start

    def start_no_encoder(thread):
        if thread.name == "encode":
            raise RuntimeError("can't start new thread")
        start(thread)

    recorder, camera = recorder_of(tmp_path, "head_color")
    recorder.obey(commands.start()).result(30)
    monkeypatch.setattr(threading.Thread, "start", start_no_encoder)
    recorder.put(camera, wire.image(0, wire.picture(0)))
    assert len(stop(recorder).messages["head_color"]) == 1


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), NUMBERS, NUMBERS), min_size=1, max_size=4))
def test_a_batch_gives_the_bytes_that_its_messages_give_alone(rows):
    tables = {
        "HexArmState": lambda a, b: {"jnt_pos": [a, b], "jnt_vel": [b, a]},
        "HexGripCtrl": lambda a, b: {"ctrl_mode": "pos", "jnt_pos": [a], "lim_err": b},
        "HexTeleopJoy": lambda a, b: {"btn_a": True, "axis_lx": a, "hat_y": b},
    }
    for name, values in tables.items():
        payloads = [encode(name, ts_ns=ts_ns, **values(a, b)) for ts_ns, a, b in rows] * MIN_MESSAGES
        for state_format in ("json", "flatbuffer"):
            batch = BatchEncoder(builtin_table(name), state_format).encode(payloads)
            alone = [StateEncoder(builtin_table(name), state_format).encode(payload) for payload in payloads]
            assert list(zip(batch.data, batch.stamps_ns, strict=True)) == [(one.data, one.ts_ns) for one in alone]


def test_a_batch_declines_whatever_is_unusual():
    usual = grip(0.5)
    unusual = [grip(math.inf), grip(math.nan), bytes(len(usual)), usual + bytes(8)]
    unusual.append(encode("HexGripCtrl", ts_ns=1, ctrl_mode="force", jnt_pos=[0.5]))
    batches = BatchEncoder(builtin_table("HexGripCtrl"), "json")
    assert batches.encode([usual] * MIN_MESSAGES)
    assert [batches.encode([*[usual] * MIN_MESSAGES, odd]) for odd in unusual] == [None] * 5


def test_the_last_message_before_a_take_is_kept_beside_it_and_counts_nowhere(tmp_path):
    recorder, gripper, arm, camera = recorder_of(tmp_path, "left_grip_ctrl", "left_arm_state", "head_color")
    for position in (0.1, 0.2):
        recorder.put(gripper, grip(position))
    recorder.put(camera, wire.image(0, wire.picture(0)))
    for in_take in ([], [0.3], []):
        recorder.put(arm, wire.arm_state(0))
        recorder.obey(commands.start())
        for number in range(1, 6):
            recorder.put(arm, wire.arm_state(number))
        for position in in_take:
            recorder.put(gripper, grip(position))
        stop(recorder)
    first, second, third = (File(path) for path in sorted(tmp_path.iterdir()))
    assert [file.json("left_grip_ctrl/before")[0]["jnt_pos"] for file in (first, second, third)] == [
        [0.2],
        [0.2],
        [0.3],
    ]
    assert set(first.channels) == {"left_arm_state", "left_grip_ctrl/before"}
    assert first.messages["left_grip_ctrl/before"][0].log_time == first.messages["left_arm_state"][0].log_time
    assert (first.counts["left_grip_ctrl"]["received"], first.adds_up()) == (0, True)
    assert [message.topic for message in Episode(first.path).messages()] == ["left_arm_state"] * 5

    recorder.obey(commands.start())
    assert stop(recorder) is None, "an earlier message alone is no take"


def test_with_a_pre_roll_the_earlier_message_is_the_one_before_that(tmp_path):
    recorder, gripper, state = recorder_of(tmp_path, "left_grip_ctrl", "left_grip_state", pre_roll_s=30)
    recorder.put(gripper, grip(0.1), waited_ns=40 * SECOND)
    recorder.put(state, encode("HexGripState", ts_ns=1, jnt_pos=[0.7]), waited_ns=35 * SECOND)
    recorder.put(gripper, grip(0.2))
    recorder.obey(commands.start())
    file = stop(recorder)
    held = {name: [values["jnt_pos"] for values in file.json(name)] for name in file.channels}
    assert held == {"left_grip_ctrl": [[0.2]], "left_grip_ctrl/before": [[0.1]], "left_grip_state/before": [[0.7]]}


def test_a_source_may_add_streams_latch_messages_count_loss_and_add_metadata(tmp_path):
    recorder, calibration = recorder_of(tmp_path, "calibration", metadata={"scene": "lab"})
    recorder.source_metadata = lambda counts: {"scene": "theirs", "topics": len(counts)}
    for payload, identity in ((b"old", "a"), (b"new", "a"), (b"other", "b")):
        recorder.put_latched(calibration, payload, identity)
    recorder.obey(commands.start())
    assert stop(recorder) is None, "latched messages alone are no take"

    recorder.obey(commands.start())
    late = stream_of("left_arm_state")
    late.counts_loss = True
    recorder.add_stream(late)
    recorder.put(late, wire.arm_state(1))
    recorder.count_lost(late, 4)
    file = stop(recorder)
    assert [message.data for message in file.messages["calibration"]] == [b"new", b"other"]
    assert set(file.channels) == {"calibration", "left_arm_state"}
    assert file.counts["left_arm_state"] == {"received": 5, "written": 1, "dropped": 4, "malformed": 0, "lost": 4}
    assert json.loads(file.manifest["metadata"]) == {"scene": "lab", "topics": 2}
    with pytest.raises(DataError, match="two topics are named"):
        recorder.add_stream(stream_of("calibration"))


def test_segments_count_from_the_first_arrival_which_may_lie_in_the_pre_roll(tmp_path):
    recorder, arm = recorder_of(tmp_path, "left_arm_state", pre_roll_s=30)
    recorder.put(arm, wire.arm_state(0), waited_ns=20 * SECOND)
    recorder.obey(commands.start())
    for command in (commands.mark("reach"), commands.intervene(), commands.intervene(), commands.mark()):
        recorder.obey(command)
    recorder.obey(commands.intervene(on=False))
    reach, intervention, second = Episode(stop(recorder).path).labels["segments"]
    assert [(s["kind"], s["text"]) for s in (reach, intervention, second)] == [
        ("subtask", "reach"),
        ("intervention", ""),
        ("subtask", "subtask 2"),
    ]
    assert 20 < reach["start_s"] < intervention["start_s"] < reach["end_s"] == second["start_s"]
    assert np.all(np.diff([second["start_s"], intervention["end_s"], second["end_s"], 25]) > 0)
