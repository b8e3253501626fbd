"""The rules of a training row, seen through an export."""

import shutil
import time
from collections import Counter

import numpy as np
import pytest

from hex_flow_node_data import DataError, Dataset, Episode, Samples, evaluate, export, import_bag, record
from hex_flow_node_data.episodes.manifest import topic_counts
from hex_flow_node_data.episodes.mcap import records
from hex_flow_node_data.messages.images import frames
from hex_flow_node_data.messages.images.compression import Codecs
from tests.support import cases, wire
from tests.support.datasets import camera, number_in, painted, read_json, robot, rows, seconds_of, shown, video
from tests.support.episodes import (
    OFFSET_NS,
    START_NS,
    depth,
    motion,
    moving_command,
    moving_state,
    stream,
    write_episode,
)
from tests.support.processes import cli


@pytest.fixture
def run(tmp_path):
    def run(source, *options, form="lerobot"):
        shutil.rmtree(tmp_path / "set", ignore_errors=True)
        return cli("export", source, tmp_path / "set", "--format", form, "--jobs", 1, *options)

    return run


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "set"


@pytest.fixture
def take(tmp_path):
    return lambda messages, **options: write_episode(tmp_path / "takes", messages, **{"task": "cups"} | options)


@pytest.fixture
def bag(tmp_path):
    def imported(case):
        case(tmp_path / "bag")
        return import_bag(tmp_path / "bag", tmp_path / "takes", task="cups")

    return imported


def at(seconds):
    return START_NS + round(seconds * 1e9)


def frames_at(times_s, name="head_color"):
    return [(name, at(t) + 10**6, wire.image(at(t), painted(number))) for number, t in enumerate(times_s)]


def grip(ts_ns, value):
    return wire.message("HexGripCtrl", ts_ns=ts_ns, ctrl_mode=2, jnt_pos=[value])


def grips(*changes):
    return [("left_grip_ctrl", at(t) + 1000, grip(at(t), value)) for t, value in changes]


def errors(path):
    return [f for f in cli("check", path, "--json").json["episodes"][0]["findings"] if f["severity"] == "error"]


def test_late_frames_add_no_row_in_a_bag_an_episode_or_the_npz_video(run, bag, take, dataset):
    assert run(bag(cases.late_then_early)).code == 0
    assert (len(rows(dataset)["action"]), read_json(dataset / "meta/info.json")["fps"]) == (120, 30)
    source = take(robot(2) + frames_at([(k + 0.8 * (k % 10 == 5)) / 30 for k in range(60)]))
    run(source)
    assert shown(dataset) == list(range(60))
    run(source, form="npz")
    assert [number_in(pixels) for pixels in video(next(dataset.rglob("video.mp4")))] == list(range(60))


def test_days_at_29_and_30_hz_make_one_set_with_a_row_a_frame(run, take, dataset):
    source = take(robot() + camera(hz=29.1)).parent
    take(robot() + camera())
    assert "59 frames at 30 fps" in run(source).out and shown(dataset) == list(range(29))


@pytest.mark.parametrize("stop_s", [0.03, 1.0])
def test_commands_that_stop_while_the_arm_moves_on_are_lost(run, take, stop_s):
    commands = stream("left_arm_ctrl", moving_command, 100, stop_s)
    source = take(stream("left_arm_state", moving_state, 100, 3) + commands + camera(seconds=3))
    assert run(source).is_refusal("left_arm_ctrl is silent", "--max-hold-s")
    assert {finding["topic"] for finding in errors(source)} == {"left_arm_ctrl"}
    assert run(source, "--only-ok").code == 2
    assert run(source, "--max-hold-s", 3).code == 0


def test_a_hole_in_the_commands_is_lost_too_and_so_are_commands_from_before_the_take_alone(run, take):
    states, commands = stream("left_arm_state", moving_state, 100, 3), stream("left_arm_ctrl", moving_command, 50, 3)
    assert run(take(states + commands[:50] + commands[100:] + camera(seconds=3))).is_refusal("from 0.98 s to 2.00 s")
    assert run(take(states + camera(seconds=3), before=[("left_arm_ctrl", wire.arm_ctrl(5))])).is_refusal("is silent")


def test_a_command_holds_while_the_arm_settles_on_it_and_stands_still(run, take, dataset):
    def settling(_, ts_ns):
        return wire.arm_state(ts_ns, jnt_pos=[0.5 - 0.5 * np.exp(-2 * seconds_of(ts_ns))] * 6)

    commands = stream("left_arm_ctrl", lambda _, t: wire.arm_ctrl(t, 0.5), 50, 0.3)
    source = take(stream("left_arm_state", settling, 100, 3) + commands + camera(seconds=3))
    assert run(source).code == 0 and not errors(source)
    assert rows(dataset)["action"][:, 0].tolist() == [0.5] * 90


def test_a_gripper_that_is_sent_on_change_has_its_value_from_before_the_take(run, take, dataset):
    source = take(
        robot(2) + camera(seconds=2) + grips((1.21, 0), (1.71, 0.25)), before=[("left_grip_ctrl", grip(7, 0.5))]
    )
    assert run(source).err == ""
    assert rows(dataset)["action"][:, 6].tolist() == [0.5] * 36 + [0] * 15 + [0.25] * 9
    episode = Episode(source)
    assert episode.topics["left_grip_ctrl"].count == len(list(episode.messages("left_grip_ctrl"))) == 2
    run(take(robot() + camera(), before=[("left_grip_ctrl", grip(7, 0.5))]))
    assert rows(dataset)["action"][:, 6].tolist() == [0.5] * 30


def test_without_an_earlier_value_the_lost_approach_is_reported_and_the_recipe_settles_it(run, bag, dataset, tmp_path):
    source = bag(cases.gripper_on_change)
    assert "give its initial value in a recipe" in run(source).err
    assert [finding["topic"] for finding in errors(source)] == ["/gripper_controller/commands"]
    (tmp_path / "r.yml").write_text("topics:\n  /gripper_controller/commands: {initial: {data: [0.5]}}")
    assert run(source, "--recipe", tmp_path / "r.yml", "--only-ok").err == ""
    data, names = rows(dataset), read_json(dataset / "meta/info.json")["features"]["action"]["names"]
    column = data["action"][:, names.index("gripper_controller/commands.data.0")]
    assert (len(column), column[0], column[40], column[-1]) == (60, 0.5, 0, pytest.approx(0.04))


def test_an_observation_that_is_sent_on_change_holds_without_limit(run, take, dataset):
    presses = [("record", at(t), wire.message("HexBool", ts_ns=at(t), data=t > 0)) for t in (-0.01, 1.01)]
    run(take(robot(4) + camera(seconds=4) + presses), "--sensors", "left_arm_state,record")
    data = rows(dataset)
    assert data["observation.state"][:, 6].tolist() == [0] * 31 + [1] * 89 and not data["source.record.held"].any()


def test_a_gripper_that_follows_a_trigger_in_bursts_is_on_change_unless_the_recipe_says_otherwise(take):
    burst = grips(*((1 + n / 50, n / 64) for n in range(20)))
    source = take(robot(2) + camera(seconds=2) + burst, before=[("left_grip_ctrl", grip(7, 0.5))])
    assert len(Samples(source)) == 60
    assert len(Samples(source, {"topics": {"left_grip_ctrl": {"on_change": False}}})) == 31


def turning(sign, table, topic, **more):
    """A turn through the half circle, where a driver that keeps w positive changes the sign."""

    def make(_, ts_ns):
        half = (np.pi - 0.5 + seconds_of(ts_ns)) / 2
        quaternion = sign * np.sign(np.cos(half)) * np.array([np.cos(half), np.sin(half), 0, 0])
        return wire.message(table, ts_ns=ts_ns, pose_pos=[1, 2, 3], pose_quat=quaternion, **more)

    return stream(topic, make, 100, 1.1, -0.05)


def test_a_quaternion_has_one_sign_within_and_between_episodes_states_and_actions(run, take, dataset, tmp_path):
    def pose_take(state_sign, command_sign):
        state = turning(state_sign, "HexPoseState", "tool_pose")
        return take(camera() + state + turning(command_sign, "HexArmCtrl", "left_arm_ctrl", ctrl_mode=3))

    source = pose_take(1, -1).parent
    pose_take(-1, -1)
    assert run(source, "--action-field", "pose_quat").code == 0
    pose_take(-1, 1)
    assert cli("export", source, dataset, "--append").code == 0
    for number in range(3):
        data = rows(dataset, number)
        assert data["observation.state"][:, 4].min() > 0.9 and data["action"][:, 1].min() > 0.9


def test_a_bags_quaternion_is_continuous_too(run, bag, dataset):
    run(bag(cases.quaternion_flip))
    assert min(rows(dataset)[key][:, 3].min() for key in ("observation.state", "action")) > 0.99


def test_evaluate_takes_cameras_half_a_frame_apart_and_never_scores_what_the_arm_ignores(take):
    two = take(robot() + camera() + camera("side_color", start_s=0.0166))
    assert len(evaluate(two, lambda _: np.zeros(6)).time_s) == 30
    commands = turning(1, "HexArmCtrl", "left_arm_ctrl", ctrl_mode=3, jnt_pos=[0] * 6)
    source = take(robot(commands=False) + camera() + commands)
    with pytest.raises(DataError, match="mode pose commands no jnt_pos; pick another with `field="):
        evaluate(source, lambda _: np.zeros(6))
    assert evaluate(source, lambda _: np.zeros(3), field="pose_pos").mae.tolist() == [1, 2, 3]


def test_only_ok_overlooks_a_fault_in_a_topic_that_is_not_exported(run, take):
    source = take(robot(3) + camera(seconds=3) + stream("head_depth", depth, 30, 1))
    assert errors(source) and run(source, "--only-ok").code == 0
    assert run(source, "--only-ok", "--depth").code == 2
    assert run(source, "--only-ok", "--video", "head_color", form="hdf5").code == 0


def test_the_hint_for_a_sensor_keeps_the_joints_and_dropping_them_is_warned_of(run, take):
    source = take(robot() + camera() + turning(1, "HexPoseState", "obj_pose"))
    assert "--sensors left_arm_state,obj_pose adds it" in run(source).err
    assert "left out left_arm_state: so the state holds no joints" in run(source, "--sensors", "obj_pose").err


def test_a_set_neither_loses_its_only_camera_nor_gets_1_fps_unasked(run, take, bag):
    slow = bag(cases.slow_camera)
    assert run(slow).is_refusal("0.8 frames a second", "--fps 1") and errors(slow)
    assert run(slow, "--fps", 30).code == 2 and run(slow, "--fps", 1).code == 0
    blind = take(robot(), topics={"head_color": topic_counts(0)})
    assert run(blind).is_refusal("no camera", "head_color", "--video ''") and run(blind, "--video", "").code == 0
    assert run(take(robot() + stream("head_depth", depth, 30, 1))).is_refusal("head_depth", "--depth")
    resized = take(robot() + camera(seconds=0.5) + camera(seconds=0.5, start_s=0.5, size=(48, 48)))
    for form in ("lerobot", "npz", "hdf5"):
        assert run(resized, form=form).is_refusal("head_color", "96×48 to 48×48")


def test_video_after_a_lost_chunk_is_no_picture_until_the_next_keyframe(run, take, dataset):
    source = take(robot(3) + camera(seconds=3), codecs=Codecs("h264"))
    data, (offset, length, _) = (
        bytearray(source.read_bytes()),
        Episode(source).images("head_color").addresses.blocks[40],
    )
    data[offset + length // 2] ^= 0xFF
    source.write_bytes(data[:-30])  # without its summary, so that it is read as far as it is whole
    for _ in ("as it is", "recovered"):
        episode = Episode(source)
        seen = {round(seconds_of(m.ts_ns) * 30): number_in(m.data) for m in episode.messages("head_color")}
        assert list(seen) == list(seen.values()) and {30, 70} <= seen.keys() and not seen.keys() & {40, 55}
        assert run(source).is_refusal("would be held") and run(source, "--max-hold-s", 1).code == 0
        assert shown(dataset) == [max(number for number in seen if number <= row) for row in range(90)]
        cli("recover", source)


def test_video_frames_with_one_arrival_time_are_each_their_own(take):
    bunched = [(name, at(1), payload) for name, _, payload in camera(seconds=0.3)]
    episode = Episode(take(bunched, codecs=Codecs("h264")))
    assert [number_in(message.data) for message in episode.messages()] == list(range(9))


def test_with_a_ptp_clock_events_may_be_monotonic_ptp_or_unix_time(take):
    monotonic_ns, messages = 7 * 10**9, robot() + camera(seconds=0.5)
    offset_ns = OFFSET_NS + START_NS - monotonic_ns
    source = take(messages, clock_source="ptp:/dev/ptp0", monotonic_offset_ns=offset_ns)
    for start_ns in (monotonic_ns, START_NS, START_NS + OFFSET_NS):
        samples = Samples(source, events={"head_color": [(START_NS, start_ns + 200_000_000)]})
        assert samples[0]["observation.state"][0] == pytest.approx(0.2, abs=0.003)
    with pytest.raises(DataError, match="on no clock that the episode knows"):
        Samples(take(messages, clock_offset_ns=-37 * 10**9), events={"head_color": [(START_NS, monotonic_ns)]})
    with pytest.raises(DataError, match="out of range"):
        Samples(source, events={"head_color": [(2**70, 1)]})


def untidy_take(seed):
    """With jitter, bursts, loss, a camera whose clock drifts, and a gripper that is sent on change."""
    random, count = np.random.default_rng(seed), 75
    times = np.arange(count) / random.uniform(29.2, 30.5) + random.uniform(0, 0.004, count)
    times[5:-5] += (random.random(count - 10) < 0.1) * 0.022
    stall = random.integers(10, 50)
    times[stall : stall + 4] = times[stall + 3] + np.arange(4) * 1e-4
    lost = {*random.choice(np.r_[5 : stall - 2, stall + 6 : count - 5], 3).tolist()}
    messages = [item for number, item in enumerate(frames_at(times)) if number not in lost]
    for name, make in (("left_arm_state", moving_state), ("left_arm_ctrl", moving_command)):
        steady = stream(name, make, 200, 2.9, -0.1, jitter_ms=1, seed=seed)
        hole = random.integers(100, 400)
        messages += [item for item in steady[:hole] + steady[hole + 20 :] if random.random() > 0.05]
    changes = sorted(random.uniform(0.2, 2.2, 3))
    return messages + grips(*zip(changes, (0.25, 0.5, 0.75), strict=True)), lost, changes


@pytest.mark.parametrize("seed", range(8))
def test_untidy_input_keeps_the_rules_and_evaluate_sees_exactly_the_exports_rows(take, dataset, seed):
    messages, lost, changes = untidy_take(seed)
    source = take(messages, before=[("left_grip_ctrl", grip(7, 0))])
    summary = export(source, dataset, "lerobot", jobs=1)
    data, numbers = rows(dataset), shown(dataset)
    assert (summary["fps"], len(numbers), data["source.head_color.held"].sum()) == (30, 75, len(lost))
    assert set(numbers) == set(range(75)) - lost and numbers == sorted(numbers)
    rows_ns = data["source.head_color.ts_ns"] - data["source.head_color.residual_ns"]
    assert np.abs(rows_ns - np.linspace(rows_ns[0], rows_ns[-1], 75)).max() < 1e9 / 29
    assert data["observation.state"] == pytest.approx(
        np.array([motion(t) for t in data["source.left_arm_state.ts_ns"]]), abs=1e-6
    )
    assert np.abs(data["source.left_arm_state.residual_ns"][~data["source.left_arm_state.held"]]).max() <= 15e6
    assert data["action"][:-1, 6].tolist() == (np.searchsorted(changes, seconds_of(rows_ns[1:])) / 4).tolist()

    seen = []

    def policy(observation):
        seen.append((number_in(observation["head_color"]), observation["left_arm_state"]["ts_ns"]))
        return np.zeros(7)

    assert evaluate(source, policy).recorded.astype(np.float32).tolist() == data["action"].tolist()
    assert seen == list(zip(numbers, data["source.left_arm_state.ts_ns"].tolist(), strict=True))


@pytest.mark.parametrize("form", ["lerobot", "act", "hdf5", "npz"])
def test_an_export_reads_each_chunk_once(take, dataset, monkeypatch, form):
    source = take(robot() + camera() + camera("side_color") + grips((0, 0.5)))
    cli("robot", source.parent)  # a draft would read the numbers of the first takes once more
    reads, real = Counter(), records.Chunk.records
    monkeypatch.setattr(records.Chunk, "records", lambda chunk: reads.update([chunk.data]) or real(chunk))
    export(source, dataset, form, jobs=1)
    assert len(reads) > 15 and set(reads.values()) == {1}


def test_aligning_decodes_no_picture(take, dataset, monkeypatch):
    source = take(robot() + camera())
    monkeypatch.setattr(frames.simplejpeg, "decode_jpeg", None)
    monkeypatch.setattr("av.CodecContext", None)
    assert export(source, dataset, "lerobot", dry_run=True, jobs=1)["frames"] == 30


def test_library_errors_name_arguments_and_not_flags(take, dataset):
    with pytest.raises(DataError) as refusal:
        export(take(robot(commands=False) + camera()), dataset, "lerobot")
    assert "`action='next-state'`" in str(refusal.value) and "--" not in str(refusal.value)


def gripper_state(position, seconds=4):
    def make(_, ts_ns):
        return wire.message("HexGripState", ts_ns=ts_ns, jnt_pos=[position(seconds_of(ts_ns))])

    return stream("left_grip_state", make, 50, seconds)


@pytest.mark.parametrize("sent", [range(5), [*range(40), *range(150, 200)]], ids=["stops at once", "mostly lost"])
def test_a_broken_stream_of_gripper_commands_is_not_taken_to_be_on_change(take, sent):
    commands = grips(*((n / 50, np.sin(3 * n / 50)) for n in sent))
    source = take(robot(4) + gripper_state(lambda t: np.sin(3 * t)) + commands)
    with pytest.raises(DataError, match="left_grip_ctrl is silent"):
        Samples(source)
    assert len(Samples(source, {"topics": {"left_grip_ctrl": {"on_change": True}}})) > 150


@pytest.mark.parametrize(("hz", "stop_s"), [(3, 2), (50, 0.02)])
def test_slow_or_single_arm_commands_are_lost_if_the_arm_goes_back_and_forth(take, hz, stop_s):
    states = stream("left_arm_state", moving_state, 50, 6)
    with pytest.raises(DataError, match="left_arm_ctrl is silent"):
        Samples(take(states + stream("left_arm_ctrl", moving_command, hz, stop_s)))
    assert len(Samples(take(states + stream("left_arm_ctrl", moving_command, 3, 6)))) == 300


def test_a_gripper_may_close_slowly_on_an_object_after_its_last_command(take):
    closing = robot(4) + grips(*((n / 50, 1 - n / 20) for n in range(21)))
    assert Samples(take(closing + gripper_state(lambda t: max(1 - t / 2, 0.3))))[-1]["action"][6] == 0
    with pytest.raises(DataError, match="left_grip_ctrl is silent"):
        Samples(take(closing + gripper_state(lambda t: 1 - t / 6)))


def test_a_command_from_before_the_take_in_another_mode_is_no_value(take):
    by_force = wire.message("HexGripCtrl", ts_ns=7, ctrl_mode=3, jnt_pos=[9], grip_force=5)
    source = take(robot() + camera() + grips((0.51, 0)), before=[("left_grip_ctrl", by_force)])
    assert Samples(source)[0]["action"][6] == 0
    assert Samples(source, {"topics": {"left_grip_ctrl": {"initial": {"jnt_pos": [1]}}}})[0]["action"][6] == 1


def logged(folder, values_at):
    """Three seconds of a script's stamps, at 20 Hz."""
    with record(folder) as take:
        start_ns = time.perf_counter_ns()
        for number in range(60):
            for name, values in values_at(number / 20).items():
                take.log(name, values, start_ns + number * 50_000_000)
    return folder


@pytest.mark.parametrize(
    "shaped",
    [
        lambda q: {"q": q},
        lambda q: {"pose": [1, 2, 3, *q]},
        lambda q: {"poses": [1, 2, 3, 1, 0, 0, 0.5, 1, 2, 3, *q]},
        lambda q: dict(zip(("qw", "qx", "qy", "qz"), q, strict=True)),
        lambda q: {"tool": dict(zip(("rot_w", "rot_x", "rot_y", "rot_z"), q, strict=True))},
    ],
    ids=["q", "pose of seven", "a longer array", "single numbers", "nested"],
)
def test_a_quaternion_of_any_name_is_known_by_its_values(tmp_path, shaped):
    for sign in (1, -1):

        def values_at(t, sign=sign):
            half = (np.pi - 0.3 + t / 5) / 2
            flipping = sign * np.sign(np.cos(half)) * np.array([np.cos(half), np.sin(half), 0, 0])
            return {"state": {"jnt_pos": [sign, 0, 0, 0]}, "action": shaped(flipping.tolist())}

        logged(tmp_path, values_at)
    samples = Samples(tmp_path)
    actions = np.array([item["action"] for item in samples])
    assert actions[:, -3].min() > 0.98 and (actions[:, :-4] >= 0).all()
    assert [samples[row]["observation.state"][0] for row in (0, -1)] == [1, -1]


@pytest.mark.parametrize(
    "action_at",
    [
        lambda t: [0.01, 0, 0, 0.02 * np.sin(t), 0.02, -0.01, -1 if t < 1 else 1],
        lambda t: [0.01, 0, 0, 0, 0, 0, -1 if t < 1 else 1],
        lambda t: [[1, 0, 0, 0], [-1, 0, 0, 0], [0, -1, 0, 0]][int(t)],
        lambda t: [[0.6, 0.8, 0, 0], [0, 0, 0, 0], [-0.6, -0.8, 0, 0]][int(t)],
    ],
    ids=["small steps and a gripper", "a gripper alone", "a D-pad", "a stick"],
)
def test_other_numbers_of_unit_length_keep_their_signs(tmp_path, action_at):
    logged(tmp_path, lambda t: {"state": {"jnt_pos": [t]}, "action": {"data": action_at(t)}})
    actions = np.array([item["action"] for item in Samples(tmp_path)])
    assert actions[[5, 25, 45]] == pytest.approx(np.array([action_at(t) for t in (0.3, 1.3, 2.3)]), abs=1e-6)


def test_a_recipe_may_keep_a_topics_signs(take):
    source = take(robot() + camera() + turning(1, "HexPoseState", "tool_pose"))
    recipe = {
        "features": {"observation.turn": ["tool_pose.pose_quat"]},
        "topics": {"tool_pose": {"quaternions": False}},
    }
    assert {np.sign(item["observation.turn"][1]) for item in Samples(source, recipe)} == {1, -1}


def test_a_commands_sign_does_not_follow_a_state_that_it_does_not_move(tmp_path):
    for tilt in (0.035, -0.035):
        state, action = {"pose_pos": [0, 0, 0], "pose_quat": [1, 0, 0, 0]}, {"pose_quat": [tilt, 0.9994, 0, 0]}
        logged(tmp_path, lambda _, state=state, action=action: {"tool": state, "action": action})
    assert min(item["action"][1] for item in Samples(tmp_path)) > 0.99


def twist(x):
    return cases.msg("geometry_msgs/Twist", *(cases.msg("geometry_msgs/Vector3", v, 0.0, 0.0) for v in (x, 0.0)))


def odometry(t, velocity):
    place = cases.msg("geometry_msgs/Point", 0.01 * t, 0.0, 0.0)  # it drifts
    pose = cases.msg("geometry_msgs/Pose", place, cases.msg("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0))
    parts = (("Pose", pose), ("Twist", twist(velocity)))
    inner = (cases.msg(f"geometry_msgs/{name}WithCovariance", part, np.zeros(36)) for name, part in parts)
    return t, "/odom", cases.msg("nav_msgs/Odometry", cases.header(t), "base", *inner)


DRIVES = {  # the base's commands as (topic, from, until, velocity), its velocity at a time, and what has been lost
    "it turns back": ([("/base/command", 0, 1, 0.5)], lambda t: 0.5 if t < 2 else -0.5, "/base/command"),
    "it times out": ([("/cmd_vel", 0, 1, 0.5)], lambda t: 0.5 * (t < 1.5), "/cmd_vel"),
    "a hole": ([("/cmd_vel", 0, 1, 0.5), ("/cmd_vel", 2, 4, -0.5)], lambda t: 0.5 if t < 1.1 else -0.5, "/cmd_vel"),
    "it drives off": (
        [("/cmd_vel", 0, 1, 0.5), ("/cmd_vel", 1, 1.2, 0.0)],
        lambda t: 0.5 * (not 1 < t < 3),
        "/cmd_vel",
    ),
    "it brakes": ([("/cmd_vel", 0, 1, 0.5), ("/cmd_vel", 1, 1.1, 0.0)], lambda t: np.clip(1 - t / 2, 0.01, 0.5), None),
    "it brakes slowly": ([("/cmd_vel", 0, 1, 0.9), ("/cmd_vel", 1, 1.1, 0.0)], lambda t: min(0.9, 1.2 - 0.3 * t), None),
    "it is limited": ([("/cmd_vel", 0, 1, 0.5)], lambda t: 0.3 + 0.06 * np.sin(200 * t), None),
    "it keeps going": ([("/cmd_vel", 0, 1, 0.5)], lambda t: 0.5, None),
    "a mux": (
        [("/cmd_vel_nav", 0, 1, 0.5), ("/cmd_vel", 0, 2, 0.5), ("/cmd_vel", 2, 4, -0.5)],
        lambda t: 0.5 if t < 2 else -0.5,
        None,
    ),
}


@pytest.mark.parametrize(("sent", "velocity_at", "lost"), DRIVES.values(), ids=DRIVES)
def test_a_bases_command_is_lost_if_the_odometry_does_not_keep_to_it(bag, sent, velocity_at, lost):
    base = [(t, topic, twist(value)) for topic, start, end, value in sent for t in cases.ticks(20, end, start)]
    base += [odometry(t, float(velocity_at(t))) for t in cases.ticks(20, 4)]
    source = bag(lambda path: cases.write(path, cases.joints(cases.ticks(100, 4)) + cases.commands(4) + base))
    assert [finding["topic"] for finding in errors(source)] == [lost] * bool(lost)


@pytest.mark.parametrize("topic", ["/cmd_vel", "/servo/twist"])
def test_a_velocity_that_times_out_stops_the_export_until_the_recipe_gives_the_timeout(bag, topic):
    """One press of a key, and a controller that halts half a second later."""
    rows = [(t, topic, twist(value)) for t, value in ((0, 0.0), (0.51, 0.5), (3.0, 0.0), (3.5, 0.0), (3.9, 0.0))]
    if topic == "/cmd_vel":
        rows += [odometry(t, 0.5 * (0.6 < t < 1.1)) for t in cases.ticks(20, 4)]
    else:
        rows += cases.joints(cases.ticks(100, 4), at=lambda t: [np.clip(t, 0.6, 1.1), 1, 2])
    source = bag(lambda path: cases.write(path, cases.camera(cases.ticks(30, 4)) + rows))
    with pytest.raises(DataError, match="that timeout_s in a recipe"):
        Samples(source)
    actions = [item["action"][0] for item in Samples(source, {"topics": {topic: {"timeout_s": 0.5}}})]
    assert actions == [0] * 15 + [0.5] * 15 + [0] * 90


def test_a_timeout_never_makes_a_position_zero(take):
    with pytest.raises(DataError, match="for velocities alone"):
        Samples(take(robot() + camera()), {"topics": {"left_arm_ctrl": {"timeout_s": 0.5}}})


def test_an_arms_twist_is_lost_by_its_joints_beside_a_parked_base(bag):
    rows = [(t, "/arm/cmd_vel", twist(0.1)) for t in cases.ticks(20, 1)] + [
        odometry(t, 0.0) for t in cases.ticks(20, 4)
    ]
    source = bag(lambda path: cases.write(path, cases.joints(cases.ticks(100, 4)) + rows))
    assert [finding["topic"] for finding in errors(source)] == ["/arm/cmd_vel"]


def test_a_scripts_command_is_lost_only_if_its_own_arm_moves(tmp_path):
    def two_arms(t):
        still, moving = {"jnt_pos": np.zeros(6)}, {"jnt_pos": np.full(6, t)}
        return {"left_state": still, "right_state": moving, "right_action": moving} | (
            {"left_action": still} if t < 1 else {}
        )

    def by_position(t):
        return {"state": {"jnt_pos": np.full(6, t)}} | ({"action": {"x": t, "y": 0.0}} if t < 1 else {})

    assert len(Samples(logged(tmp_path / "two", two_arms))) == 60
    with pytest.raises(DataError, match="action is silent"):
        Samples(logged(tmp_path / "one", by_position))


@pytest.mark.parametrize("name", ["side_color", "right_arm_state", "right_arm_ctrl"])
def test_one_of_several_that_never_spoke_is_warned_of(run, take, name):
    assert (
        f"left out {name}: no message of it arrived"
        in run(take(robot() + camera(), topics={name: topic_counts(0)})).err
    )


@pytest.mark.parametrize(("reference", "count"), [("head_color", 30), ("left_arm_ctrl", 110)])
def test_evaluate_may_follow_a_topic_that_the_policy_is_not_shown(take, reference, count):
    source = take(robot() + camera())
    result = evaluate(source, lambda _: np.zeros(6), reference=reference, observations=["left_arm_state"])
    assert len(result.time_s) == count


def test_a_policy_is_shown_topics_with_the_signs_and_initial_values_of_the_rows(take):
    poses = turning(1, "HexPoseState", "tool_pose") + turning(1, "HexArmCtrl", "left_arm_ctrl", ctrl_mode=3)
    assert (
        evaluate(take(camera() + poses), lambda seen: seen["tool_pose"]["pose_quat"], field="pose_quat").mae.max()
        < 0.02
    )
    press = [("record", at(0.51), wire.message("HexBool", ts_ns=at(0.51), data=True))]
    recipe = {"features": {"observation.button": ["record"]}, "topics": {"record": {"initial": {"data": [0]}}}}
    result = evaluate(take(robot() + camera() + press), lambda seen: [seen["record"]["data"]] * 6, recipe=recipe)
    assert result.predicted[:, 0].tolist() == [0] * 16 + [1] * 14


def test_where_takes_text_that_begins_with_a_bracket_and_refuses_a_slip(take):
    source = take(robot(), metadata={"scene": "<none>"})
    assert len(Dataset(source, where="scene=<none>")) == 1
    for slip in ("quality=>4", "quality>=", "quality<>4"):
        with pytest.raises(DataError, match="is not valid"):
            Dataset(source, where=slip)


def test_a_slow_camera_that_sets_the_rate_for_a_quick_one_is_warned_of(run, take):
    source = take(robot(2) + camera(seconds=2) + camera("side_color", hz=3, seconds=2))
    assert "side_color, which gives only 3 frames a second; --fps" in run(source).err
    assert run(source, "--fps", 3).err == ""


def test_the_operators_keys_are_left_out_without_a_warning(run, take, dataset):
    assert run(take([*robot(), *camera(), ("keys", at(0.5), wire.keys("s"))])).err == ""
    assert list(read_json(dataset / "export.json")["episodes"][0]["skipped_topics"]) == ["keys"]


def test_a_gripper_on_a_shared_command_topic_reports_the_lost_approach(run, bag, dataset, tmp_path):
    gripper = cases.joints([1.2, 1.7], "/joint_command", ["finger"], lambda t: [t])
    source = bag(lambda path: cases.write(path, cases.camera() + cases.joints() + cases.commands() + gripper))
    assert "give its initial value in a recipe" in run(source).err and errors(source)
    (tmp_path / "r.yml").write_text("topics: {/joint_command: {initial: {jnt_pos: [0, 0, 0, 0]}}}")
    assert run(source, "--recipe", tmp_path / "r.yml").err == "" and len(rows(dataset)["action"]) == 60


def test_episodes_at_different_rates_are_warned_of(tmp_path):
    for hz in (30, 10):
        write_episode(tmp_path / "days", robot(2) + camera(hz=hz, seconds=2), task="cups")
    result = cli("export", tmp_path / "days", tmp_path / "set", "--format", "lerobot", "--jobs", 1, "--dry-run")
    assert "have 10 and 30 fps; resampled episode_000001.mcap to 10, which --fps changes" in result.err
