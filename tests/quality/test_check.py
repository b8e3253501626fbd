import json

import numpy as np
import pytest

from hex_flow_node_data import lineage
from hex_flow_node_data.episodes.manifest import topic_counts
from hex_flow_node_data.messages.images.compression import Codecs
from tests.support import wire
from tests.support.episodes import (
    START_NS,
    colour,
    desk_messages,
    motion,
    moving_command,
    moving_state,
    stream,
    write_episode,
)
from tests.support.processes import DATA, cli

MS, S = 10**6, 10**9


def check(folder, messages, *options, **manifest):
    result = cli("check", write_episode(folder, messages, **manifest), "--json", *options)
    (verdict,) = result.json["episodes"]
    assert result.code == (0 if verdict["ok"] else 1)
    assert verdict["ok"] == all(finding["severity"] != "error" for finding in verdict["findings"])
    return verdict


def problems(verdict):
    return {(f["kind"], f["severity"], f["topic"]) for f in verdict["findings"] if f["severity"] != "note"}


def found(verdict, kind):
    return next(finding for finding in verdict["findings"] if finding["kind"] == kind)


def states(seconds=4, make=moving_state):
    return stream("left_arm_state", make, 100, seconds)


def frames(seconds=4, make=colour):
    return stream("head_color", make, 30, seconds, delay_ms=5)


@pytest.mark.parametrize("jitter_ms", [0, 1, 3, 5])
def test_a_clean_episode_with_ordinary_jitter_has_no_warning(tmp_path, jitter_ms):
    keys = [
        ("keys", START_NS + at * MS, wire.message("HexTeleopKeyboard", ts_ns=START_NS + at * MS))
        for at in (5, 90, 4000)
    ]
    verdict = check(tmp_path, desk_messages(12, jitter_ms) + keys)
    assert problems(verdict) == set()
    state, command = verdict["topics"]["left_arm_state"], verdict["topics"]["left_arm_ctrl"]
    assert (round(state["hz"]), state["clock"], state["paired"], state["unmatched"]) == (100, "recorder", 360, 0)
    assert (command["lineage"], command["lag_ms"]) == ("unknown", None)
    assert command["response_ms"]["median"] == pytest.approx(40, abs=2)


def test_one_missing_frame_is_a_warning(tmp_path):
    verdict = check(tmp_path, states() + frames()[:60] + frames()[61:])
    assert problems(verdict) == {("gap", "warning", "head_color")}
    assert found(verdict, "gap")["at_s"] == pytest.approx(59 / 30, abs=0.01)


def test_a_camera_that_falls_silent_for_a_while_is_an_error_unless_the_threshold_is_raised(tmp_path):
    messages = states() + frames()[:30] + frames()[90:]
    assert problems(check(tmp_path, messages)) == {("gap", "error", "head_color")}
    assert check(tmp_path, messages, "--dead-s", "3")["ok"]


@pytest.mark.slow
def test_26_s_of_video_beside_30_s_of_states_is_a_short_stream(tmp_path):
    verdict = check(tmp_path, states(30) + frames(26))
    assert problems(verdict) == {("short_stream", "error", "head_color")}
    assert found(verdict, "short_stream")["at_s"] == pytest.approx(26, abs=0.1)


def test_a_command_belongs_to_the_frame_that_it_names(tmp_path):
    at = lambda ms: START_NS + ms * MS  # noqa: E731
    messages = [("head_color", at(ms + 3), colour(ms, at(ms))) for ms in (9957, 9990, 10_023, 10_056)]
    messages.append(("left_arm_ctrl", at(10_021), wire.arm_ctrl(at(10_020)), lineage("head_color", at(9990), 1)))
    command = check(tmp_path, messages)["topics"]["left_arm_ctrl"]
    assert (command["lineage"], command["lag_ms"]["median"]) == ("linked", 30)


@pytest.mark.parametrize("hz", [100, 200, 500])
def test_a_gripper_that_starts_to_move_75_ms_after_its_command(tmp_path, hz):
    def state(_, ts_ns):
        return wire.message("HexGripState", ts_ns=ts_ns, jnt_pos=[np.clip((ts_ns - START_NS) / S - 5.095, 0, 0.5)])

    def command(_, ts_ns):
        return wire.message("HexGripCtrl", ts_ns=ts_ns, ctrl_mode=2, jnt_pos=[0.5 * (ts_ns >= START_NS + 5020 * MS)])

    verdict = check(tmp_path, stream("left_grip_state", state, hz, 7) + stream("left_grip_ctrl", command, 50, 7))
    assert verdict["topics"]["left_grip_ctrl"]["response_ms"]["median"] == pytest.approx(75, abs=0.1)


@pytest.mark.parametrize(("first_s", "response_ms"), [(0.05, None), (1.0, 50)])
def test_a_constant_target_is_a_step_only_if_it_begins_within_the_take(tmp_path, first_s, response_ms):
    def state(_, ts_ns):
        travel = np.clip((ts_ns - START_NS) / S - first_s - 0.05, 0, 0.5)
        return wire.message("HexGripState", ts_ns=ts_ns, jnt_pos=[travel])

    def command(_, ts_ns):
        return wire.message("HexGripCtrl", ts_ns=ts_ns, ctrl_mode=2, jnt_pos=[0.5])

    messages = stream("left_grip_state", state, 200, 3) + stream("left_grip_ctrl", command, 10, 2, first_s)
    response = check(tmp_path, messages)["topics"]["left_grip_ctrl"]["response_ms"]
    assert (response and round(response["median"])) == response_ms


@pytest.mark.slow
def test_every_defect_of_a_long_episode_is_found(tmp_path):
    seconds, pictures = 20 * 60, [wire.picture(number, 8, 8) for number in range(5)]

    def camera_ns(true_ns):
        return true_ns + 20 * MS + round((true_ns - START_NS) / 60_000)

    messages = stream("head_color", lambda n, t: wire.image(camera_ns(t), pictures[n % 5]), 5, seconds, 0, 4, 3)
    steady = stream("left_arm_state", moving_state, 10, seconds, jitter_ms=0.3)
    commands = stream("left_arm_ctrl", moving_command, 5, seconds)
    messages += steady[:6000] + steady[6001:]
    messages += [(*item, lineage(command_id=n - (n == 4000))) for n, item in enumerate(commands)]
    events = tmp_path / "events.json"
    events.write_text(json.dumps({"head_color": [[camera_ns(t), t] for t in (START_NS + S, START_NS + 1199 * S)]}))
    path = write_episode(tmp_path, messages, flush_s=20)

    for options in ([], ["--events", events]):
        (verdict,) = cli("check", path, "--json", *options).json["episodes"]
        camera = verdict["topics"]["head_color"]
        assert problems(verdict) == {
            ("gap", "warning", "left_arm_state"),
            ("unpaired", "warning", "left_arm_state"),
            ("duplicate", "warning", "left_arm_ctrl"),
        }
        assert [round(found(verdict, kind)["at_s"]) for kind in ("gap", "duplicate")] == [600, 800]
        assert camera["drift_ms_per_min"] == pytest.approx(-1, rel=0.1)
        assert camera["offset_ms"] == pytest.approx(-20 if options else -16, abs=1)
        assert ("shared events" if options else "least transport delay") in camera["conversion"]
        assert camera["fixed_offset_breach_s"] == pytest.approx(900, rel=0.1)
        assert "a fixed offset alone would breach the 15 ms tolerance" in found(verdict, "clock_drift")["detail"]


def state_where(numbers, make):
    return lambda number, ts_ns: make(ts_ns) if number in numbers else moving_state(number, ts_ns)


FAULTS = {
    ("duplicate", "warning", "left_arm_state"): lambda: [*states(), states()[200], *frames()],
    ("backwards", "warning", "left_arm_state"): lambda: states(
        4, state_where([200], lambda t: moving_state(0, t - 13 * MS))
    ),
    ("clock_step", "warning", "left_arm_state"): lambda: states(
        4, state_where(range(200, 400), lambda t: wire.arm_state(t + S, jnt_pos=motion(t)))
    ),
    ("nan", "error", "left_arm_state"): lambda: states(
        4, state_where([200], lambda t: wire.arm_state(t, jnt_pos=[np.nan] * 6))
    ),
    ("jump", "warning", "left_arm_state"): lambda: states(
        4, state_where(range(200, 400), lambda t: wire.arm_state(t, jnt_pos=motion(t) + 1))
    ),
    ("inconsistent", "error", "left_arm_state"): lambda: states(
        4, state_where(range(200, 400), lambda t: wire.arm_state(t, 7))
    ),
    ("frozen", "error", "head_color"): lambda: states() + frames(4, lambda n, t: colour(min(n, 60), t)),
    ("black", "error", "head_color"): lambda: frames(4, lambda n, t: wire.image(t, wire.picture(n) * (n < 60))),
    ("inconsistent", "error", "head_color"): lambda: frames(
        4, lambda n, t: wire.image(t, wire.picture(n, 64 if n < 60 else 32))
    ),
}


@pytest.mark.parametrize("fault", FAULTS, ids="-".join)
def test_a_fault_is_found_with_its_time(tmp_path, fault):
    verdict = check(tmp_path, FAULTS[fault]())
    assert fault in problems(verdict)
    assert found(verdict, fault[0])["at_s"] == pytest.approx(2, abs=0.05)


def test_losses_in_the_manifest_are_findings(tmp_path):
    counts = {"left_arm_state": topic_counts(400, malformed=1), "head_color": topic_counts(120, dropped=30)}
    verdict = check(tmp_path, states() + frames(), topics=counts, ended="recovered")
    assert problems(verdict) == {
        ("malformed", "warning", "left_arm_state"),
        ("dropped", "error", "head_color"),
        ("recovered", "warning", None),
    }


@pytest.mark.slow
def test_the_odd_episodes_of_a_folder_are_named_and_a_broken_one_hides_nothing(tmp_path):
    for _ in range(3):
        write_episode(tmp_path, states(1) + frames(1))
    write_episode(tmp_path, states(1))
    write_episode(tmp_path, states(1, lambda _, t: wire.arm_state(t, 7)) + frames(1))
    write_episode(tmp_path, states(1) + frames(1, lambda n, t: wire.image(t, wire.picture(n, 32))))
    write_episode(tmp_path, states(1) + stream("head_color", colour, 15, 1))
    (tmp_path / "episode_000008.mcap").write_text("no")
    result = cli("check", tmp_path, "--json", "--jobs", 2)
    details = [
        [f["detail"] for f in verdict["findings"] if f["severity"] != "note"] for verdict in result.json["episodes"]
    ]
    assert result.code == 1 and details[:3] == [[], [], []]
    for (detail,), words in zip(
        details[3:], ("missing", "joint count is 7", "32×48", "15.0 Hz", "not an MCAP"), strict=True
    ):
        assert words in detail
    assert "5 of 8 episodes pass" in cli("check", tmp_path, "--jobs", 1).out


def test_the_published_recorders_files_are_checked():
    result = cli("check", DATA / "legacy", "--json", "--jobs", 1)
    states = [v["topics"]["left_arm_state"] for v in result.json["episodes"] if "left_arm_state" in v["topics"]]
    assert states and all(state["clock"] != "none" and state["delay_ms"]["median"] < 500 for state in states)


def test_bad_input_is_refused(episode_path, tmp_path):
    (tmp_path / "events.json").write_text('{"head_colour": [[1, 2]]}')
    assert cli("check", episode_path, "--events", tmp_path / "events.json").is_refusal("head_colour", "head_color")
    assert cli("check", episode_path, "--events", episode_path).is_refusal("must hold")
    assert cli("check", episode_path, "--tolerance-ms", "-1").is_refusal("--tolerance-ms")
    assert cli("check", tmp_path / "events.json").is_refusal("not an MCAP")
    assert cli("check", tmp_path / "none").is_refusal("does not exist")


def test_one_wild_stamp_is_one_warning(tmp_path):
    verdict = check(tmp_path, states() + frames(4, lambda n, t: colour(n, 0 if n == 60 else t)))
    assert problems(verdict) == {("backwards", "warning", "head_color")}
    assert found(verdict, "backwards")["at_s"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("kept", [[*range(30), *range(30, 120, 2)], [0, 40], []], ids=["half", "two", "none"])
def test_a_camera_that_gives_too_few_frames_is_an_error(tmp_path, kept):
    all_frames, counts = frames(), {"head_color": topic_counts(len(kept))}
    verdict = check(tmp_path, states() + [all_frames[number] for number in kept], topics=counts)
    assert ("error", "head_color") in {problem[1:] for problem in problems(verdict)}


def test_a_rendered_scene_that_stands_still_is_no_error(tmp_path):
    def rendered(number, ts_ns):
        pixels = wire.picture(0)
        pixels[0, min(number, 30)] = 255
        return wire.image(ts_ns, pixels)

    assert problems(check(tmp_path, states() + frames(4, rendered))) == {("frozen", "warning", "head_color")}


def test_lineage_that_names_no_recorded_observation_is_not_linked(tmp_path):
    commands = [(*item, lineage("head_color", 12345)) for item in stream("left_arm_ctrl", moving_command, 50, 4)]
    verdict = check(tmp_path, frames() + commands)
    assert problems(verdict) == {("unpaired", "warning", "left_arm_ctrl")}
    assert verdict["topics"]["left_arm_ctrl"]["lineage"] == "unknown"


@pytest.mark.parametrize("size", [(120, 160), (240, 320)])
def test_a_frozen_camera_is_found_in_h264_which_goes_on_refining_its_picture(tmp_path, size):
    random = np.random.default_rng(0)
    scene = random.integers(30, 220, (size[0] // 10, size[1] // 10, 3)).repeat(10, 0).repeat(10, 1)
    pictures = [(np.roll(scene, n, 1) + random.normal(0, 3, scene.shape)).astype(np.uint8) for n in range(31)]
    camera = stream("head_color", lambda n, ts_ns: wire.image(ts_ns, pictures[n % 31 if n > 90 else min(n, 30)]), 30, 4)
    path = write_episode(tmp_path, states(4) + camera, codecs=Codecs("h264"))
    (verdict,) = cli("check", path, "--json").json["episodes"]
    frozen = found(verdict, "frozen")
    assert verdict["verdict"] != "fit" and frozen["at_s"] == pytest.approx(1, abs=0.15) and "for 2." in frozen["detail"]
