"""How quick the console is, and what it costs a recorder: python -m tests.benchmarks.console

Takes a few minutes. Needs Chromium, scikit-image, and the right to make a network namespace.
"""

import argparse
import itertools
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hex_flow_node_data.episodes.read.catalog import Catalog
from hex_flow_node_data.messages.topics import builtin_codec
from hex_flow_node_data.terminal import table
from tests.benchmarks import scene
from tests.benchmarks.devices import ENDPOINT, report
from tests.benchmarks.rig import Load, Run, cpu_s, result_of, rig_for
from tests.support import wire
from tests.support.console import Console
from tests.support.episodes import desk_messages, stream, write_episode
from tests.support.page import browser
from tests.support.processes import BIN, ROOT, until

SEEKS = 40
DISTINCT_TAKES = 10  # of the overview's; the others are links to them

# Each gives the milliseconds until the browser has painted what was asked for.
UNTIL_LISTED = """
const done = arguments[0];
const look = () => requestAnimationFrame(document.querySelector(".row") ? () => done(performance.now()) : look);
look();
"""
UNTIL_SHOWN = """
const [share, done] = arguments, began = performance.now();
Player.seek(Player.snap(share * Player.playback.duration_s));
const isShown = () => Cameras.views.every((view) => view.shown === view.wanted && !view.failed);
const look = () => (isShown() ? requestAnimationFrame(() => done(performance.now() - began)) : setTimeout(look));
look();
"""
UNTIL_OVERVIEW = """
const [count, done] = arguments;
const inSight = (selector, pane) => [...document.querySelectorAll(selector)].filter(
  (element) => element.getBoundingClientRect().top < document.getElementById(pane).getBoundingClientRect().bottom);
const isWhole = () => {
  if (document.getElementById("motion-note").textContent !== `· ${count.toLocaleString("en")} takes`) return false;
  const [pictures, charts] = [inSight(".tile img", "groups"), inSight(".chart", "parts")];
  const areDrawn = charts.length && charts.every((chart) => chart.querySelector(".u-over"));
  return areDrawn && pictures.length && pictures.every((picture) => picture.naturalWidth);
};
const afterPainting = () => setTimeout(() => done(performance.now()));
const look = () => (isWhole() ? requestAnimationFrame(afterPainting) : setTimeout(look, 20));
look();
"""
COUNT_PICTURES = "window.pictures = 0; document.addEventListener('load', () => pictures++, true)"


class Outcome(NamedTuple):
    is_met: bool
    target: str
    measured: str


def link_copies(episode, count):
    for number in range(2, count + 1):
        os.link(episode, episode.with_name(f"copy_{number:06d}.mcap"))


def listing_ms(page, console):
    page.open(console.url + "#screen=review")
    return page.driver.execute_async_script(UNTIL_LISTED)


def measure_list(page, folder, count):
    link_copies(write_episode(folder, desk_messages(0.3)), count)
    with Console(folder) as console:
        began_s = time.monotonic()
        first_ms = listing_ms(page, console)
        unchecked = sum(row["verdict"] is None for row in console.rows())
        clicked_s = time.monotonic()
        page.press("j")
        page.expect("figcaption", "frame")
        opened_ms = (time.monotonic() - clicked_s) * 1e3
        page.open("about:blank")
        while any(row["verdict"] is None for row in console.rows()):
            time.sleep(2)
        checked_s = time.monotonic() - began_s
        again_ms = listing_ms(page, console)
    with Console(folder) as console:
        restarted_ms = listing_ms(page, console)
        assert "checking" not in page.text("#totals")
    usable = f"listed in {first_ms:.0f} ms with {unchecked} unchecked; one opened in {opened_ms:.0f} ms"
    return [
        Outcome(first_ms < 2000 and unchecked > 0, "the first list is usable while checks run", usable),
        Outcome(
            again_ms < 1000, f"{count} checked episodes list in 1 s", f"{again_ms:.0f} ms; checks {checked_s:.0f} s"
        ),
        Outcome(restarted_ms < 1000, "the same, straight after a restart", f"{restarted_ms:.0f} ms"),
    ]


def waving(table, paces, phases, lead_s, **fields):
    def message(_, ts_ns):
        return wire.message(table, ts_ns=ts_ns, jnt_pos=np.sin((ts_ns / 1e9 + lead_s) * paces + phases), **fields)

    return message


def varied_take(number, seconds=3):
    """Two arms with grippers, which move in a way of their own, and a camera of 640x480."""
    random, frames = np.random.default_rng(number), scene.camera_payloads(0)[scene.camera_topics(0)[0]]

    restamp = builtin_codec("HexImgSimple").restamp
    messages = stream("head_color", lambda n, ts_ns: restamp(frames[n % len(frames)], ts_ns), 10, seconds)
    for side, (part, joints) in itertools.product(("left", "right"), {"Arm": 6, "Grip": 1}.items()):
        waves = random.uniform(1, 3, (2, joints))
        messages += stream(f"{side}_{part.lower()}_state", waving(f"Hex{part}State", *waves, 0), 100, seconds)
        commands = waving(f"Hex{part}Ctrl", *waves, 0.04, ctrl_mode=2)
        messages += stream(f"{side}_{part.lower()}_ctrl", commands, 100, seconds)
    return messages


def measure_overview(page, folder, count):
    takes = [
        write_episode(folder, varied_take(n), outcome=("failure", "success")[n % 5 > 0]) for n in range(DISTINCT_TAKES)
    ]
    for number in range(len(takes), count):
        os.link(takes[number % len(takes)], folder / f"episode_{number + 1:06d}.mcap")
    with Console(folder) as console:
        while any(row["verdict"] is None for row in console.rows()):
            time.sleep(2)
    with Console(folder) as console:  # a new one, at a new address, so that no picture is at hand
        page.open(console.url + "#screen=overview")
        usable_ms = page.driver.execute_async_script(UNTIL_OVERVIEW, count)
        page.look("overview_many")
    target = f"Overview shows all that is in sight of {count} checked episodes in 2 s"
    return [Outcome(usable_ms < 2000, target, f"{usable_ms:.0f} ms, straight after a restart")]


def measure_seeks(page, folder, seconds):
    write_episode(folder, scene.messages(seconds, cameras=3, state_hz=200))
    with Console(folder) as console:
        console.checked_rows()
        page.open(console.url + "#episode=episode_000001.mcap")
        page.expect("figcaption", "frame")
        shares = np.random.default_rng(0).permutation(SEEKS) / SEEKS  # no frame twice, so none from a cache
        times_ms = [page.driver.execute_async_script(UNTIL_SHOWN, share) for share in shares]
    median, p95 = np.percentile(times_ms, (50, 95))
    target = "a seek shows 3 colour and 3 depth frames of 640x480 in 100 ms"
    return [Outcome(p95 < 100, target, f"median {median:.0f} ms, p95 {p95:.0f} ms")]


def watch(url):
    """Keeps the Record screen open until SIGINT, in the recorder's network."""
    with browser() as page:
        page.open(url + "#screen=record")
        page.expect("#state", "SILENT", timeout_s=60)  # the devices wait for this page
        page.run(COUNT_PICTURES)
        signal.signal(signal.SIGINT, lambda *_: report(pictures=page.run("return pictures")))
        print("prepared", flush=True)
        time.sleep(3600)


def record(run, with_console):
    """The messages that were sent and are not in the episode, and the same in words."""
    names = [*scene.STATE_TOPICS, *(name for n in range(run.load.cameras) for name in scene.camera_topics(n))]
    with rig_for(run) as rig:
        recorder, shared = rig.start_recorder(names), {"seconds": run.seconds, "tuned": run.tuned}
        devices = [rig.device("arm", side=side, hz=run.load.states_hz / 4, **shared) for side in ("left", "right")]
        devices += [rig.device("camera", number=number, **shared) for number in range(run.load.cameras)]
        watchers = []
        if with_console:
            earlier = write_episode(rig.folder / "earlier", desk_messages(5)).rename(rig.folder / "copy_000001.mcap")
            link_copies(earlier, 500)  # so that checks run throughout
            console = rig.start(BIN / "hex-flow-data", "console", rig.folder, ZENOH_CONNECT=ENDPOINT)
            url = console.expect(r"(http\S+)\s")[1]
            watchers.append(rig.start(sys.executable, "-m", __spec__.name, "--watch", url, PYTHONPATH=ROOT))
        rig.go(devices + watchers)
        cpu_before_s = cpu_s(recorder)
        sent = sum(result_of(device)["sent"] for device in devices)
        words = f", recorder {(cpu_s(recorder) - cpu_before_s) / run.seconds:.2f} cores"
        for watcher in watchers:
            watcher.process.send_signal(signal.SIGINT)
            pictures = result_of(watcher)["pictures"]
            assert pictures, "the page showed no picture"
            words += f", {pictures / run.seconds:.0f} pictures a second shown"
        rig.toggle(False)
        until((path := rig.folder / "episode_000001.mcap").exists, 120)
        topics = Catalog(path).topics
        lost = sent - sum(topics[name].count for name in names)
    return lost, f"lost {lost} of {sent}{words}"


def measure_recorder(seconds, cameras):
    run = Run(Load("console", cameras, states_hz=2000), tuned=True, seconds=seconds)
    (lost_alone, alone), (lost, watched) = record(run, False), record(run, True)
    return [Outcome(lost <= lost_alone, "an open console costs no message", f"{watched}; without it {alone}")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=2000, help="in the list")
    parser.add_argument("--takes", type=int, default=500, help="in the overview")
    parser.add_argument("--only-overview", action="store_true", help="measure nothing else")
    parser.add_argument("--seconds", type=float, default=10, help="of each take")
    parser.add_argument("--cameras", type=int, default=1, choices=(1, 2, 3), help="of the takes that are watched")
    parser.add_argument("--watch", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.watch:
        return watch(options.watch)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, browser() as page:
        outcomes = measure_overview(page, Path(folder, "varied"), max(options.takes, DISTINCT_TAKES))
        if not options.only_overview:
            outcomes += measure_list(page, Path(folder, "many"), options.episodes)
            outcomes += measure_seeks(page, Path(folder, "long"), options.seconds)
    if not options.only_overview:
        outcomes += measure_recorder(options.seconds, options.cameras)
    rows = [("met" if outcome.is_met else "MISSED", outcome.target, outcome.measured) for outcome in outcomes]
    print(*table(("", "target", "measured"), rows), sep="\n")


if __name__ == "__main__":
    main()
