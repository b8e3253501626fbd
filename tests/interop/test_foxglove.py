"""The shipped layout in Foxglove Studio as it ships, judged by what is on the screen.

1.48 is the last version that can be hosted from its package alone.
"""

import contextlib
import io
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.common import TimeoutException

from hex_flow_node_data.episodes.folder.names import claim_next
from hex_flow_node_data.episodes.manifest import new_manifest
from hex_flow_node_data.episodes.read.reader import Reader
from hex_flow_node_data.episodes.writer import EpisodeWriter, Output, all_or_nothing
from hex_flow_node_data.messages.channels import OPAQUE
from hex_flow_node_data.messages.images.frames import from_pixels, to_wire
from hex_flow_node_data.messages.json.documents import to_json
from hex_flow_node_data.messages.json.schema import inferred_schema
from hex_flow_node_data.messages.spec import Decoding, Role, TopicSpec
from hex_flow_node_data.messages.stored import Stored, json_encoding
from hex_flow_node_data.nodes.demo.wave_robot import WavingArm, render
from tests.support import wire
from tests.support.desk import File
from tests.support.episodes import write_episode
from tests.support.peers import chromium, peer, run_python, screenshot
from tests.support.processes import ROOT, free_port, until


@pytest.fixture
def studio(bare_desk, tmp_path):
    modules, site = peer("studio") / "node_modules", tmp_path / "site"
    shutil.copytree(modules / "@foxglove/studio-base/assets", site / "assets")
    for name in ("react", "react-dom"):
        shutil.copy(modules / f"{name}/umd/{name}.production.min.js", site)
    shutil.copy(Path(__file__).with_name("studio.html"), site / "index.html")
    shutil.copy(ROOT / "example/foxglove_layout.json", site / "layout.json")
    port = free_port()
    bare_desk.run(sys.executable, "-u", "-m", "http.server", port, "--bind", "127.0.0.1", cwd=site).expect("Serving")
    with chromium() as page:
        yield page, f"http://127.0.0.1:{port}/"


def pictures(page):
    """What is on the screen in the colour panel, the depth panel, the 3D panel and the first plot; blank at first."""
    blank = [np.full((1, 1, 3), 255)] * 4
    try:
        screen = np.array(Image.open(io.BytesIO(page.get_screenshot_as_png())).convert("RGB")).astype(int)
    except TimeoutException:  # a busy machine takes long to compile the 3D panel's shaders
        return blank
    script = "return [...document.querySelectorAll('.mosaic-tile')].map(tile => tile.getBoundingClientRect().toJSON())"
    if len(boxes := page.execute_script(script)[-7:]) != 7:
        return blank
    colour, depth, scene, plot, *_ = (
        screen[int(box["top"]) + 70 : int(box["bottom"]) - 50, int(box["left"]) + 50 : int(box["right"]) - 20]
        for box in boxes
    )
    return colour, depth, scene, plot


def has_wall(colour):
    return (np.abs(colour - (205, 212, 222)).max(axis=2) < 8).mean() > 0.3


def has_poses(scene):
    """Each pose is tied to the origin by a yellow line."""
    return (scene[..., :2].min(axis=2) - scene[..., 2] > 80).sum() > 40


def load(page, url, file=None):
    """On about one load in four, Studio 1.48's image panels miss the topic list and stay dead: then load again."""
    for _ in range(6):
        page.get(url)
        if file:
            until(lambda: page.find_elements("css selector", "input[type=file]"))[0].send_keys(str(file))
        with contextlib.suppress(AssertionError):
            return until(lambda: has_wall(pictures(page)[0]), 40)
    screenshot(page, "failed")
    pytest.fail("the colour panel stayed empty on every load")


def wait_for_robot(page, depth_shows, name, poses=True):
    def shows():
        colour, depth, scene, plot = pictures(page)
        if poses and not has_poses(scene):
            return False
        return has_wall(colour) and depth_shows(depth).mean() > 0.5 and (np.ptp(plot, axis=2) > 60).mean() > 0.025

    until(shows, 60, lambda: screenshot(page, "failed"))
    screenshot(page, name)


def slow_robot():
    """Topic → its next message, of the demo's robot and its cube."""
    arms = [WavingArm(side) for side in ("left", "right")]
    now_s, now_ns = time.perf_counter, time.perf_counter_ns

    def state(arm):
        x, y = arm.outline(now_s())[-1]
        pose = {"pose_pos": [0.4, (160 - x) / 150, (260 - y) / 300], "pose_quat": [1, 0, 0, 0]}
        return wire.message("HexArmState", ts_ns=now_ns(), **arm.joints(now_s()), **pose)

    makers = {
        "head_color": lambda _: to_wire(from_pixels(now_ns(), render(arms, now_s())[0][..., ::-1], "bgr")),
        "head_depth": lambda _: to_wire(from_pixels(now_ns(), render(arms, now_s())[1])),
        "obj_pose": lambda _: wire.message(
            "HexPoseState", ts_ns=now_ns(), pose_pos=[0.8, 0, 0], pose_quat=[1, 0, 0, 0]
        ),
    }
    for arm in arms:
        makers[f"{arm.side}_arm_state"] = lambda _, arm=arm: state(arm)
        makers[f"{arm.side}_grip_state"] = lambda _, arm=arm: wire.message("HexGripState", **arm.grip(now_s()))
    return makers


@pytest.mark.timeout(300)
def test_plots_colour_depth_and_poses_show_live(desk, studio):
    page, site = studio
    makers = slow_robot()
    url = desk.recorder(makers, FOXGLOVE_ENABLE="yes", FOXGLOVE_PORT=0).expect(r"open (ws://\S+)").group(1)
    for topic, make in makers.items():  # slowly, since the browser has no graphics card
        desk.keep_sending(topic, make, 6 if topic.endswith("state") else 1)
    load(page, f"{site}?ds=foxglove-websocket&ds.url={url}")
    page.execute_script("document.querySelector('[role=tooltip] button')?.click()")  # a tip that covers the 3D panel
    wait_for_robot(page, lambda depth: np.ptp(depth, axis=2) > 60, "live")
    desk.toggle(True)
    until(lambda: "episode_000001" in page.page_source, 120)


def test_plots_colour_and_depth_show_from_a_file(bare_desk, studio, tmp_path):
    page, site = studio
    assert bare_desk.run("hex-flow-data", "demo", "--out", bare_desk.folder, "--port", 0, "--seconds", 8).wait() == 0
    layout = tmp_path / "site/layout.json"
    # A file has no _cmap or _tf topic.
    layout.write_text(layout.read_text().replace("head_depth_cmap", "head_depth").replace("3D!", "SourceInfo!"))
    load(page, site, bare_desk.episode().path)
    page.execute_script("document.querySelector('[title=Play], [aria-label=Play]').click()")
    # This viewer draws 16-bit millimetres as very dark grey.
    wait_for_robot(page, lambda depth: (depth.min(axis=2) > 0) & (depth.max(axis=2) < 12), "file", poses=False)


def problems_in(page, site, file):
    """The text of Studio's list of problems, once it has opened the file."""
    page.get(site)
    until(lambda: page.find_elements("css selector", "input[type=file]"), 120)[0].send_keys(str(file))
    script = """
        const tab = [...document.querySelectorAll('[role=tab]')].find(tab => tab.innerText.startsWith('Problems'));
        return tab && document.body.innerText.includes('logged/lineage') && (tab.click(), true);
    """
    until(lambda: page.execute_script(script), 60, lambda: screenshot(page, "failed"))
    return page.execute_script("return document.body.innerText")


def test_side_channels_and_matrices_raise_no_alert(studio, tmp_path):
    page, site = studio
    (tmp_path / "site/layout.json").write_text('{"configById": {}, "playbackConfig": {"speed": 1}, "userNodes": {}}')
    values = {"ts_ns": 1, "jacobian": [[1.0, 2.0], [3.0, 4.0]]}
    encoding = json_encoding("logged", inferred_schema(values))
    with all_or_nothing(Output(*claim_next(tmp_path / "takes"))) as output:
        writer = EpisodeWriter(output, new_manifest())
        spec = TopicSpec("logged", Role.OTHER, Decoding.JSON)
        writer.write_before(spec, encoding, to_json(dict(values)), 10**9)
        writer.write(spec, Stored("logged", encoding, 10**9, 1, to_json(dict(values)), b"\xff raw", b"\x00 lineage"))
        writer.add(writer.channel("unknown_type", OPAQUE, {}), 2 * 10**9, 1, b"?")  # shows that alerts are seen
        writer.finish(new_manifest())
    alerts = re.findall(r"Error in topic (\S+)", problems_in(page, site, output.path))
    assert alerts == ["unknown_type"]


def test_the_ecosystems_reader_opens_an_episode_with_side_channels(tmp_path):
    path = write_episode(tmp_path, [("left_arm_state", 10**9, wire.arm_state(7), b"\xff lineage")])
    with all_or_nothing(Output(*claim_next(tmp_path))) as output:
        writer = EpisodeWriter(output, new_manifest())
        reader = Reader(path)
        (stored,) = reader.stored(["left_arm_state"])
        writer.write(reader.topics["left_arm_state"].spec, stored._replace(raw=b"\x00 raw"))
        writer.finish(new_manifest(topics={}))
    program = """
import sys
from hex_util_data import HexMcapReader
reader = HexMcapReader(sys.argv[1])
data = {topic: reader.get_data(topic) for topic in reader.topic_dict()}
print(len(data), data["left_arm_state"][0]["ts_ns"])
"""
    assert run_python("incumbent", program, output.path).split() == ["3", "7"]
    assert [m.data for m in File(output.path).messages["left_arm_state/raw"]] == [b"\x00 raw"]


def test_record_moves_its_live_view_off_a_busy_port_unless_that_port_was_asked_for(network, tmp_path):
    def record(name, **settings):
        return network.run("hex-flow-data", "record", tmp_path / name, "--topic", "arm_state=arm", **settings)

    record("first").expect(r"live view: open ws://\S+:8765 ")
    assert record("second").expect(r"live view: open ws://\S+:(\d+) ")[1] != "8765"
    record("third", FOXGLOVE_PORT=8765).expect("recording goes on without the live view")
