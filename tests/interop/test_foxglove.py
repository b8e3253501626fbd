"""The shipped layout in the real Foxglove Studio, judged by what is on the screen."""

import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.peers import chromium, peer, screenshot
from tests.support.processes import ROOT, free_port, until


@pytest.fixture
def studio(bare_desk, tmp_path):
    modules, site = peer("studio") / "node_modules", tmp_path / "site"
    shutil.copytree(modules / "@foxglove/studio-base/assets", site / "assets")
    for name in ("react", "react-dom"):
        shutil.copy(modules / f"{name}/umd/{name}.production.min.js", site)
    shutil.copy(Path(__file__).with_name("studio.html"), site / "index.html")
    # Studio 1.48, the last that can be hosted like this, has older names for the protocol and the image panel.
    bundle = site / "assets/index.js"
    bundle.write_bytes(bundle.read_bytes().replace(b"foxglove.websocket.v1", b"foxglove.sdk.v1"))
    layout = json.dumps(json.loads((ROOT / "example/foxglove_layout.json").read_text())).replace(
        "Image!", "ImageViewPanel!"
    )
    (site / "layout.json").write_text(re.sub(r'"imageMode": {"imageTopic": ("\w+")}', r'"cameraTopic": \1', layout))
    port = free_port()
    bare_desk.run(sys.executable, "-u", "-m", "http.server", port, "--bind", "127.0.0.1", cwd=site).expect("Serving")
    with chromium() as page:
        yield page, f"http://127.0.0.1:{port}/"


def panels(page):
    """The share of the colour panel that shows the demo's wall, of the depth panel that is not blank, and of the plot in colour."""
    screen = np.array(Image.open(io.BytesIO(page.get_screenshot_as_png())).convert("RGB")).astype(int)
    height, width = screen.shape[:2]
    colour, depth = (
        screen[height // 5 : height * 2 // 5, int(width * a) : int(width * (a + 0.15))] for a in (0.12, 0.45)
    )
    plot = screen[height * 3 // 5 : height * 9 // 10, width // 5 : width * 3 // 10]
    wall = np.abs(colour - (205, 212, 222)).max(axis=2) < 8
    return (
        wall.mean(),
        (np.ptp(depth, axis=2) > 60).mean(),
        (depth.max(axis=2) < 12).mean(),
        (np.ptp(plot, axis=2) > 60).mean(),
    )


def test_plots_colour_and_depth_show_live(bare_desk, studio):
    page, site = studio
    demo = bare_desk.run("hex-flow-data", "demo", "--out", bare_desk.folder, "--port", 0, terminal=True)
    url = demo.expect(r"open (ws://\S+)").group(1)
    page.get(f"{site}?ds=foxglove-websocket&ds.url={url}")
    demo.type("s")
    until(
        lambda: (p := panels(page))[0] > 0.3 and p[1] > 0.5 and p[3] > 0.01,
        120,
        lambda: screenshot(page, "failed") or panels(page),
    )
    until(lambda: "free_mb" in page.page_source)
    screenshot(page, "live")


def test_plots_colour_and_depth_show_from_a_file(bare_desk, studio, tmp_path):
    page, site = studio
    assert bare_desk.run("hex-flow-data", "demo", "--out", bare_desk.folder, "--port", 0, "--seconds", 6).wait() == 0
    # A file has no _cmap topic. The viewer colours the 16-bit depth itself, over the range that it is given.
    layout = tmp_path / "site/layout.json"
    layout.write_text(
        layout.read_text().replace('"head_depth_cmap"', '"head_depth", "minValue": 500, "maxValue": 1600')
    )
    page.get(site)
    until(lambda: page.find_elements("css selector", "input[type=file]"))[0].send_keys(str(bare_desk.episode().path))
    until(
        lambda: page.find_elements("css selector", "[title=Play]:not([disabled])"),
        60,
        lambda: screenshot(page, "failed"),
    )[0].click()
    until(
        lambda: (p := panels(page))[0] > 0.3 and p[2] > 0.3 and p[3] > 0.005,
        60,
        lambda: screenshot(page, "failed") or panels(page),
    )
    screenshot(page, "file")
