"""What the player is given of an episode."""

import numpy as np
import pytest

from hex_flow_node_data import import_bag
from hex_flow_node_data.console.library.outlook import motion_of
from hex_flow_node_data.console.review.playback import playback_of
from hex_flow_node_data.episodes.labels.edits import write_labels
from hex_flow_node_data.episodes.read.reader import Reader
from hex_flow_node_data.robot.episode import RobotEpisode
from hex_flow_node_data.settings.thresholds import Thresholds
from tests.support import cases, datasets, wire
from tests.support.episodes import START_NS, moving_command, moving_state, stream, write_episode
from tests.support.processes import cli


def playback(folder, messages):
    path = write_episode(folder, messages)
    return playback_of(Reader(path), Thresholds(), {}, datasets.settled(path).recipe.whole_robot)


def test_thinning_keeps_a_spike_and_the_ends_of_a_gap(tmp_path):
    states = stream("a_arm_state", lambda n, ts_ns: wire.arm_state(ts_ns, jnt_pos=[9.0 * (n == 4321)] * 6), 500, 12)
    (plot,) = playback(tmp_path, states[:1000] + states[1500:]).plots
    (trace,) = plot.traces
    assert len(trace.t) < 1500 and trace.lines[0].values.max() == 9
    assert np.array(trace.gaps) == pytest.approx(np.array([[2, 3]]), abs=0.005)


def test_a_command_is_drawn_with_its_own_state_and_one_sent_on_change_holds(tmp_path):
    states = [item for side in ("left", "right") for item in stream(f"{side}_arm_state", moving_state, 100, 3)]
    commands = stream("right_arm_ctrl", moving_command, 50, 3)
    plots = playback(tmp_path, states + [commands[n] for n in (3, 10, 90)]).plots
    left, right = sorted(plots, key=lambda plot: plot.title)
    assert [[trace.topic for trace in plot.traces] for plot in (left, right)] == [
        ["left_arm_state"],
        ["right_arm_state", "right_arm_ctrl"],
    ]
    assert right.traces[1].holds and right.traces[1].gaps == []


def test_every_frame_can_be_stepped_to_when_a_simulator_stalls_and_bunches(tmp_path):
    messages = datasets.camera("a_color", seconds=3) + stream("a_arm_state", moving_state, 100, 3)
    bunched = [
        (name, START_NS + (ns - START_NS) // 10**8 * 3 * 10**8 + (ns - START_NS) % 10**8 // 1000, data)
        for name, ns, data in messages
    ]
    found = playback(tmp_path, bunched)
    assert found.cameras[0].numbers.tolist() == list(range(90)) and (np.diff(found.steps) > 0).all()
    assert found.steps[-1] <= found.duration_s == pytest.approx(8.7, abs=0.1)
    assert "own clock" in found.clock_note


def test_the_cursor_can_step_wherever_the_first_camera_has_no_frames(tmp_path):
    frames = datasets.camera(seconds=3, start_s=1)
    found = playback(tmp_path, datasets.robot(5) + frames[:30] + frames[60:])
    assert set(found.cameras[0].t) < set(found.steps) and np.diff(found.steps).max() < 0.06
    assert found.steps[0] == 0 and found.steps[-1] == pytest.approx(found.duration_s, abs=0.04)


def test_a_trim_between_two_frames_on_the_page_exports_exactly_those_frames(tmp_path):
    late_camera = datasets.camera(seconds=2, delay_ms=80, jitter_ms=4)
    steps = playback(tmp_path / "takes", datasets.robot(2) + late_camera).cameras[0].t
    write_labels(tmp_path / "takes/episode_000001.mcap", {"trim": [steps[13], steps[41]]})
    assert cli("export", tmp_path / "takes", tmp_path / "set", "--format", "lerobot").code == 0
    assert datasets.shown(tmp_path / "set") == list(range(13, 41))


def test_spans_that_reach_the_end_keep_a_frame_that_arrived_last(tmp_path):
    path = write_episode(tmp_path / "takes", datasets.robot(0.93) + datasets.camera(delay_ms=30))
    assert cli("label", path, "--trim", "0:", "--intervention", "0:").code == 0
    assert cli("export", path, tmp_path / "set", "--format", "lerobot").code == 0
    assert datasets.shown(tmp_path / "set") == list(range(30))
    assert datasets.rows(tmp_path / "set")["intervention"].all()


def test_each_part_of_a_shared_topic_has_its_own_line_which_ends_when_its_publisher_does(tmp_path):
    cases.arm_dies(tmp_path / "bag")
    path = import_bag(tmp_path / "bag", tmp_path / "takes")
    arm, gripper, _ = playback_of(Reader(path), Thresholds(), {}, datasets.settled(path).recipe.whole_robot).plots
    assert (arm.title, arm.unit, arm.names, gripper.names) == ("arm", "rad", cases.NAMES, ["finger"])
    traces = [*arm.traces, *gripper.traces]
    assert [(trace.is_command, round(trace.t[-1]), trace.gaps) for trace in traces] == [
        (False, 1, []),
        (True, 3, []),
        (False, 3, []),
    ]
    assert all(np.isfinite(line.values).all() for trace in traces for line in trace.lines)


def test_motion_keeps_to_the_trim_and_has_no_value_in_a_silence(tmp_path):
    states = [item for item in datasets.robot(4, commands=False) if not 2 < datasets.seconds_of(item[1]) < 3]
    path = write_episode(tmp_path, states + datasets.camera(seconds=4))
    write_labels(path, {"trim": [1.05, 3.55]})
    (part,) = motion_of(RobotEpisode(Reader(path), datasets.settled(path).recipe.whole_robot)).parts
    seconds = np.linspace(1, 3.5, len(values := part.lines[0].values))
    is_heard = (seconds <= 2) | (seconds >= 3)
    assert values[is_heard] == pytest.approx(seconds[is_heard], abs=0.01)
    assert np.isnan(values[abs(seconds - 2.5) < 0.2]).all()
