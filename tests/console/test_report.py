import json
import os

import fsspec

from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import cli


def test_a_report_replaces_an_earlier_one_but_no_other_folder(episode_path, tmp_path):
    for _ in range(2):
        assert cli("report", episode_path, "--out", tmp_path / "page").code == 0
    assert {"index.html", "uPlot.iife.js", "0.js", "0.jpg"} <= {path.name for path in (tmp_path / "page").rglob("*")}
    assert cli("report", episode_path, "--out", episode_path.parent).is_refusal("holds other files")


def test_a_report_takes_several_folders_a_url_and_a_broken_file(tmp_path):
    for day in ("monday", os.fsdecode(b"tuesday \xff")):
        path = write_episode(tmp_path / day, desk_messages(0.3))
    path.with_name("episode_000002.mcap").write_bytes(b"junk")
    memory = fsspec.filesystem("memory")
    memory.pipe(f"{tmp_path}/far/episode_000001.mcap", path.read_bytes())
    paths = (tmp_path / "monday", path.parent, f"memory://{tmp_path}/far")
    assert cli("report", *paths, "--out", tmp_path / "page", "--jobs", 1).code == 0
    script = (tmp_path / "page/report.js").read_text()
    rows = json.loads(json.loads(script[script.index("(") + 1 : script.rindex(")")]))["listing"]["episodes"]
    assert [row["error"] is None for row in rows] == [True, True, False, True]
    assert len({row["name"] for row in rows}) == 4 and rows[2]["verdict"] == "unfit"
