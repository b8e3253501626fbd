"""LeRobot sets as episodes. tests/interop/test_lerobot_import.py has sets that LeRobot itself wrote."""

import json
import shutil
import signal
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hex_flow_node_data import DataError, Episode, Samples, export, import_lerobot
from tests.support import wire
from tests.support.bags import robot_messages, write_bag
from tests.support.datasets import camera, digests, number_in, painted, read_json, robot
from tests.support.episodes import stream, write_episode
from tests.support.lerobot_sets import (
    ACTION,
    ALOHA,
    DESKS,
    LATE_START,
    SO101,
    STATE,
    Desk,
    arm,
    columns_of,
    edit_info,
    painted_in,
    write_set,
    write_video,
)
from tests.support.processes import BIN, Process, cli, until

TOP = "observation.images.top"
SO = DESKS["so101 in degrees"]
BLIND = replace(SO, cameras={})
V2_VIDEO = f"videos/chunk-000/{TOP}/episode_000001.mp4"


def bring(source, *options):
    return cli("import", source, source.parent / "takes", "--jobs", 1, *options)


def there_and_back(source, **options):
    import_lerobot(source, source.parent / "takes", jobs=1)
    export(source.parent / "takes", source.parent / "back", "lerobot", jobs=1, **options)
    return source.parent / "back"


def sources_in(folder):
    return [Episode(path).manifest["metadata"]["source_episode"] for path in sorted(folder.glob("*.mcap"))]


def findings(folder):
    result = cli("check", folder, "--json", "--jobs", 1).json
    found = [finding for episode in result["episodes"] for finding in episode["findings"]] + result["findings"]
    return [(finding["kind"], finding["topic"]) for finding in found if finding["severity"] != "note"]


@pytest.mark.parametrize(("name", "version"), list(zip(DESKS, ["v3.0", "v2.0", "v2.1"] * 3, strict=False)))
def test_a_set_comes_back_with_its_numbers_rows_and_names_and_raises_no_alarm(tmp_path, name, version):
    desk = DESKS[name]
    back = there_and_back(source := write_set(tmp_path / "set", desk, version))
    before, after, info = columns_of(source), columns_of(back), read_json(back / "meta/info.json")
    assert {key for key in info["features"] if not key.startswith("source.")} == {*before, *desk.cameras}
    assert all(after[key] == before[key] for key in before if key not in desk.cameras)
    for key, names in desk.names.items():
        names = names["motors"] if isinstance(names, dict) else names
        assert info["features"][key]["names"] == (
            names if len(names) > 1 else [f"{key}_{n}" for n in range(len(before[key][0]))]
        )
    assert all(painted_in(back, key) == [*range(40), *range(100, 131)] for key in desk.cameras)
    assert (info["fps"], info["robot_type"]) == (desk.fps, "desk")
    assert pq.read_table(back / "meta/tasks.parquet")["task"].to_pylist() == ["stack the cups", "把杯子叠起来"]
    assert findings(tmp_path / "takes") == []


@pytest.mark.parametrize("name", ["openpi", "pusht"])
def test_the_stored_recipe_the_printed_one_and_the_draft_keep_a_sets_odd_keys(tmp_path, name):
    back, takes = there_and_back(write_set(tmp_path / "set", DESKS[name], lengths=(12,))), tmp_path / "takes"
    (tmp_path / "printed.yml").write_text(cli("recipe", takes).out)
    written, usual = (takes / "robot.yml").read_text(), Samples(takes)[3]
    assert usual.keys() >= {*DESKS[name].cameras, *DESKS[name].names}
    others = [Samples(takes, recipe)[3] for recipe in (back / "recipe.yml", tmp_path / "printed.yml")]
    (takes / "robot.yml").unlink()
    for other in (*others, Samples(takes)[3]):
        assert other.keys() == usual.keys() and all(np.array_equal(other[key], usual[key]) for key in usual)
    assert cli("robot", takes).code == 0 and (takes / "robot.yml").read_text() == written


def test_flags_give_a_set_in_openpis_words_the_usual_keys(tmp_path):
    before = columns_of(source := write_set(tmp_path / "set", DESKS["openpi"], lengths=(12,)))
    after = columns_of(there_and_back(source, sensors="state", actions="actions"))
    assert (after[STATE], after[ACTION]) == (before["state"], before["actions"])


def test_the_robot_file_has_the_parts_by_which_real_faults_are_still_found(tmp_path):
    def faulty(number, times_s):
        own = DESKS["aloha"].numbers(number, times_s)
        own[STATE][20, 1] += 2 * (number == 0)
        own[STATE][10:] = own[STATE][10] if number else own[STATE][10:]
        return own

    source = write_set(tmp_path / "set", replace(DESKS["aloha"], numbers=faulty, cameras={}), lengths=(90, 90))
    assert columns_of(there_and_back(source))[STATE] == columns_of(source)[STATE]
    assert findings(tmp_path / "takes") == [("jump", "state"), ("frozen", "state")]
    parts = cli("robot", tmp_path / "takes", "--overwrite", "--json").json["robot"]["parts"]
    assert {name: part["joints"] for name, part in parts.items()} == {
        "arm": ALOHA[:6] + ALOHA[7:13],
        "left_gripper": ["left_gripper"],
        "right_gripper": ["right_gripper"],
    }


def test_a_still_start_is_trimmed_and_at_half_the_fps_each_action_stays_with_its_frame(tmp_path):
    before = columns_of(source := write_set(tmp_path / "set", LATE_START, lengths=(80,)))
    assert bring(source).code == cli("label", tmp_path / "takes", "--trim", "auto").code == 0
    after = columns_of(back := there_and_back(source, fps=15))
    shown = painted_in(back, TOP)
    assert 28 <= shown[0] <= 34 and shown == list(range(shown[0], 80, 2))
    assert all(after[key] == [before[key][row] for row in shown] for key in (STATE, ACTION))


@pytest.mark.parametrize("format", ["lerobot", "lerobot-v2"])
def test_our_own_export_keeps_its_subtasks_interventions_and_outcome(tmp_path, format):
    path = write_episode(tmp_path / "own", robot() + camera(), task="pour", outcome="failure")
    segments = [(0.2, 0.5, "subtask", "lift"), (0.6, 0.99, "subtask", "tip"), (0.4, 0.7, "intervention", "")]
    labels = [dict(zip(("start_s", "end_s", "kind", "text"), segment, strict=True)) for segment in segments]
    path.with_suffix(".labels.json").write_text(json.dumps({"segments": labels}))
    export(path, tmp_path / "set", format, jobs=1)
    [imported] = import_lerobot(tmp_path / "set", tmp_path / "takes", jobs=1)
    export(imported, tmp_path / "back", format, jobs=1)
    before, after = ({k: v for k, v in columns_of(tmp_path / n).items() if k[:7] != "source."} for n in ("set", "back"))
    assert after == before and 0 < sum(after["intervention"]) < 30 and len(after) == 9
    assert (Episode(imported).task, Episode(imported).outcome) == ("pour", "failure")


@pytest.mark.parametrize("column", ["subtask_index", "task_index"])
def test_numbered_subtasks_a_changing_task_and_flags_become_segments_to_the_row(tmp_path, column):
    flags = [1.0, 0, 0, 1, 1, 0]
    more = {column: pa.array([1, 1, 0, 0, 0, 1]), "complementary_info.is_intervention": pa.array(flags)}
    source = write_set(tmp_path / "set", BLIND, lengths=(6,), more=lambda _: more)
    texts = ["stack the cups", "把杯子叠起来"] if column == "task_index" else ["reach", "grasp"]
    if column == "subtask_index":
        pq.write_table(pa.table({column: [0, 1], "subtask": texts}), source / "meta/subtasks.parquet")
    samples = Samples(import_lerobot(source, tmp_path / "takes")[0])
    rows = [samples[row] for row in range(6)]
    assert [row["subtask"] for row in rows] == [texts[number] for number in more[column].to_pylist()]
    assert ("the task changes within" in cli("import", source, tmp_path / "again").err) == (column == "task_index")
    assert [row["intervention"] for row in rows] == flags


def test_av1_is_read_from_a_shared_file_and_can_be_kept_as_h264(tmp_path):
    source = write_set(tmp_path / "set", lengths=(21, 1, 13), codec="libsvtav1")
    assert bring(source, "--color-codec", "h264", "--task", "wave", "--set", "scene=lab").code == 0
    episodes = [Episode(path) for path in sorted(tmp_path.glob("takes/*.mcap"))]
    assert [number_in(p) for e in episodes for p in e.images("top")] == [*range(21), 100, *range(200, 213)]
    assert {(e.task, e.manifest["metadata"]["scene"], e.topics["top"].type) for e in episodes} == {
        ("wave", "lab", "foxglove.CompressedVideo")
    }
    assert len(Samples(tmp_path / "takes")) == 35


@pytest.mark.parametrize("codec", ["h264", "copy"])
def test_colours_and_levels_are_kept(tmp_path, codec):
    frames = stream(
        "head_color", lambda _, ts_ns: wire.image(ts_ns, np.full((48, 96, 3), (240, 90, 10), "u1")), 30, 0.3
    )
    own = write_episode(tmp_path / "own", robot(0.3) + frames)
    export(own, tmp_path / "set", "lerobot", video_codec=codec)
    [path] = import_lerobot(tmp_path / "set", tmp_path / "takes")
    before, after = (Episode(episode).images("head_color")[3].astype(int) for episode in (own, path))
    assert np.ptp(before) > 200 and np.abs(after - before).max() <= 5


@pytest.mark.parametrize("fps", [20, 60])
def test_at_any_fps_a_row_holds_one_row_of_the_set(tmp_path, fps):
    before = columns_of(source := write_set(tmp_path / "set", lengths=(31,)))
    after = columns_of(back := there_and_back(source, fps=fps))
    assert len(shown := painted_in(back, TOP)) == fps + 1
    assert all(after[key] == [before[key][row] for row in shown] for key in (STATE, ACTION))


def test_a_still_scene_of_a_video_is_no_frozen_camera(tmp_path):
    source = write_set(tmp_path / "set", replace(SO, numbers=lambda n, t: arm(n, (t - 1.4).clip(0))), "v2.1", (50,))
    noise = np.random.default_rng(0).integers(0, 255, (50, 48, 96, 3), np.uint8)
    path = source / V2_VIDEO.replace("1.mp4", "0.mp4")
    write_video(path, [noise[0], noise[1], *[painted(5)] * 38, *noise[40:]], 30)
    assert bring(source).code == 0 and ("frozen", "top") not in findings(tmp_path / "takes")


def test_without_cameras_no_video_is_needed_and_a_dry_run_writes_nothing(tmp_path):
    source = write_set(tmp_path / "set", DESKS["aloha"], lengths=(9, 9))
    features = read_json(source / "meta/info.json")["features"]
    edit_info(source, features=features | {"note": {"dtype": "string", "shape": [1]}})
    listing = bring(source, "--dry-run", "--video", "observation.images.cam_high").out
    assert "a LeRobot set, 0.36 s, 2 episodes" in listing and "it holds string" in listing
    assert "cam_high" in listing and "rgb_wrist" not in listing and not (tmp_path / "takes").exists()
    assert bring(source, "--video", "cam_hi").is_refusal("did you mean 'cam_high'")
    assert bring(source, "--joints", "a").is_refusal("--joints does not apply to a LeRobot set")
    assert cli("check", source).is_refusal("is a LeRobot set", "hex-flow-data import")
    shutil.rmtree(source / "videos")
    assert "skipped note" in bring(source, "--video", "").err
    assert set(Episode(tmp_path / "takes/episode_000002.mcap").topics) == {"state", "action", "effort", "next_done"}
    assert len(Samples(tmp_path / "takes")) == 18


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"b": 1, "a": 0, "c": 2}, ["a", "b", "c"]),
        ({"arm": ["a", "b"], "hand": ["c"]}, ["a", "b", "c"]),
        ([["1", "2", "3"]], ["1", "2", "3"]),
        (["a", "a", "b"], ["a_0", "a_1", "b"]),
        (["left arm, *", "“肘”", "a/gripper/"], ["left arm, *", "“肘”", "a/gripper/"]),
    ],
)
def test_names_as_sets_have_them(tmp_path, given, expected):
    desk = Desk(lambda number, times_s: arm(number, times_s, joints=2), {STATE: given, ACTION: given}, cameras={})
    back = there_and_back(source := write_set(tmp_path / "set", desk))
    assert read_json(back / "meta/info.json")["features"][ACTION]["names"] == expected
    assert columns_of(back)[ACTION] == columns_of(source)[ACTION]


def _cut(path):
    path.write_bytes(path.read_bytes()[:500])


def _without_a_row(path):
    pq.write_table(pq.read_table(path).slice(1), path)


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        (V2_VIDEO, lambda path: path.unlink(), "is missing"),
        (V2_VIDEO, _cut, "cannot be decoded"),
        (
            V2_VIDEO,
            lambda path: path.write_text("ffconcat version 1.0\nfile episode_000000.mp4\n"),
            "cannot be decoded",
        ),
        (V2_VIDEO, lambda path: write_video(path, [painted(0)] * 7, 30), "has 7 frames for the 8 rows"),
        (V2_VIDEO, lambda path: write_video(path, [painted(0)] * 9, 30), "has 9 frames for the 8 rows"),
        ("data/chunk-000/episode_000001.parquet", _cut, "cannot be read"),
        ("data/chunk-000/episode_000001.parquet", _without_a_row, "has 7 rows of episode 1, whose length is 8"),
    ],
)
def test_a_bad_file_gets_one_line_and_once_mended_its_episode_takes_its_place(tmp_path, name, spoil, words):
    file = (source := write_set(tmp_path / "set", version="v2.1", lengths=(8, 8, 8))) / name
    whole = file.read_bytes()
    spoil(file)
    assert bring(source).is_refusal(str(file), words, "2 others are imported")
    assert {path.name for path in tmp_path.glob("takes/*")} == {
        "episode_000001.mcap",
        "episode_000003.mcap",
        "robot.yml",
    }
    file.write_bytes(whole)
    assert "saved 1 episodes" in bring(source).out and sources_in(tmp_path / "takes") == [0, 1, 2]


def test_a_shared_video_that_ends_early_is_named(tmp_path):
    file = (source := write_set(tmp_path / "set", lengths=(8, 8))) / f"videos/{TOP}/chunk-000/file-000.mp4"
    write_video(file, [painted(0)] * 13, 30)
    assert bring(source).is_refusal(str(file), "has 5 frames for the 8 rows of episode 1")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"data_path": "../other/data/chunk-000/episode_{episode_index:06d}.parquet"}, "leads outside the set"),
        ({"video_path": "/{video_key}/{episode_index}.mp4"}, "leads outside the set"),
        ({"features": {"../../../other": {"dtype": "video"}}}, "leads outside the set"),
        ({"data_path": "data/{episode_index.__class__}"}, "expected a path with {episode_chunk}, {episode_index}"),
        ({"data_path": "data/{episode_index:9999999999d}"}, "expected a path"),
        ({"data_path": "data/{task}/{episode_index}"}, "expected a path"),
        ({"video_path": "videos/{video_key}.mp4"}, "expected a path"),
        ({"video_path": None}, "expected a path"),
        ({"codebase_version": "v1.6"}, "only v2.0, v2.1, v3.0"),
        ({"fps": 0}, "from 1 to 1000"),
        ({"features": {STATE: {"shape": [6]}}}, "has no 'dtype'"),
        ({"features": []}, "has no feature"),
    ],
)
def test_an_odd_info_file_is_refused_before_anything_is_written(tmp_path, entries, words):
    edit_info(source := write_set(tmp_path / "set", version="v2.1", lengths=(2,)), **entries)
    assert bring(source).is_refusal(str(source / "meta/info.json"), words) and not (tmp_path / "takes").exists()


def test_images_by_path_and_linked_files_are_read_but_no_path_leads_outside(tmp_path):
    desk = replace(SO, cameras={TOP: "image"})
    cells = {TOP: pa.array([{"bytes": None, "path": "images/a.png"}] * 2)}
    source = write_set(tmp_path / "set", desk, lengths=(2,), more=lambda _: cells)
    (tmp_path / "blob").write_bytes(columns_of(write_set(tmp_path / "other", desk))[TOP][7]["bytes"])
    (source / "images").mkdir()
    (source / "images/a.png").symlink_to(tmp_path / "blob")  # as in Hugging Face's cache
    [path] = import_lerobot(source, tmp_path / "takes")
    assert [number_in(pixels) for pixels in Episode(path).images("top")] == [7, 7]
    cells[TOP] = pa.array([{"bytes": None, "path": "../blob"}] * 2)
    with pytest.raises(DataError, match=r"file-000\.parquet names the path '\.\./blob', which leads outside"):
        import_lerobot(write_set(tmp_path / "bad", desk, lengths=(2,), more=lambda _: cells), tmp_path / "takes")


def test_a_second_import_adds_only_what_is_new_and_keeps_the_users_work(tmp_path):
    takes = tmp_path / "takes"
    assert bring(write_set(tmp_path / "set", lengths=(8, 9))).code == 0
    assert cli("label", takes / "episode_000001.mcap", "--discard").code == 0
    (takes / "robot.yml").write_text((takes / "robot.yml").read_text().replace("desk", "mine"))
    before = digests(takes)
    grown = write_set(tmp_path / "moved and grown", lengths=(8, 9, 10))
    assert "saved 1 episodes" in (out := bring(grown).out) and "2 were there already" in out
    assert digests(takes).items() > before.items() and sources_in(takes) == [1, 2]
    write_video(grown / f"videos/{TOP}/chunk-000/file-000.mp4", [painted(999)] * 27, 30)
    assert "saved 3 episodes" in bring(grown).out  # the same numbers with other pictures


def test_a_folder_of_another_robot_is_refused(tmp_path):
    source = write_set(tmp_path / "set", BLIND, lengths=(8,))
    write_episode(tmp_path / "own", robot(0.2))
    assert cli("import", source, tmp_path / "own").is_refusal("episode_000001.mcap differs", "give another folder")
    assert cli("import", source, source).is_refusal("is the set itself")
    assert bring(source).code == 0
    other = write_set(tmp_path / "other", replace(BLIND, names={STATE: SO101[::-1], ACTION: SO101}))
    assert bring(other).is_refusal("differs from the set in state")


def _kill_when(process, condition):
    until(condition)
    assert process.stop(signal.SIGKILL) == -signal.SIGKILL
    process.close()


@pytest.mark.slow
def test_a_killed_import_goes_on_in_order_also_if_it_is_started_twice(tmp_path):
    source, takes = write_set(tmp_path / "set", lengths=(300,) * 12), tmp_path / "takes"
    command = BIN / "hex-flow-data", "import", source, takes, "--jobs", 2
    _kill_when(Process(*command), lambda: any(takes.glob("*.mcap")) and any(takes.glob(".*.importing")))
    assert 0 < len(sources_in(takes)) < 12
    assert [process.wait(100) for process in [Process(*command), Process(*command)]] == [0, 0]
    assert sources_in(takes) == list(range(12)) and len(list(takes.iterdir())) == 13


def test_a_killed_import_of_a_bag_leaves_no_twin(tmp_path):
    bag, takes = write_bag(tmp_path / "bag", robot_messages()), tmp_path / "takes"
    program = (
        "import os, sys; from hex_flow_node_data import import_bag\n"
        "sys.addaudithook(lambda event, _: event == 'os.rename' and os.kill(os.getpid(), 9))\n"
        "import_bag(*sys.argv[1:])"
    )
    assert Process(BIN / "python", "-B", "-c", program, bag, takes).wait() == -signal.SIGKILL
    shutil.copytree(takes, tmp_path / "again")
    assert len(list(takes.iterdir())) == 1
    assert "run that import again" in cli("recover", takes).out and list(takes.iterdir()) == []
    assert cli("import", bag, tmp_path / "again").code == 0
    assert [path.name for path in (tmp_path / "again").iterdir()] == ["episode_000001.mcap"]


def with_nan(rows):
    def numbers(number, times_s):
        own = BLIND.numbers(number, times_s)
        own[STATE][rows] = np.nan
        return own

    return replace(BLIND, numbers=numbers)


def test_a_state_that_is_not_a_number_leaves_each_action_in_its_row(tmp_path):
    back = there_and_back(source := write_set(tmp_path / "set", with_nan(slice(10, 13))))
    assert columns_of(back)[ACTION] == columns_of(source)[ACTION]


def test_rows_that_are_left_out_at_an_end_are_named(tmp_path):
    bring(write_set(tmp_path / "set", with_nan(slice(3))))
    assert "trimmed 0.1 s at the start" in cli("export", tmp_path / "takes", tmp_path / "back", "--format", "zarr").err


@pytest.mark.parametrize("fps", [7.5, 12.5])
def test_a_rate_that_is_no_whole_number_keeps_its_rows(tmp_path, fps):
    back = there_and_back(source := write_set(tmp_path / "set", replace(BLIND, fps=fps)))
    assert columns_of(back)[ACTION] == columns_of(source)[ACTION] and findings(tmp_path / "takes") == []


def test_episodes_that_are_imported_anew_are_not_appended_twice(tmp_path):
    back = there_and_back(source := write_set(tmp_path / "set", BLIND))
    import_lerobot(source, tmp_path / "again", jobs=1)
    assert export(tmp_path / "again", back, append=True, jobs=1)["added"] == 0


def test_an_import_keeps_the_order_of_a_set_that_has_moved(tmp_path):
    bring(source := write_set(tmp_path / "set", BLIND))
    (tmp_path / "takes/episode_000001.mcap").unlink()
    bring(source.rename(tmp_path / "moved"))
    assert sources_in(tmp_path / "takes") == [0, 1]


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda text: text.replace('"for_append": "', '"for_append": "AAAA')]
)
def test_an_append_names_a_damaged_summary(tmp_path, damage):
    summary = there_and_back(write_set(tmp_path / "set", BLIND)) / "export.json"
    summary.write_text(damage(summary.read_text()))
    assert cli("export", tmp_path / "takes", summary.parent, "--append").is_refusal("export.json is damaged")
