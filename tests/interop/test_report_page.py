"""The report in a real browser, opened from disk."""

import os

import pytest

from tests.support.episodes import desk_messages, moving_state, stream, write_episode
from tests.support.peers import chromium, screenshot
from tests.support.processes import cli, until

HOSTILE = '</script><img src=x onerror="window.hacked=1"><b>&amp;%{x}'


@pytest.fixture
def page():
    with chromium() as page:
        yield page
        assert [entry for entry in page.get_log("browser") if entry["level"] == "SEVERE"] == []


def find(page, selector):
    return page.find_elements("css selector", selector)


def open_report(page, folder):
    assert cli("report", folder, "--out", folder / "page").code == 0
    page.get((folder / "page/index.html").as_uri())


def test_cameras_are_scrubbed_in_step_with_the_plots(page, tmp_path):
    write_episode(tmp_path, desk_messages(5, 2), task="stack cups", outcome="success")
    messages = desk_messages(5, 2)
    kept = [item for number, item in enumerate(messages) if not (200 < number < 230 or 800 < number < 805)]
    write_episode(tmp_path, kept, task="fold the towel", outcome="failure")
    open_report(page, tmp_path)
    assert "1 clean, 1 with warnings" in find(page, "#totals")[0].text
    until(lambda: all(image.get_property("naturalWidth") for image in find(page, "#episodes img")))
    screenshot(page, "report_overview")
    find(page, "#problems")[0].click()
    (row,) = [row for row in find(page, "#episodes tr") if row.is_displayed()]
    assert "fold the towel" in row.text and "gap" in row.text

    find(row, "a")[0].click()
    until(lambda: len(find(page, ".js-plotly-plot")) == 3)
    picture, cursor = find(page, "#cameras img")[0], find(page, ".cursor")[0]
    first, left = picture.get_attribute("src"), cursor.location["x"]
    page.execute_script("scrub.value = 3.02; scrub.oninput()")
    assert "frame 86 at 3.00 s" in find(page, "figcaption")[0].text
    assert picture.get_attribute("src") != first and cursor.location["x"] > left + 300
    screenshot(page, "report_episode")
    find(page, "#play")[0].click()
    until(lambda: float(find(page, "#scrub")[0].get_property("value")) > 3.2)


def test_task_text_and_topic_names_stay_text(page, tmp_path):
    messages = desk_messages() + stream(f"{HOSTILE}_arm_state", moving_state, 100, 1)
    write_episode(tmp_path, messages, task=HOSTILE, metadata={"__proto__": HOSTILE})
    open_report(page, tmp_path)
    assert find(page, "#episodes tr")[0].text.count(HOSTILE) == 2
    find(page, "#episodes a")[0].click()
    until(lambda: len(find(page, ".js-plotly-plot")) == 4)
    assert f"{HOSTILE}_arm_state" in [legend.get_property("textContent") for legend in find(page, ".legendtext")]
    assert page.execute_script("return window.hacked") is None and not find(page, "b, img[src=x]")


def test_500_episodes_load_no_plots_and_only_the_thumbnails_in_sight(page, tmp_path):
    first = write_episode(tmp_path, desk_messages(0.3))
    for number in range(2, 501):
        os.link(first, tmp_path / f"episode_{number:06d}.mcap")
    open_report(page, tmp_path)
    assert len(find(page, "#episodes tr")) == 500
    assert page.execute_script("return [...document.images].filter(image => image.naturalWidth).length") < 150
    assert len(find(page, "script")) == 2
    print("loaded in", page.execute_script("return performance.getEntriesByType('navigation')[0].duration"), "ms")
