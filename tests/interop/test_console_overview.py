"""The Overview screen in a real browser: served, and in a report."""

import subprocess

import numpy as np
import pytest

from hex_flow_node_data.episodes.labels.edits import write_labels
from tests.support import datasets, wire
from tests.support.console import until
from tests.support.episodes import motion, stream, write_episode
from tests.support.page import DESKTOP, LOW, TABLET
from tests.support.processes import BIN, cli

PICTURES = "return [...document.querySelectorAll('.tile img')].map(image => image.naturalWidth)"


def grouped(page):
    names = {group: page.texts(f"#groups > .{group} small") for group in ("success", "failure", "none")}
    return {group: [int(name[-6:]) for name in found] for group, found in names.items() if found}


def test_each_take_shows_its_first_and_last_kept_picture_under_its_outcome(page, takes, publish):
    datasets.write_takes(takes, 4, seconds=1)
    write_episode(takes, datasets.robot(1))
    write_labels(takes / "episode_000003.mcap", {"trim": [0.37, 0.7]})
    page.open(publish() + "#screen=overview")
    until(lambda: len(widths := page.run(PICTURES)) == 8 and all(widths))
    assert grouped(page) == {"success": [1, 3], "failure": [2, 4], "none": [5]}
    assert "no picture" in page.text("#groups > .none")
    shown = [
        datasets.number_in(pixels[len(pixels) // 2 :])
        for number in (1, 3)
        for end in ("first", "last")
        for pixels in [page.pixels(f".tile[href*='00000{number}'] img[alt^={end}]")]
    ]
    assert shown == [0, 29, 128 + 10, 128 + 19]
    page.choose("#filter-outcome", "failure")
    assert grouped(page) == {"failure": [2, 4]}
    page.click(".tile")
    page.expect("#episode-head", "episode_000002", "1 of 2")
    page.click("#back")
    page.expect("#groups", "Failure · 2")
    page.find("#search").send_keys("nothing")
    page.expect("#no-overview", "No episode matches")
    page.look("overview_empty")


def test_what_a_take_lacks_is_not_made_up_and_hides_no_range(page, takes, publish):
    cameras = [
        datasets.camera(seconds=1),
        datasets.camera(seconds=1, start_s=3),
        datasets.camera(hz=0.5, seconds=4),
        [],
    ]
    for camera, seed in zip(cameras, (7_000_021, 1, 2, "n/a"), strict=True):
        write_episode(takes, datasets.robot(4) + camera, metadata={"seed": seed})
    (takes / "episode_000005.mcap").write_bytes(b"junk" * 100)
    page.open(publish() + "#screen=overview")
    page.expect("#outcomes-by h2", "without 1 that cannot be read")
    until(lambda: len(widths := page.run(PICTURES)) == 4 and all(widths))
    shown = page.run("return [...document.querySelectorAll('.tile > :not(small)')].map(item => item.alt ?? '')")
    assert shown == ["first picture", "", "", "last picture", "first picture", "last picture", "", ""]
    page.look("overview_lacking")
    assert page.find("#max-seed").get_attribute("placeholder") == "7000021"
    page.find("#min-seed").send_keys("2")
    page.expect("#totals", "2 of 5")


def test_the_tally_is_that_of_info_and_a_range_narrows_it_and_the_export(page, takes, publish, tmp_path):
    def tallied():
        return [line.split("\t")[:6] for line in page.texts("#tally-rows tr")]

    def line(item):
        counts = [str(item[name]) for name in ("success", "assisted", "failure", "unlabelled")]
        rate = "{:.0%} ({:.0%} to {:.0%})".format(item["rate"], *item["interval"]) if item["interval"] else "–"
        return [item["value"] or "(none)", *counts, rate]

    def of_info(*flags):
        return list(map(line, cli("info", takes, "--by", "policy", "--json", *flags).json["by"]))

    for number in range(15):
        metadata = {"x": number / 10} | ({"policy": "ab"[number % 2]} if number else {})
        outcome = ("success", "success", "failure")[number % 3] if number else None
        path = write_episode(
            takes, datasets.robot(0.3) + datasets.camera(seconds=0.3), outcome=outcome, metadata=metadata
        )
        if number % 5 == 1:
            write_labels(path, {}, add=[{"kind": "intervention", "start_s": 0, "end_s": 0.1}])
    page.open(publish() + "#screen=overview")
    page.choose("#tally-key", "by policy")
    assert tallied() == of_info() and tallied()[0][2] == "1"
    page.find("#min-x").send_keys("0.3")
    page.find("#max-x").send_keys("1")
    page.expect("#totals", "8 of 15")
    assert tallied() == of_info("--where", "x>=0.3", "--where", "x<=1")
    for size in (TABLET, LOW, DESKTOP):
        page.resize(size)
        page.look("overview_tally")
    page.click("#to-review")
    page.choose("#format", "mcap")
    assert "x>=0.3" in page.text("#command")
    subprocess.run(page.text("#command"), shell=True, check=True, cwd=tmp_path, env={"PATH": str(BIN)})
    assert sorted(int(path.stem[-6:]) for path in (tmp_path / "dataset").rglob("*.mcap")) == list(range(4, 12))


def test_a_click_on_the_odd_line_opens_its_take_at_that_moment(page, takes, publish):
    def moving(bump):
        def state(_, ts_ns):
            lift = bump * np.exp(-(((datasets.seconds_of(ts_ns) - 2) / 0.5) ** 2))
            return wire.arm_state(ts_ns, jnt_pos=motion(ts_ns) / 4 + lift)

        return stream("left_arm_state", state, 50, 4) + datasets.camera(hz=10, seconds=4)

    for number in range(6):
        write_episode(takes, moving(2 if number == 3 else number / 50), outcome="failure" if number == 3 else "success")
    url = publish()
    for size in (DESKTOP, TABLET):
        page.resize(size)
        page.open(url + "#screen=overview")
        until(lambda: page.text("#motion-note") == "· 6 takes" and page.texts(".u-over"), 90)
        assert page.texts("#parts h3") == ["left_arm · rad"] and len(page.texts(".chart small")) == 6
        page.look("overview_motion")
        pixels = page.pixels(".u-over").astype(int)
        rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 50)  # the failure's red
        box, top = page.box(".u-over"), rows.argmin()
        page.drag_through([{"x": box["left"] + int(columns[top]), "y": box["top"] + int(rows[top]) + 2}])
        page.expect("#episode-name", "episode_000004")
        assert page.seconds() == pytest.approx(2, abs=0.3)
