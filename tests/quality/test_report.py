from tests.support.processes import cli


def test_a_report_replaces_an_earlier_one_but_no_other_folder(episode_path, tmp_path):
    for _ in range(2):
        assert cli("report", episode_path, "--out", tmp_path / "page").code == 0
    assert {"index.html", "uPlot.iife.js", "0.js", "0.jpg"} <= {path.name for path in (tmp_path / "page").rglob("*")}
    assert cli("report", episode_path, "--out", episode_path.parent).is_refusal("holds other files")
