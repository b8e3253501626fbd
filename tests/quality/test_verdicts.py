"""`check` judges an episode by its training rows."""

from contextlib import closing
from itertools import count

import pytest

from hex_flow_node_data import import_bag
from hex_flow_node_data.episodes.manifest import topic_counts
from hex_flow_node_data.episodes.read.reader import Reader
from hex_flow_node_data.messages.topics import builtin_codec
from hex_flow_node_data.quality.check import judge
from hex_flow_node_data.quality.comparison import check_set, compare
from hex_flow_node_data.robot.description import TopicFacts
from hex_flow_node_data.samples.recipe.definition import Recipe
from hex_flow_node_data.settings.thresholds import Thresholds
from tests.support import cases, wire
from tests.support.datasets import settled
from tests.support.episodes import START_NS, colour, motion, moving_command, moving_state, stream, write_episode
from tests.support.processes import cli, cli_while_discarding

S = 10**9


def states(seconds=4, make=moving_state, name="left_arm_state"):
    return stream(name, make, 100, seconds)


def commands(seconds=4, make=moving_command, name="left_arm_ctrl"):
    return stream(name, make, 50, seconds)


def frames(seconds=4, make=colour):
    return stream("head_color", make, 30, seconds, delay_ms=5)


def desk(seconds=4):
    return states(seconds) + commands(seconds) + frames(seconds)


def without(messages, start_s, end_s):
    return [message for message in messages if not start_s <= (message[1] - START_NS) / S < end_s]


def command(ts_ns, positions=(0.0,) * 6, mode=2, **fields):
    return wire.message("HexArmCtrl", ts_ns=ts_ns, ctrl_mode=mode, jnt_pos=positions, **fields)


def checked(path, recipe=None, **labels):
    with closing(Reader(path, labels=labels)) as reader:
        return judge(reader, str(path), Thresholds(), {}, settled(path, recipe)).verdict


def problems(verdict):
    return [(f["kind"], f["severity"], *f["topics"]) for f in verdict["incidents"] if f["severity"] != "note"]


@pytest.fixture
def judged(tmp_path):
    folders = (tmp_path / str(number) for number in count())  # each is a robot of its own
    return lambda messages, recipe=None, **labels: checked(write_episode(next(folders), messages), recipe, **labels)


def test_a_clean_episode_is_fit(judged):
    verdict = judged(desk())
    assert (verdict["verdict"], verdict["reason"], verdict["findings"]) == ("fit", "It gives 120 rows at 30 fps.", [])


def test_commands_that_stop_while_the_arm_moves_on_are_one_error(judged):
    verdict = judged(states() + frames() + commands(1))
    assert (verdict["verdict"], problems(verdict)) == ("unfit", [("short_stream", "error", "left_arm_ctrl")])
    assert "left_arm_state moves on" in verdict["reason"] and "--max-hold-s" in verdict["reason"]


@pytest.mark.parametrize("recipe", [Recipe(max_hold_s=5), Recipe(topics={"left_arm_ctrl": TopicFacts(on_change=True)})])
def test_a_recipe_can_allow_that_silence(judged, recipe):
    assert judged(states() + frames() + commands(1), recipe)["verdict"] == "fit"


def test_commands_may_pause_while_the_arm_stands_still(judged):
    def position(ts_ns):
        return motion(ts_ns - min(max(ts_ns - START_NS - S, 0), 2 * S))

    arm = states(4, lambda _, t: wire.arm_state(t, jnt_pos=position(t)))
    verdict = judged(arm + frames() + without(commands(4, lambda _, t: command(t, position(t))), 1, 3))
    assert (verdict["verdict"], problems(verdict)) == ("fit", [])


def test_a_camera_of_one_frame_a_second_is_unfit(judged):
    assert problems(judged(states(8) + commands(8) + stream("head_color", colour, 1, 8))) == [
        ("gap", "error", "head_color")
    ]


def test_a_stall_is_one_incident_and_doubtful_if_an_export_would_stop(judged):
    verdict = judged(without(states() + states(name="right_arm_state") + frames(), 2, 2.5))
    (stall,) = verdict["incidents"]
    assert sorted(stall["topics"]) == ["head_color", "left_arm_state", "right_arm_state"]
    assert (stall["at_s"], stall["end_s"]) == pytest.approx((2, 2.5), abs=0.05)
    assert (verdict["verdict"], verdict["ok"]) == ("doubtful", True) and "would be held" in verdict["reason"]
    assert [finding["kind"] for finding in verdict["findings"]].count("gap") == 3


def test_hiccups_that_cost_no_row_are_one_note(judged):
    arm = [message for number, message in enumerate(states()) if number % 20 != 11]
    verdict = judged(arm + commands() + frames())
    (note,) = verdict["incidents"]
    assert (verdict["verdict"], note["severity"]) == ("fit", "note") and note["detail"].startswith("20 hiccups")


@pytest.mark.parametrize(("every", "word", "held"), [(60, "fit", 2), (10, "doubtful", 12)])
def test_lost_frames_raise_doubt_by_their_share(judged, every, word, held):
    verdict = judged(states() + commands() + [frame for n, frame in enumerate(frames()) if n % every != 5])
    assert (verdict["verdict"], verdict["rows"]["held"]) == (word, held)


def test_many_short_stalls_are_one_line(judged):
    (stalls,) = judged(states() + commands() + [frame for n, frame in enumerate(frames()) if n % 10 != 5])["incidents"]
    assert (stalls["severity"], stalls["detail"]) == ("warning", "12 short stalls; this is the longest, 67 ms")


def test_a_changed_mode_is_doubtful_unless_it_is_trimmed_away(judged):
    messages = states() + frames() + commands(4, lambda n, t: command(t, motion(t), 2 if n < 150 else 0))
    verdict = judged(messages)
    assert verdict["verdict"] == "doubtful" and "changes its control mode" in verdict["reason"]
    assert judged(messages, trim=[0, 2.5])["verdict"] == "fit"


def pose_command(_, ts_ns):
    modes = next(item.enum for item in builtin_codec("HexArmCtrl").table.fields if item.name == "ctrl_mode")
    return command(ts_ns, mode=modes["pose"], pose_pos=motion(ts_ns)[:3], pose_quat=[1, 0, 0, 0])


def test_an_episode_that_needs_an_option_is_still_judged(judged):
    for messages, option, word in (
        (frames(), "--action next-state", "doubtful"),
        (frames() + commands(4, pose_command), "--action-field", "fit"),
    ):
        verdict = judged(states() + messages)
        assert (verdict["verdict"], verdict["rows"]["count"]) == (word, 120) and option in verdict["reason"]
    assert judged(states() + frames() + commands(1, pose_command))["verdict"] == "unfit"


@pytest.mark.parametrize(
    "messages",
    [
        lambda: states() + commands() + frames(2.5),
        lambda: states() + commands(2.5) + frames(),
        lambda: states() + commands() + without(frames(), 2.6, 3.8),
        lambda: states() + commands() + frames(4, lambda n, t: wire.image(t, wire.picture(n) * (n < 76))),
    ],
    ids=["camera ends", "commands end", "gap", "black"],
)
def test_a_fault_outside_the_trim_is_a_note(tmp_path, messages):
    path = write_episode(tmp_path, messages())
    assert [checked(path, trim=trim)["verdict"] for trim in ([1, 4], [0, 2.5], [0, 2])] == ["unfit", "fit", "fit"]
    assert "outside the trim" in checked(path, trim=[0, 2])["findings"][0]["detail"]


def test_an_idle_arm_is_a_note_and_the_set_is_told(judged):
    idle = states(2, lambda _, t: wire.arm_state(t), "right_arm_state")
    idle += commands(2, lambda _, t: command(t), "right_arm_ctrl")
    verdicts = [judged(desk(2) + idle) for _ in range(2)]
    assert [(v["verdict"], v["findings"][0]["topics"]) for v in verdicts] == [("fit", ["right_arm_ctrl"])] * 2
    (finding,) = check_set(verdicts)
    assert "6 of 12 action columns have one value in every episode: right_arm_ctrl.jnt_pos;" in finding.detail
    assert check_set([*verdicts, judged(desk(2) + commands(2, name="right_arm_ctrl"))]) == []


def test_an_action_that_never_changes_is_doubtful(judged):
    verdict = judged(states() + frames() + commands(4, lambda _, t: command(t)))
    assert (verdict["verdict"], problems(verdict)) == ("doubtful", [("constant_action", "warning", "left_arm_ctrl")])


def test_a_long_idle_start_names_the_cure(judged):
    def position(ts_ns):
        return motion(max(ts_ns, START_NS + 4 * S))

    messages = states(6, lambda _, t: wire.arm_state(t, jnt_pos=position(t))) + frames(6)
    messages += commands(6, lambda _, t: command(t, position(t)))
    assert judged(messages)["reason"] == "Nothing moves in the first 4.0 s; hex-flow-data label --trim auto cuts that."
    assert judged(messages, trim=[3.5, 6])["verdict"] == "fit"


def test_a_length_is_compared_within_its_task(judged):
    verdicts = [judged(desk(seconds), task=task) for seconds, task in [(1, "a")] * 3 + [(3, "a"), (3, "b"), (0.3, "a")]]
    compare(verdicts, Thresholds())
    assert [verdict["verdict"] for verdict in verdicts] == ["fit"] * 3 + ["doubtful", "fit", "doubtful"]
    assert verdicts[3]["reason"] == "It lasts 3.0 s, and others of its task about 1.0 s."


@pytest.mark.parametrize("case", ["two_publishers", "two_frames_on_tf", "before_the_clock", "trajectory", "joint_jog"])
def test_untidy_bags_that_are_healthy_have_no_gap_and_no_nan(tmp_path, case):
    getattr(cases, case)(tmp_path / "bag")
    verdict = checked(import_bag(tmp_path / "bag", tmp_path / "takes"))
    assert (verdict["verdict"], problems(verdict), verdict["rows"]["held"]) == ("fit", [], 0)
    assert not {"gap", "nan"} & {finding["kind"] for finding in verdict["findings"]}


def test_the_command_judges_by_a_recipe(tmp_path):
    cases.gripper_on_change(tmp_path / "bag")
    path, recipe = import_bag(tmp_path / "bag", tmp_path / "takes"), tmp_path / "recipe.yml"
    assert cli("check", path).code == 1
    recipe.write_text("topics:\n  /gripper_controller/commands: {initial: {data: [0.5]}}")
    assert cli("check", path, "--recipe", recipe, "--json").json["episodes"][0]["verdict"] == "fit"
    recipe.write_text(recipe.read_text().replace("commands", "command"))
    assert cli("check", path, "--recipe", recipe).is_refusal("did you mean '/gripper_controller/commands'")
    recipe.write_text(recipe.read_text() + "\nfeatures: {observation.state: [/joint_states]}")
    assert cli("check", path, "--recipe", recipe).is_refusal("did you mean '/gripper_controller/commands'")


def test_an_arm_that_dies_on_a_shared_topic_is_an_error(tmp_path):
    cases.arm_dies(tmp_path / "bag")
    verdict = checked(import_bag(tmp_path / "bag", tmp_path / "takes"))
    assert problems(verdict) == [("short_stream", "error", "/joint_states")]
    assert "j1" in verdict["reason"] and "finger" not in verdict["reason"]


def test_a_camera_that_never_came_is_blamed(tmp_path):
    verdict = checked(write_episode(tmp_path, states() + commands(), topics={"head_color": topic_counts(0)}))
    assert verdict["reason"] == "head_color: no message arrived."


def test_a_take_that_is_discarded_meanwhile_is_passed_over(tmp_path):
    first, _ = (write_episode(tmp_path, desk(1)) for _ in range(2))
    result = cli_while_discarding(first, 1, "check", tmp_path, "--jobs", 1)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("episode_000002.mcap: fit") and "1 of 1 episodes pass" in result.out


def test_folders_get_a_line_an_episode_under_distinct_names(tmp_path):
    for day, messages in (("monday", desk(2)), ("tuesday", states() + frames() + commands(1))):
        (tmp_path / day).mkdir()
        write_episode(tmp_path / day, messages)
    (tmp_path / "tuesday/episode_000002.mcap").write_text("no")
    result = cli("check", tmp_path / "monday", tmp_path / "tuesday", "--jobs", 1)
    assert [line.partition(". ")[0] for line in result.out.splitlines()] == [
        "monday/episode_000001.mcap: fit",
        "tuesday/episode_000001.mcap: unfit",
        "tuesday/episode_000002.mcap: unfit",
        "1 of 3 episodes pass: 1 fit, 0 doubtful, 2 unfit",
    ]
    assert result.code == 1


@pytest.mark.parametrize(
    ("trim_frames", "verdict"), [((0, 60), "fit"), ((0, 61), "fit"), ((0, 64), "unfit"), ((91, 150), "fit")]
)
def test_a_frozen_camera_counts_only_if_the_trim_keeps_a_frozen_frame(judged, trim_frames, verdict):
    def freezing(number, ts_ns):
        return colour(60 if 60 <= number <= 90 else number, ts_ns)

    late_frames = stream("head_color", freezing, 30, 5, delay_ms=70)
    trim = [0.068 + number / 30 for number in trim_frames]  # just before each arrives
    assert judged(states(5) + commands(5) + late_frames, trim=trim)["verdict"] == verdict
