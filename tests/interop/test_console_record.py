"""The Record screen in a real browser, against the demo and against a recorder that dies."""

import signal
import time

import pytest
from selenium.webdriver import Keys

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.labels import read_labels
from tests.support import datasets, wire
from tests.support.console import Console, until
from tests.support.page import DESKTOP, TABLET, browser
from tests.support.processes import cli

# The pitch of each note that the page begins to play.
LISTEN = """
window.notes = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (when) { notes.push(this.frequency.value); start.call(this, when); };
"""
PICTURES = "return [...document.querySelectorAll('#live img')].map(image => image.naturalWidth && image.src)"


def wait_for_moving_pictures(page, count):
    first = until(lambda: len(found := page.run(PICTURES)) == count and all(found) and found)
    until(lambda: all(now and now != before for now, before in zip(page.run(PICTURES), first, strict=True)))


def pedal(page, key, button):
    """As a person presses: once the button is lit, and not twice within a pedal's bounce."""
    time.sleep(0.2)
    until(page.find(f"#take-{button}").is_enabled, what=button)
    page.click(f"#take-{button}") if page.size == TABLET else page.press(key)


def fill(page, selector, text):
    page.find(selector).clear()
    page.find(selector).send_keys(text, "\n")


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
        pedal(page, " ", "toggle")
        page.expect("#state", "RECORDING", "Episode 1", "stack the cups")
        until(lambda: {660, 990} <= set(page.run("return notes")))
        for subtask in ("reach", "grasp"):
            pedal(page, "m", "mark")
            page.expect("#state", subtask)
        pedal(page, "i", "intervene")
        page.expect("#state", "INTERVENTION")
        page.driver.refresh()
        page.expect("#state", "RECORDING", "grasp", "INTERVENTION")
        wait_for_moving_pictures(page, 2)
        until(lambda: page.text("#state-clock") >= "0:03")
        page.look("recording")
        pedal(page, "y", "success")
        page.expect("#state", "RESET", "Episode 1: success")
        page.expect("#tally", "1 / 20")
        page.look("reset")
        for number, (key, button, fate) in enumerate((("n", "failure", "failure"), ("d", "discard", "discarded")), 2):
            pedal(page, " ", "toggle")
            page.expect("#state", "RECORDING", f"Episode {number}")
            until(lambda: page.text("#state-clock") >= "0:01")
            pedal(page, key, button)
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
        assert 220 in page.run("return notes")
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
