import contextlib
import signal
import time

import numpy as np
import pytest

from hex_flow_node_data import DataError, Dataset, Episode
from tests.support.processes import cli, until


def test_the_demo_records_one_episode_on_a_router_of_its_own(desk):
    overheard = desk.listen("**")
    demo = desk.run("hex-flow-data", "demo", "--seconds", 1, "--out", desk.folder, "--port", 0)
    assert demo.wait() == 0, demo.output
    assert overheard == [], "ZENOH_CONNECT led the demo to another router"
    assert all(words in demo.output for words in ("ws://127.0.0.1:", "[S] start/stop", "saved"))
    (episode,) = Dataset(desk.folder)
    assert np.ptp(episode.arrays("left_arm_state")["jnt_pos"], axis=0).max() > 0.05
    assert (episode.images("head_color")[0].shape, episode.images("head_depth")[0].dtype) == ((240, 320, 3), np.uint16)
    assert episode.topics["right_grip_ctrl"].count > 3


def holds_states_and_frames(path):
    with contextlib.suppress(DataError), Episode(path) as take:  # at first, the file may lack even its header
        return {"left_arm_state", "head_color"} <= {name for name, topic in take.topics.items() if topic.count}


@pytest.mark.slow
def test_three_takes_from_a_terminal_end_as_the_keys_said(bare_desk):
    folder = bare_desk.folder
    demo = bare_desk.run("hex-flow-data", "demo", "--out", folder, "--port", 0, terminal=True, COLUMNS=250)
    demo.expect(r"keys +\d\d+\.\d")
    demo.expect(r"left_arm_ctrl +[1-9]")
    for number, key in enumerate("ynd", 1):
        demo.type("s")
        released = time.monotonic() + 1.0
        demo.expect(rf"REC.*episode_00000{number}")
        partial = folder / f"episode_00000{number}.mcap.partial"
        until(lambda partial=partial: partial.exists() and holds_states_and_frames(partial))
        demo.type("mi" * (number == 1))
        demo.expect("INTERVENTION")
        demo.type(key)
        demo.expect(rf"(saved|discarded) \S+episode_00000{number}")
        until(lambda released=released: time.monotonic() > released)
    demo.expect(r"Console: http://127\.0\.0\.1:\d+")
    demo.process.send_signal(signal.SIGTSTP)
    demo.expect("Ctrl-Z is ignored")
    assert demo.stop(signal.SIGINT) == 0
    segments = Episode(folder / "episode_000001.mcap").labels["segments"]
    assert sorted(segment["kind"] for segment in segments) == ["intervention", "subtask"]
    rows = cli("info", folder, "--json").json["episodes"]
    assert [(row["path"][-6:], row["outcome"]) for row in rows] == [("1.mcap", "success"), ("2.mcap", "failure")]
    discarded = Episode(folder / "discarded/episode_000003.mcap").topics
    assert discarded["left_arm_state"].count and discarded["head_color"].count
