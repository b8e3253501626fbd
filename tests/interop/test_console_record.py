"""The Record screen in a real browser, against the demo and against a recorder that dies."""

import signal
import sys
import time

import pytest
from selenium.webdriver import Keys

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.labels.places import read_labels
from tests.support import datasets, wire
from tests.support.console import Console, until
from tests.support.desk import Desk
from tests.support.page import DESKTOP, LOW, TABLET, browser
from tests.support.peers import Namespace
from tests.support.processes import ROOT, cli

# The pitch of each note that the page begins to play.
LISTEN = """
window.notes = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (when) { notes.push(this.frequency.value); start.call(this, when); };
"""
PICTURES = "return [...document.querySelectorAll('#live img')].map(image => image.naturalWidth && image.src)"
BUZZ = 220
OTHER_ADDRESS = "192.0.2.7"  # set aside for examples; it exists only inside a test's own network


def wait_for_moving_pictures(page, count):
    first = until(lambda: len(found := page.run(PICTURES)) == count and all(found) and found)
    until(lambda: all(now and now != before for now, before in zip(page.run(PICTURES), first, strict=True)))


def fill(page, selector, text):
    page.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, text, "\n")


@pytest.mark.parametrize("size", [DESKTOP, TABLET])
def test_takes_of_the_demo_are_collected_reviewed_and_exported_as_trimmed(bare_desk, tmp_path, size):
    folder = bare_desk.folder
    demo = bare_desk.run("hex-flow-data", "demo", "--out", folder, "--port", 0, terminal=True)
    url = demo.expect(r"(http://127\.0\.0\.1:\d+)\D", 60)[1]
    with browser(size) as page:
        page.open(url)
        page.expect("#state", "READY")
        page.run(LISTEN)
        wait_for_moving_pictures(page, 2)
        page.expect("#health", "left_arm_state", "Hz")
        for selector, text in (("#next-task", "stack the cups"), ("#subtasks", "reach, grasp"), ("#target", "20")):
            fill(page, selector, text)
        fill(page, "#reset-s", "60")
        page.look("ready")
        page.resize(LOW)
        assert page.count_in_sight("#health .line") == len(page.texts("#health .line")) > 10
        assert page.is_in_sight("#tally-rest")
        page.look("ready")
        page.resize(size)
        page.pedal(" ", "toggle")
        page.expect("#state", "RECORDING", "Episode 1", "stack the cups")
        until(lambda: {660, 990} <= set(page.run("return notes")))
        for subtask in ("reach", "grasp"):
            page.pedal("m", "mark")
            page.expect("#state", subtask)
        page.pedal("i", "intervene")
        page.expect("#state", "INTERVENTION")
        page.driver.refresh()
        page.expect("#state", "RECORDING", "grasp", "INTERVENTION")
        wait_for_moving_pictures(page, 2)
        until(lambda: page.text("#state-clock") >= "0:03")
        page.look("recording")
        page.pedal("y", "success")
        page.expect("#state", "RESET", "Episode 1: success")
        page.expect("#tally", "1 / 20")
        page.look("reset")
        for number, (key, button, fate) in enumerate((("n", "failure", "failure"), ("d", "discard", "discarded")), 2):
            page.pedal(" ", "toggle")
            page.expect("#state", "RECORDING", f"Episode {number}")
            until(lambda: page.text("#state-clock") >= "0:01")
            page.pedal(key, button)
            page.expect("#state", f"Episode {number}: {fate}")
        until((folder / "discarded/episode_000003.mcap").exists)

        page.click("#to-review")
        page.expect("#totals", "2 episodes")
        until(lambda: "checking" not in page.text("#totals"), 90)
        page.look("list")
        page.click(".row")
        page.expect(".segment", "reach", "grasp", "intervention")
        page.click("#tools [value=trim]")
        page.drag(".u-over", 0.25, 0.4, 0.6, 0.75)
        page.expect("#trim-text", "Keeps")
        page.look("episode")
    assert demo.stop(signal.SIGINT) == 0

    path = folder / "episode_000001.mcap"
    start_s, end_s = read_labels(path)["trim"]
    with Episode(path) as episode:
        assert episode.labels["task"] == "stack the cups"
        assert [start_s, end_s] == pytest.approx([0.25 * episode.duration_s, 0.75 * episode.duration_s], abs=0.1)
        kept_ns = [frame.ts_ns for frame in episode.messages("head_color", start_s=start_s, end_s=end_s)]
    result = cli("export", folder, tmp_path / "set", "--format", "lerobot", "--outcome", "success", "--max-hold-s", 5)
    assert result.code == 0, result
    rows = datasets.rows(tmp_path / "set")
    shown_ns = rows["source.head_color.ts_ns"][~rows["source.head_color.held"]].tolist()
    # On a busy machine two frames can come at once, and then share a row.
    assert set(shown_ns) <= set(kept_ns) and shown_ns[0] in kept_ns[:2] and shown_ns[-1] in kept_ns[-2:]


def test_every_tab_shows_the_real_state_as_the_recorder_dies_and_returns(desk):
    desk.folder.mkdir()
    _, stop_states = desk.keep_sending("left_arm_state", lambda n: wire.arm_state(n * 20_000_000), 50)
    desk.keep_sending("head_color", lambda n: wire.image(n * 100_000_000, wire.picture(n)), 10)
    topics = ("left_arm_state", "head_color")
    with Console(desk.folder, ZENOH_CONNECT=desk.endpoint) as console, browser() as page:
        page.open(console.url + "#screen=record")
        page.expect("#state", "NO RECORDER", str(desk.folder))
        page.look("no_recorder")
        recorder = desk.recorder(topics)
        page.expect("#state", "READY")
        wait_for_moving_pictures(page, 1)  # with no live view, so straight from Zenoh
        desk.toggle(True)
        page.expect("#state", "RECORDING")

        page.driver.switch_to.new_window("tab")
        page.resize(TABLET)
        page.open(console.url)
        page.expect("#state", "RECORDING")
        page.run(LISTEN)
        page.click("#state")
        stop_states.set()
        page.expect("#trouble", "Silent: left_arm_state")
        assert BUZZ in page.run("return notes")
        page.look("trouble")
        recorder.stop(signal.SIGKILL)
        page.expect("#state", "RECORDER LOST")
        assert not page.find("#take-toggle").is_enabled()
        page.look("recorder_lost")
        desk.recorder(topics)
        page.expect("#state", "left_arm_state IS SILENT")
        until(page.find("#take-toggle").is_enabled)
        page.find("#next-task").send_keys("pour", Keys.PAGE_DOWN)  # a pedal, with the focus left in the field
        page.driver.switch_to.window(page.driver.window_handles[0])
        page.expect("#state", "RECORDING", "Episode 2", "pour")
        console.process.stop(signal.SIGKILL)
        page.expect("#state", "NO CONSOLE")


class Robot:
    """An arm and a camera, each of which can fall silent."""

    def __init__(self, desk):
        self._desk, self._stops = desk, {}
        self.start("left_arm_state", "head_color")

    def start(self, *topics):
        makers = {
            "left_arm_state": (lambda _: wire.arm_state(time.perf_counter_ns()), 50),
            "head_color": (lambda n: wire.image(time.perf_counter_ns(), wire.picture(n)), 10),
        }
        for topic in topics:
            _, self._stops[topic] = self._desk.keep_sending(topic, *makers[topic])

    def stop(self, *topics):
        for topic in topics or list(self._stops):
            self._stops[topic].set()


@pytest.fixture
def robot(desk):
    return Robot(desk)


@pytest.fixture
def start(desk, robot, page):
    """Starts a recorder with these settings, and gives it once the Record screen shows it."""
    desk.folder.mkdir()

    def recorder(word="READY", **settings):
        node = desk.recorder(("left_arm_state", "head_color"), **settings)
        page.expect("#state", word)
        return node

    with Console(desk.folder, ZENOH_CONNECT=desk.endpoint) as console:
        page.open(console.url + "#screen=record")
        page.expect("#state", "NO RECORDER")
        fill(page, "#reset-s", "0")
        page.run(LISTEN)
        yield recorder


def take(page, number, key="y", button="success"):
    page.pedal(" ", "toggle")
    page.expect("#state", "RECORDING", f"Episode {number}")
    until(lambda: page.text("#state-clock") >= "0:01")
    page.pedal(key, button)
    page.expect("#state", f"Episode {number}: ")


def buzzes(page, action):
    until(lambda: page.run("notes.length = 0; return performance.now() > Sounds.buzzesUntil"))
    action()
    return until(lambda: BUZZ in page.run("return notes")) and 660 not in page.run("return notes")


def test_a_pedal_takes_the_keys_from_the_task_field_and_the_recorder_holds_the_task(desk, page, start):
    recorder = start()
    fill(page, "#subtasks", "reach, tilt")
    page.find("#next-task").send_keys("pour water")
    for key in (Keys.PAGE_DOWN, "m", "m", "i", "i", Keys.PAGE_DOWN, "y"):
        page.press(key)
        time.sleep(0.25)  # a foot is slower than a bounce
    page.expect("#state", "Episode 1: success")
    labels = Episode(desk.episode().path).labels
    assert (labels["task"], labels["outcome"], page.value("#next-task")) == ("pour water", "success", "pour water")
    assert [segment["text"] or segment["kind"] for segment in labels["segments"]] == ["reach", "tilt", "intervention"]

    page.find("#next-task").send_keys(" twice")  # and the cursor stays in the field
    status = desk.statuses()
    until(lambda: status()["next_task"] == "pour water twice")
    desk.toggle(True)
    page.expect("#state", "RECORDING", "pour water twice")
    page.press(Keys.ESCAPE)
    until(lambda: status()["next_task"] == "pour water")
    desk.ask(op="task", task="from a tablet")
    until(lambda: page.value("#next-task") == "from a tablet")

    until(lambda: b"lz4" in (desk.folder / "episode_000002.mcap.partial").read_bytes())  # else nothing is to recover
    recorder.stop(signal.SIGKILL)
    page.click("#next-task")
    page.expect("#state", "RECORDER LOST")
    start()
    until(lambda: status()["next_task"] == "from a tablet")
    page.expect("#recovered", "Recovered", "episode_000002")
    page.look("recovered")

    until(lambda: page.run("return hands.areAway(performance.now())"))  # with the cursor still in the field
    desk.toggle(True)
    page.expect("#state", "RECORDING")
    page.pedal("n", "failure")
    page.expect("#state", "Episode 3: failure")
    assert page.value("#next-task") == "from a tablet"

    assert not page.find("#take-undo").is_enabled(), "this tab's last change was to another take"
    page.press("u")
    page.expect("#toast", "nothing to undo in the last take")
    assert Episode(desk.episode().path).labels["outcome"] == "success"


def test_trouble_is_named_on_every_screen_and_a_refused_start_spares_the_take_before(desk, robot, page, start):
    start(REQUIRED_TOPICS="left_arm_state")
    take(page, 1)
    robot.stop("head_color")
    page.expect("#state.trouble h1", "head_color IS SILENT")
    assert buzzes(page, lambda: page.pedal(" ", "toggle"))
    page.expect("#state", "RECORDING")
    page.pedal("d", "discard")
    page.expect("#state", "Episode 2: discarded")
    page.press("u")
    until(desk.folder.joinpath("episode_000002.mcap").exists)
    page.expect("#state", "Episode 2: no outcome yet")
    page.click("#to-review")
    page.expect("#alarm", "head_color IS SILENT")
    page.look("alarm")
    page.click("#to-record")
    robot.start("head_color")
    take(page, 3)
    path = desk.episode(3).path

    robot.stop("left_arm_state")
    page.expect("#trouble", "left_arm_state, so no take can start")
    assert buzzes(page, lambda: page.pedal(" ", "toggle"))
    page.expect("#state", "The last start saved nothing. Episode 3: success")
    page.pedal("n", "failure")
    page.expect("#question", "label Episode 3 a failure")
    page.pedal("d", "discard")
    page.expect("#question", "discard Episode 3")
    for size in (TABLET, LOW, DESKTOP):
        page.resize(size)
        page.look("refused")
    page.pedal("n", "failure")
    page.expect("#question", "label Episode 3 a failure")
    assert path.exists() and read_labels(path) == {}
    page.pedal("n", "failure")
    page.expect("#state", "Episode 3: failure")
    page.click("#take-undo")
    page.expect("#state", "Episode 3: success")
    robot.start("left_arm_state")
    page.expect("#state", "READY")
    until(lambda: not page.texts("#trouble"), what="the refusal leaves the strip")


def test_a_full_disk_is_not_ready(page, start):
    start("DISK FULL", MIN_FREE_MB=10**9)
    assert buzzes(page, lambda: page.pedal(" ", "toggle"))
    page.expect("#trouble", "The disk is full", "MIN_FREE_MB")
    page.look("disk_full")


def test_a_recorder_that_is_started_again_in_the_same_way_keeps_the_task_of_the_page(desk, page, start):
    recorder, status = start(TASK="cups"), desk.statuses()
    fill(page, "#next-task", "pour water")
    until(lambda: status()["next_task"] == "pour water")
    recorder.stop()
    page.click("#to-review")
    page.expect("#alarm", "RECORDER LOST")
    page.click("#to-record")
    recorder = start(TASK="cups")
    until(lambda: page.value("#next-task") == status()["next_task"] == "pour water")
    recorder.stop()
    page.expect("#state", "RECORDER LOST")
    start(TASK="fold")
    page.expect("#toast", "the task is now: fold")


def test_no_stray_press_starts_a_take(desk, page, start):
    start(MAX_EPISODE_S=5)
    status = desk.statuses()
    for number, apart_s in enumerate((0.06, 0.4), 1):
        page.pedal(" ", "toggle")
        until(lambda: page.text("#state-clock") >= "0:02")
        page.press_at("PageDown", (now_s := time.time()) - apart_s, now_s)
        page.expect("#state", "READY", f"Episode {number}: no outcome yet")
        until(page.find("#take-toggle").is_enabled)
    page.pedal(" ", "toggle")
    page.expect("#state", "RECORDING")
    page.expect("#state", "Episode 3", "ended by itself: MAX_EPISODE_S=5")
    end_s = int(desk.episode(3).manifest["end_ns"]) / 1e9
    page.press_at("PageDown", end_s + 0.3)
    page.pedal("y", "success")
    page.expect("#state", "READY", "Episode 3: success")
    assert status()["starts"] == 3
    page.look("time_limit")


def test_the_last_take_and_the_tally_are_shown_as_they_are_now(desk, robot, page, start):
    start()
    take(page, 1)
    assert cli("label", desk.episode().path, "--discard").code == 0
    page.expect("#state", "Episode 1: discarded")
    assert not page.find("#take-failure").is_enabled()
    robot.stop("head_color")
    page.expect("#state", "head_color IS SILENT")
    take(page, 2)
    page.expect("#state", "Episode 2: success, unfit", timeout_s=90)
    assert "0 / 50" in page.text("#tally") and "1 unfit" in page.text("#tally-rest")
    robot.stop()
    page.expect("#state", "2 TOPICS ARE SILENT")
    page.pedal(" ", "toggle")
    page.expect("#state", "RECORDING")
    page.pedal("n", "failure")
    page.expect("#state", "The last start saved nothing. Episode 2: success")
    page.expect("#trouble", "no message arrived")
    page.look("saved_nothing")


def visit_from_another_device(folder):
    """Runs inside the network of the test below. There a browser lacks all that it keeps for secure pages."""
    desk = Desk(folder)
    try:
        desk.start_router()
        desk.connect()
        Robot(desk)
        desk.recorder(("left_arm_state", "head_color"), TASK="from the desk")
        with (
            Console(folder, "--host", OTHER_ADDRESS, ZENOH_CONNECT=desk.endpoint) as console,
            browser(TABLET, host=OTHER_ADDRESS) as page,
        ):
            url = console.url.replace("127.0.0.1", OTHER_ADDRESS)
            page.open(url)
            page.expect("body", "with its token")
            page.open(f"{url}?token={console.token}")
            page.click("#to-record")
            page.expect("#state", "READY")
            assert not page.run("return isSecureContext") and "token" not in page.driver.current_url
            assert page.value("#next-task") == "from the desk"
            wait_for_moving_pictures(page, 1)
            take(page, 1)
            page.click("#to-review")
            page.choose("#format", "mcap")  # with no commands it gives no rows, so once checked there is none to copy
            page.click("#copy")
            page.expect("#toast", "Copied")
            page.click("#to-overview")
            until(lambda: page.run("return document.querySelector('.tile img')?.naturalWidth"))
            page.click(".tile")
            page.click("#outcomes [value=failure]")
            until(lambda: read_labels(desk.episode().path) == {"outcome": "failure"})
    finally:
        desk.close()


def test_a_tablet_on_another_address_records_reviews_and_labels(tmp_path):
    network = Namespace(f"ip link set lo up && ip address add {OTHER_ADDRESS}/32 dev lo")
    program = (
        "import pathlib, sys, tests.interop.test_console_record as test\n"
        "test.visit_from_another_device(pathlib.Path(sys.argv[1]))"
    )
    try:
        visit = network.run(sys.executable, "-c", program, tmp_path / "takes", PYTHONPATH=ROOT)
        assert visit.wait(240) == 0, visit.output
    finally:
        network.close()
