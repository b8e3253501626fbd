"""The Review screen in a real browser: served, and as a report that is opened from disk."""

import json
import os
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from hex_flow_node_data import import_bag
from hex_flow_node_data.episodes.labels.edits import write_labels
from hex_flow_node_data.episodes.labels.places import read_labels
from hex_flow_node_data.messages.images.compression import Codecs
from tests.support import cases, datasets, wire
from tests.support.console import Console, until
from tests.support.episodes import START_NS, desk_messages, moving_command, moving_state, stream, write_episode
from tests.support.page import DESKTOP, LOW, TABLET
from tests.support.processes import BIN, cli, free_port

HOSTILE = '</script><img src=x onerror="window.hacked=1"><b>&amp;%{x}'


def listed(page):
    return [int(name[-6:]) for name in page.texts(".row strong")]


def copies(first, count):
    for number in range(2, count + 1):
        os.link(first, first.with_name(f"episode_{number:06d}.mcap"))
    return sorted(first.parent.glob("*.mcap"))


def test_a_painted_frame_number_matches_the_cursor_late_in_a_long_episode(page, takes, serve):
    def numbered(_, ts_ns):
        return wire.arm_state(ts_ns, jnt_pos=[datasets.seconds_of(ts_ns) * 10] * 6)

    write_episode(takes, datasets.camera(hz=10, seconds=400, delay_ms=40) + stream("a_arm_state", numbered, 50, 400))
    page.open(serve() + "#episode=episode_000001.mcap")
    page.seconds()
    page.drag(".u-over", 0.97)
    number = round(page.seconds() * 10)
    assert 3860 < number < 3900
    for key, step in (("", 0), (Keys.RIGHT, 1), (Keys.RIGHT, 1), (Keys.LEFT, -1)):
        page.press(key)
        number += step
        page.expect("figcaption", f"frame {number} ")
        assert page.painted_number() == float(page.texts(".plot output")[0]) == number
    cursor, plot = page.box(".u-over .cursor"), page.box(".u-over")
    assert (cursor["left"] + 1 - plot["left"]) / plot["width"] == pytest.approx(number / 4000, abs=0.001)
    assert page.box(".track .cursor")["left"] == pytest.approx(cursor["left"], abs=1.5)
    until(lambda: f"t={page.seconds():.1f}" in page.driver.current_url)
    page.driver.refresh()
    page.expect("figcaption", f"frame {number} ")
    page.press(" ")
    until(lambda: page.seconds() > number / 10 + 0.3)


@pytest.mark.parametrize("size", [DESKTOP, TABLET])
def test_a_finding_is_in_sight_and_a_click_on_it_shows_its_gap(page, takes, publish, size):
    healthy = [item for side in "abcde" for item in stream(f"{side}_arm_state", moving_state, 100, 6)]
    broken = [item for item in stream("z_arm_state", moving_state, 100, 6) if not 2e9 < item[1] - START_NS < 4e9]
    write_episode(takes, datasets.camera(seconds=6) + healthy + broken)
    page.resize(size)
    page.open(publish())
    page.expect(".row", "unfit", "z_arm_state", timeout_s=90)
    page.look("list_unfit")
    page.click(".row")
    page.expect("#verdict", "unfit", "z_arm_state")
    page.expect(".finding", " at ")
    assert page.is_in_sight("#verdict") and page.is_in_sight(".finding")
    page.click(".finding")
    assert page.seconds() == pytest.approx(2, abs=0.1)
    assert "z_arm_state" in page.text(".plot.named") and page.is_in_sight(".plot.named .u-over")
    marked, plot = page.box(".plot.named .highlight"), page.box(".plot.named .u-over")
    assert (marked["left"] - plot["left"]) / plot["width"] == pytest.approx(2 / 6, abs=0.02)
    assert marked["width"] / plot["width"] == pytest.approx(2 / 6, abs=0.02)
    page.look("finding")
    is_line = np.ptp(page.pixels(".plot.named .u-over").astype(int), axis=2) > 90  # lines alone are this colourful
    columns = np.array_split(is_line.any(axis=0), 12)
    assert columns[2].all() and not columns[5].any() and not columns[6].any() and columns[9].all()


def test_every_click_seeks_and_a_swipe_does_not_zoom(page, takes, publish):
    write_episode(takes, datasets.robot(4) + datasets.camera(seconds=4))
    url = publish()
    for size in (DESKTOP, TABLET):
        page.resize(size)
        page.open(url + "#episode=episode_000001.mcap")
        page.seconds()
        for selector, share in ((".track", 0.8), (".track", 0.1), (".u-over", 0.5), (".track", 0.33)):
            page.drag(selector, share)
            until(lambda share=share: page.seconds() == pytest.approx(4.1 * share, abs=0.04), 5)
        page.drag(".u-over", 0.2, 0.3, 0.5, 0.7)
        until(lambda: page.seconds() == pytest.approx(4.1 * 0.7, abs=0.04), 5)
        assert page.texts(".tick")[0] == "0 s"
        page.click("#zoom-in")
        assert page.texts(".tick")[0] != "0 s"
        page.click("#zoom-all")
        assert page.texts(".tick")[0] == "0 s"


def test_filters_combine_and_outlive_a_reload_and_next_keeps_to_them(page, takes, publish):
    for number, path in enumerate(copies(write_episode(takes, desk_messages(0.3)), 80), 1):
        labels = {"task": ("success", "unsuccessful")[number % 2], "metadata": {"scene": number % 3}}
        write_labels(path, labels | {"outcome": "success" if number % 5 else "failure"})
    page.open(publish())
    page.expect("#totals", "80 episodes")
    assert len(listed(page)) < 30, "rows that are out of sight were made"
    page.find("#search").send_keys("unsuccess")
    page.expect("#no-rows", "No episode matches")
    page.look("no_match")
    page.click("#clear-filters")
    page.choose("#filter-task", "success")
    page.choose("#filter-outcome", "success")
    page.expect("#totals", "32 of 80")
    page.run("document.getElementById('scroller').scrollTop = 900")
    until(lambda: listed(page)[0] > 2)
    page.driver.refresh()
    page.expect("#totals", "32 of 80")
    assert page.find("#scroller").get_property("scrollTop") == 900
    page.click(".row[href*=episode_000048]")
    page.click("#next")
    page.expect("#episode-name", "episode_000052")
    for go_back in (lambda: page.click("#back"), lambda: page.run("history.go(-3)")):
        go_back()
        page.expect("#totals", "32 of 80")
        assert page.find("#scroller").get_property("scrollTop") == 900
    page.choose("[id='filter-where.scene']", "1")
    assert listed(page) == [number for number in range(1, 81) if number % 6 == 4 and number % 5]


def test_the_command_exports_exactly_what_is_listed(page, takes, serve, tmp_path):
    task = 'it\'s $HOME; `ls` "now"'
    for number, scene in enumerate([1, 2, "a>b", 1, 1]):
        messages = datasets.robot(0.5, level=10 * number) + datasets.camera(seconds=0.5)
        write_episode(takes, messages, task=task if number != 3 else "other", metadata={"scene": scene})
    page.open(serve())
    page.choose("#format", "mcap")
    page.choose("#filter-task", task)
    for scene, expected, names_files in (("1", [1, 5], False), ("a>b", [3], True)):
        page.choose("[id='filter-where.scene']", scene)
        assert listed(page) == expected and (".mcap" in page.text("#command")) == names_files
        (place := tmp_path / f"run {len(expected)}").mkdir()
        subprocess.run(page.text("#command"), shell=True, check=True, cwd=place, env={"PATH": str(BIN)})
        assert sorted(int(path.stem[-6:]) for path in place.rglob("*.mcap")) == expected


def test_a_simulators_clock_is_explained_and_a_trim_on_it_is_in_seconds_of_recording(page, takes, serve):
    def slowed(messages):
        return [(name, START_NS + 3 * (arrival_ns - START_NS), data) for name, arrival_ns, data in messages]

    cameras, states = datasets.camera("a_color", seconds=4), stream("a_arm_state", moving_state, 100, 4)
    path = write_episode(takes, slowed(cameras + states))
    page.open(serve())
    page.expect(".row", "12.0 s")
    page.click(".row")
    page.expect("#time", "/ 11.97 s")
    page.expect("#clock-note", "4.0 s in these 12.0 s")
    page.drag(".track", 0.5)
    page.expect("figcaption", "frame 60 ")
    page.expect("#time", "own clock 2.00 s")
    page.look("simulator")
    page.press("[")
    assert until(lambda: read_labels(path))["trim"][0] == pytest.approx(6, abs=0.02)


def test_episodes_are_labelled_by_keyboard_alone_and_each_change_is_undone(page, takes, serve):
    paths = copies(write_episode(takes, datasets.robot(2) + datasets.camera(seconds=2)), 5)
    write_labels(paths[1], {"outcome": "failure"})
    page.open(serve() + "#outcome=none")
    page.expect("#totals", "4 of 5")
    page.press("jynd")
    page.expect("#episode-name", "episode_000005")
    until((takes / "discarded" / paths[3].name).exists)
    assert [read_labels(path).get("outcome") for path in paths[:3]] == ["success", "failure", "failure"]
    page.press("u")
    page.expect("#episode-name", "episode_000004")
    time.sleep(0.2)  # a finger is slower than a bounce
    page.press("u")
    page.expect("#episode-name", "episode_000003")
    assert paths[3].exists() and not read_labels(paths[2]).get("outcome")

    page.seconds()
    page.press(Keys.RIGHT * 15, "[m", Keys.RIGHT * 15, "]m")
    until(lambda: page.run("return document.activeElement.value") == "subtask 1")
    page.press("grasp", Keys.ENTER, "4edrops it", Keys.ENTER)
    labels = until(lambda: "note" in (labels := read_labels(paths[2])) and labels)
    assert labels["trim"] == pytest.approx([0.55, 1.05], abs=0.01)
    assert [(item["text"], [item["start_s"], item["end_s"]]) for item in labels["segments"]] == [
        ("grasp", labels["trim"])
    ]
    assert (labels["quality"], labels["note"]) == (4, "drops it")
    page.press("?")
    page.expect("#keys", "Undo")
    page.look("keys")


@pytest.mark.parametrize("size", [DESKTOP, TABLET])
def test_a_trim_is_made_by_its_button_and_moved_by_its_handles(page, takes, serve, size):
    def reaching(_, ts_ns):
        return wire.arm_state(ts_ns, jnt_pos=[np.clip(datasets.seconds_of(ts_ns), 2, 4)] * 6)

    def drag_handle(end, share):
        handle, track = page.box(f".handle[data-end='{end}']"), page.box(".track")
        places = np.linspace(handle["left"] + handle["width"] / 2, track["left"] + share * track["width"], 4)
        page.drag_through([{"x": x, "y": handle["top"] + handle["height"] / 2} for x in places])

    def wait_for_trim(*seconds):
        def shown():
            return [float(number) for number in re.findall(r"[\d.]+", page.text("#trim-text"))]

        until(lambda: shown() == pytest.approx(seconds, abs=0.07), what=shown)
        assert (read_labels(path).get("trim") or []) == pytest.approx(shown(), abs=0.01)

    path = write_episode(takes, stream("a_arm_state", reaching, 100, 6) + datasets.camera(seconds=6))
    page.resize(size)
    page.open(serve() + "#episode=episode_000001.mcap")
    page.seconds()
    drag_handle(1, 0.5)
    wait_for_trim(0, 3)
    page.click("#trim-auto")
    wait_for_trim(1.5, 4.5)
    drag_handle(0, 0.1)
    wait_for_trim(0.6, 4.5)
    drag_handle(1, 0.9)
    wait_for_trim(0.6, 5.4)
    page.click("#trim-clear")
    wait_for_trim()


def test_h264_shows_the_right_frame_forwards_and_backwards(page, takes, serve):
    write_episode(takes, datasets.robot(4) + datasets.camera(seconds=4), codecs=Codecs("h264"))
    page.open(serve() + "#episode=episode_000001.mcap")
    page.seconds()
    moves = ((Keys.END, 119), (Keys.LEFT, 118), (Keys.HOME, 0), (Keys.RIGHT * 47, 47), (Keys.LEFT * 20, 27))
    for keys, number in moves:
        page.press(keys)
        page.expect("figcaption", f"frame {number} ")
        assert page.painted_number() == number


def test_a_read_only_folder_is_checked_and_played_and_offers_no_change(page, takes):
    path = write_episode(takes, desk_messages())
    takes.chmod(0o555)
    obeying_permissions = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    with Console(takes, prefix=obeying_permissions) as console:
        page.open(console.url + "#episode=episode_000001.mcap")
        page.expect("#read-only", "Read-only")
        page.expect("#verdict", "It gives 30 rows", timeout_s=90)
        page.press("n", Keys.END)
        page.expect("figcaption", "frame 29 ")
        assert not page.texts("#tools, #undo, .handle, #toast")
        answer = console.change(console.rows()[0], op="set", labels={"outcome": "failure"})
        assert answer.status == 400 and b"Permission denied" in answer.body
    assert list(takes.iterdir()) == [path]
    takes.chmod(0o755)


def test_users_text_stays_text(page, takes, publish):
    messages = desk_messages() + stream(f"{HOSTILE}_arm_state", moving_state, 100, 1)
    path = write_episode(takes, messages, task=HOSTILE, metadata={"__proto__": HOSTILE})
    write_labels(
        path.rename(takes / "<b>#1 & 2?.mcap"), {}, add=[{"kind": "subtask", "start_s": 0, "end_s": 1, "text": HOSTILE}]
    )
    page.open(publish())
    page.expect(".row", f"\n{HOSTILE}\n", f"__proto__ {HOSTILE}", "<b>#1 & 2?")
    page.click(".row")
    page.expect(".plot header", f"{HOSTILE}_arm_state")
    page.expect(".segment", HOSTILE)
    assert page.run("return window.hacked") is None and not page.texts("b, img[src=x]")


def test_a_report_offers_no_change(page, takes, tmp_path):
    write_episode(takes, desk_messages(), outcome="success")
    assert cli("report", takes, "--out", tmp_path / "page", "--frames", 5).code == 0
    page.open((tmp_path / "page/index.html").as_uri() + "#episode=episode_000001.mcap")
    page.expect("figcaption", "5 of 30 kept")
    page.press("n", Keys.END)
    page.expect("figcaption", "frame 29 ")
    assert not page.texts("#to-record, #tools, #undo, .handle, #toast") and not page.find("#task").is_enabled()
    page.look("report")


@pytest.mark.parametrize("size", [DESKTOP, TABLET])
def test_an_empty_folder_a_broken_file_and_a_lost_server_are_each_explained(page, takes, size):
    page.resize(size)
    with Console(takes) as console:
        page.open(console.url)
        page.expect("#no-rows", "No episodes yet")
        page.look("empty")
        (takes / "episode_000001.mcap").write_bytes(b"junk" * 100)
        page.expect(".row", "unfit", "not an MCAP file")
        page.click(".row")
        page.expect("#no-player", "cannot be read")
        page.look("broken")
    page.expect("#problem", "does not answer")
    page.press("y")
    page.expect("#toast", "was not changed")
    page.look("lost_server")


def test_keys_that_are_typed_into_a_menu_choose_in_it_and_do_nothing_else(page, takes, serve):
    path = write_episode(takes, desk_messages())
    page.open(serve() + "#episode=episode_000001.mcap")
    page.seconds()
    page.press("4")
    until(lambda: page.value("#quality") == "4")
    page.find("#speed").send_keys("2")
    assert page.value("#speed") == "2"
    page.press(Keys.ESCAPE, Keys.ESCAPE)
    page.find("#filter-verdict").send_keys("unfit")
    page.expect("#no-rows", "No episode matches")
    assert "verdict=unfit" in page.driver.current_url
    page.click("#clear-filters")
    page.choose("#filter-outcome", "none")  # by a click, after which keys are shortcuts again
    page.press("jn")
    until(lambda: read_labels(path) == {"quality": 4, "outcome": "failure"})


def test_a_bouncing_key_or_a_double_click_changes_one_episode(page, takes, serve):
    paths = copies(write_episode(takes, desk_messages(0.3)), 5)
    page.open(serve() + "#episode=episode_000001.mcap")
    page.seconds()
    for key in "nd":
        page.press_at(key, (now_s := time.time()) - 0.06, now_s)
    page.expect("#episode-name", "episode_000003")
    ActionChains(page.driver, duration=0).double_click(page.find("#discard")).perform()
    page.press("4")
    until(lambda: read_labels(paths[3]) == {"quality": 4})
    assert [path.exists() for path in paths] == [True, False, False, True, True]
    assert read_labels(paths[0]) == {"outcome": "failure"}


def test_a_stream_shows_nothing_as_current_before_it_begins_or_after_it_ends(page, takes, publish):
    early = stream("z_arm_state", moving_state, 100, 2)
    write_episode(takes, datasets.robot(9) + early + datasets.camera(seconds=2, start_s=1))
    page.open(publish() + "#episode=episode_000001.mcap")
    remark = "return document.querySelector('#cameras figure').dataset.remark"
    for seconds, words, has_value in ((0, "no frame yet", True), (1.5, "", True), (5, "this camera has ended", False)):
        page.run(f"location.hash = 'episode=episode_000001.mcap&t={seconds}'")
        until(lambda at=seconds, words=words: (page.seconds(), page.run(remark)) == (at, words))
        plots = page.texts(".plot header")
        assert ("–" not in next(text for text in plots if "z_arm" in text)) == has_value
    page.look("ended")
    page.choose("#speed", "¼×")
    page.click("#play")
    until(lambda: page.seconds() != 5)
    page.click("#play")
    assert 5 <= (paused_s := page.seconds()) < 9
    page.press(Keys.LEFT)
    assert page.seconds() == pytest.approx(paused_s - 1 / 30, abs=0.015)


def test_edits_are_corrected_cancelled_kept_over_a_reload_and_redone(page, takes):
    def texts():
        return [segment["text"] for segment in read_labels(path).get("segments", [])]

    path = write_episode(takes, desk_messages())
    write_labels(path, {}, add=[{"kind": "subtask", "start_s": 0, "end_s": 0.5, "text": "gras"}])
    with Console(takes) as console:
        page.open(console.url + "#episode=episode_000001.mcap")
        page.seconds()
        for typed, saved in (("p", "grasp"), (" it", "grasp it")):
            page.find("#segments input").send_keys(typed, Keys.ENTER)
            until(lambda saved=saved: texts() == [saved])
        page.find("#segments input").send_keys(" now")
        page.click("#segments .writes")
        until(lambda: not page.texts("#segments input"))
        assert texts() == []
        page.press("enever mind", Keys.ESCAPE, "tpour")
        page.driver.refresh()
        until(lambda: page.value("#task") == "pour")
        assert read_labels(path) == {"task": "pour"}
        page.press("3")
        until(lambda: page.value("#quality") == "3")
        assert console.process.stop(signal.SIGTERM) == 0
    page.press("u")
    page.expect("#toast", "was not changed", "does not answer")
    page.press("ekept", Keys.ENTER)
    until(lambda: page.find("#note").get_attribute("aria-invalid"))
    with Console(takes, "--port", console.url[:-1].rpartition(":")[2]):
        page.press("u")
        until(lambda: page.value("#quality") == "")
        page.press("r")
        until(lambda: page.value("#quality") == "3")
        page.press("e", Keys.ENTER)
        until(lambda: read_labels(path).get("note") == "kept")


def test_parts_that_share_a_topic_are_plotted_apart_and_open_questions_are_shown_until_answered(page, takes, serve):
    finger = cases.joints(
        cases.ticks(20, 2, 0.003), names=["finger"], at=lambda t: [0.02 + 0.02 * np.sin(2 * np.pi * t)]
    )
    cases.write(takes.parent / "bag", cases.camera() + cases.joints() + cases.commands() + finger)
    import_bag(takes.parent / "bag", takes)
    page.open(serve() + "#episode=episode_000001.mcap&t=1")
    page.expect("#questions", "open question", timeout_s=60)
    page.click("#questions summary")
    page.expect("#questions li", "hex-flow-data robot")
    page.look("questions")
    parts = {
        "left": {"state": "joint_states", "joints": cases.NAMES, "command": "joint_command"},
        "hand": {"state": "joint_states", "joints": ["finger"], "command": "next-state", "unit": "m"},
    }
    (takes / "robot.yml").write_text(json.dumps({"parts": parts}))
    until(lambda: page.texts(".plot strong")[:2] == ["left", "hand"] and not page.texts("#questions"), 90)
    arm, hand = page.texts(".plot header")[:2]
    assert re.search(rf"rad · /joint_states → /joint_command, dashed\s+{cases.NAMES[0]}\s+0.100\s+→\s+0.105", arm), arm
    assert re.search(r"m · /joint_states\s+finger\s+0.020", hand), hand
    page.look("parts")
    page.run("document.querySelector('.plot:nth-child(2)').scrollIntoView()")
    is_line = np.ptp(page.pixels(".plot:nth-child(2) .u-over").astype(int), axis=2) > 60
    assert is_line.any(axis=0)[10:-40].mean() > 0.98, "the gripper's line is broken"


def test_a_trim_to_a_frozen_camera_makes_the_take_fit(page, takes, serve):
    def freezing(number, ts_ns):
        return wire.image(ts_ns, wire.picture(min(number, 90)))

    arm = stream("a_arm_state", moving_state, 100, 5) + stream("a_arm_ctrl", moving_command, 50, 5)
    write_episode(takes, arm + stream("head_color", freezing, 30, 5, delay_ms=40))
    page.open(serve() + "#episode=episode_000001.mcap")
    page.expect("#verdict", "unfit", "same picture", timeout_s=90)
    page.expect(".finding", " at ")
    page.press("f]")
    page.expect("#verdict", "It gives", timeout_s=90)
    assert page.text("#verdict .badge") == "fit"


def test_the_command_for_fit_or_doubtful_exports_as_many_as_it_promises(page, takes, publish, tmp_path):
    arm = stream("a_arm_state", moving_state, 100, 3) + stream("a_arm_ctrl", moving_command, 50, 3)
    for number in range(5):
        frames = datasets.camera(seconds=3, first=number)
        more = datasets.camera("side_color", seconds=3) if number == 3 else []
        write_episode(takes, arm + (frames[:30] + frames[48:] if number == 1 else frames) + more)
    page.open(publish() + "#verdict=usable")
    page.expect("#totals", "5 episodes", "3 fit", "2 doubtful", timeout_s=90)
    page.expect("#export", "3 episodes into", "without 2", "episode_000002: ", "episode_000004: ")
    page.look("export_stops")
    subprocess.run(page.text("#command"), shell=True, check=True, cwd=tmp_path, env={"PATH": str(BIN)})
    assert datasets.read_json(tmp_path / "dataset/meta/info.json")["total_episodes"] == 3
    page.choose("#format", "mcap")
    page.expect("#export", "5 episodes into")


def test_search_finds_part_of_a_chinese_task(page, takes, publish):
    for task in ("把红色的杯子放到盘子里", "把蓝色的积木叠起来"):
        write_episode(takes, desk_messages(0.2), task=task)
    page.open(publish())
    page.find("#search").send_keys("积木")
    until(lambda: listed(page) == [2])


def test_a_low_window_shows_the_cameras_and_several_plots(page, takes, serve):
    arms = [item for side in "abcd" for item in stream(f"{side}_arm_state", moving_state, 100, 3)]
    path = write_episode(takes, desk_messages(3) + arms, metadata={f"entry_{n}": n for n in range(20)})
    write_labels(path, {}, add=[{"kind": "subtask", "start_s": n, "end_s": n + 0.5, "text": "go"} for n in range(3)])
    page.resize(LOW)
    page.open(serve() + "#episode=episode_000001.mcap")
    page.expect("figcaption", "frame")
    until(lambda: "checking" not in page.text("#verdict"), 90)  # what the check finds takes room too
    assert page.count_in_sight(".u-over") >= 2 and page.count_in_sight("#cameras figure") == 2
    assert page.box("#plots")["height"] > LOW[1] / 2 and page.is_in_sight("#discard") and page.is_in_sight("#findings")
    assert page.box(".track")["left"] == pytest.approx(page.box(".u-over")["left"], abs=1.5)
    page.look("episode")
    page.click("#back")
    page.expect("#totals", "1 episode")
    assert page.is_in_sight("#search") and page.box("#filters")["height"] < LOW[1] / 5
    page.look("many_filters")


def test_an_undo_never_reaches_a_colleagues_labels_and_a_discard_outlives_the_console(page, takes):
    first, second = copies(write_episode(takes, datasets.robot(2) + datasets.camera(seconds=2)), 2)
    port = free_port()
    with Console(takes, "--port", port) as console:
        page.open(console.url + "#screen=review&episode=episode_000001.mcap")
        page.seconds()
        page.press(Keys.RIGHT * 3, "m", Keys.RIGHT * 3, "i", Keys.RIGHT * 3, "i", Keys.RIGHT * 3)
        time.sleep(0.2)  # a finger is slower than a bounce
        page.press("m")
        page.expect("#toast", "Type the subtask's name")
        page.press(Keys.ENTER)
        assert {segment["kind"] for segment in read_labels(first)["segments"]} == {"subtask", "intervention"}
        write_labels(first, {"note": "colleague"})
        for words in ("was not changed", "was not changed", "Someone else has changed"):
            page.run("document.getElementById('toast').hidden = true")
            page.press("u")
            page.expect("#toast", words)
            time.sleep(0.2)
        assert read_labels(first)["note"] == "colleague"
        page.press("j")
        page.expect("#episode-name", "episode_000002")
        page.press("d")
        until(lambda: not second.exists())
        page.expect("#toast", "discarded")
    page.press("j")
    page.expect("#episode-name", "episode_000001")
    page.press("edrops it", Keys.ENTER)
    page.expect("#toast", "was not changed")
    with Console(takes, "--port", port):
        page.press("u")
        until(second.exists)
        until(lambda: "drops it" in read_labels(first)["note"])
