import numpy as np
import pytest

from hex_flow_node_data import export, lineage
from tests.support import wire
from tests.support.datasets import camera, read_json, robot, rows, shown, write_takes
from tests.support.episodes import START_NS, stream, write_episode
from tests.support.processes import DATA, cli


@pytest.fixture
def run(tmp_path):
    def run(messages, *options):
        write_episode(tmp_path / "takes", messages, task="stack cups")
        result = cli("export", tmp_path / "takes", tmp_path / "set", "--format", "lerobot", "--jobs", 1, *options)
        assert (tmp_path / "set").exists() == (result.code == 0), result
        return result

    return run


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "set"


def notes(dataset):
    return read_json(dataset / "export.json")["episodes"][0]


def test_a_row_has_its_frames_state_and_the_command_in_force_at_the_next_frame(run, dataset):
    assert run(robot() + camera(size=(97, 49))).err == ""
    data, times = rows(dataset), np.arange(30) / 30
    assert shown(dataset) == list(range(30))
    assert data["observation.state"][:, 0] == pytest.approx(times, abs=0.0026)
    assert data["action"][:-1, 5] == pytest.approx(100 + np.floor(times[1:] * 100 + 1e-6) / 100, abs=1e-4)
    frames_ns = data["source.head_color.ts_ns"]
    assert (data["source.left_arm_state.ts_ns"] - data["source.left_arm_state.residual_ns"] == frames_ns).all()
    features = read_json(dataset / "meta/info.json")["features"]
    assert features["action"]["names"][5] == "left_arm_ctrl.jnt_pos.5"
    assert features["observation.images.head_color"]["shape"] == [49, 97, 3]
    assert notes(dataset)["action_rule"] == "in_force"


def test_a_command_that_names_a_frame_is_that_frames_action(run, dataset):
    commands = stream("left_arm_ctrl", lambda n, t: wire.arm_ctrl(t, n), 30, 1, start_s=0.08)
    linked = [(*item, lineage("head_color", START_NS + round(n / 30 * 1e9))) for n, item in enumerate(commands)]
    run(robot(commands=False) + camera() + linked)
    assert rows(dataset)["action"][:, 0].tolist() == list(range(30))
    assert notes(dataset)["action_rule"] == "linked" and rows(dataset)["source.left_arm_ctrl.linked"].all()


def test_without_commands_it_stops_and_offers_the_next_state(run, dataset):
    assert run(robot(commands=False) + camera()).is_refusal("episode_000001", "--action next-state")
    run(robot(commands=False) + camera(), "--action", "next-state")
    data = rows(dataset)
    assert len(data["action"]) == 29 and (data["action"][:-1] == data["observation.state"][1:]).all()


def pose_commands(start_s=-0.05):
    values = {"ctrl_mode": 3, "jnt_pos": [0] * 6, "pose_pos": [1, 2, 3], "pose_quat": [1, 0, 0, 0]}
    return stream("left_arm_ctrl", lambda _, t: wire.message("HexArmCtrl", ts_ns=t, **values), 10, 1, start_s)


def test_a_mode_without_joint_targets_stops_unless_another_field_is_picked(run, dataset):
    messages = robot(commands=False) + camera() + pose_commands()
    assert run(messages).is_refusal("mode pose", "--action-field left_arm_ctrl=pose_pos")
    run(messages, "--action-field", "left_arm_ctrl=pose_pos,left_arm_ctrl=pose_quat")
    assert rows(dataset)["action"][0].tolist() == [1, 2, 3, 1, 0, 0, 0]


def test_a_change_of_mode_stops(run):
    assert run(robot() + camera() + pose_commands(0.505)).is_refusal("from pos to pose at 0.555 s")


def test_the_ends_are_trimmed_and_holes_are_held_and_counted(run, dataset):
    frames, states = camera(seconds=2, start_s=-0.5), robot()
    result = run(frames[:30] + frames[32:] + states)
    assert shown(dataset) == [*range(14, 30), 29, 29, *range(32, 47)]
    assert (notes(dataset)["trimmed"], notes(dataset)["held"]) == ({"start": 14, "end": 13}, {"head_color": 2})
    assert rows(dataset)["source.head_color.held"].sum() == 2
    assert "held the last value of head_color in 2 frames" in result.err


def test_a_long_hole_is_refused_unless_the_limit_is_raised(run):
    messages = robot() + camera()[:10] + camera()[22:]
    assert run(messages).is_refusal("head_color", "0.40 s", "--max-hold-s")
    assert run(messages, "--max-hold-s", 0.5).code == 0


def test_the_rate_is_the_slowest_cameras_and_cameras_out_of_phase_pair(run, dataset):
    run(robot() + camera(hz=60) + camera("a_color", 14.8) + camera("b_color", 14.8, start_s=0.03))
    assert read_json(dataset / "meta/info.json")["fps"] == 15
    assert shown(dataset, "a_color") == shown(dataset, "b_color") == list(range(15))
    assert shown(dataset)[:3] == [0, 4, 8]


def test_another_rate_resamples(run, dataset):
    run(robot() + camera(), "--fps", 10)
    assert shown(dataset) == list(range(0, 30, 3))


def test_a_shape_that_changes_stops_the_export_only_if_it_is_needed(run, dataset, tmp_path):
    grip = stream(
        "left_grip_state", lambda n, t: wire.message("HexGripState", ts_ns=t, jnt_pos=[1] * (1 + n // 50)), 100, 1
    )
    assert run(robot() + camera() + grip).is_refusal("left_grip_state", "changes from 1 to 2")
    assert run(robot() + camera(size=(48, 48)), "--sensors", "left_arm_state").is_refusal("head_color at 48×48")
    assert run(robot(), "--sensors", "left_arm_state", "--video", "").code == 0


def test_statistics_come_from_the_training_part_and_a_scene_is_never_split(tmp_path, dataset):
    summary = export(write_takes(tmp_path / "takes", 6), dataset, "lerobot", val_fraction=0.3, val_by="scene", jobs=1)
    assert read_json(dataset / "meta/info.json")["splits"] == {"train": "0:4", "val": "4:6"}
    first, second = (int(row["source"][-6]) for row in summary["episodes"] if row["split"] == "val")
    assert (first % 2, second) == (1, first + 1)
    training = np.concatenate([rows(dataset, number)["action"] for number in range(4)])
    stats = read_json(dataset / "meta/stats.json")["action"]
    assert stats["mean"] == pytest.approx(training.mean(0)) and stats["std"] == pytest.approx(training.std(0))
    assert stats["q99"] == pytest.approx(np.quantile(training, 0.99, axis=0)) and stats["count"] == [60]
    assert np.concatenate([rows(dataset, number)["index"] for number in range(6)]).tolist() == list(range(90))


def test_the_published_recorders_files_export(dataset):
    summary = export(DATA / "legacy/moving_arms.mcap", dataset, "lerobot", action="next-state", depth=True)
    assert (summary["fps"], len(summary["cameras"]), rows(dataset)["action"].shape[1]) == (4, 4, 14)


@pytest.mark.parametrize("hz", [7.5, 14.4])
def test_states_are_paired_with_the_frame_and_not_with_the_grid(run, dataset, hz):
    run(robot(4) + camera(hz=hz, seconds=4))
    data = rows(dataset)
    apart_ns = (data["source.left_arm_state.ts_ns"] - data["source.head_color.ts_ns"])[~data["source.head_color.held"]]
    assert len(apart_ns) >= 25 and np.abs(apart_ns).max() <= 2.5e6
