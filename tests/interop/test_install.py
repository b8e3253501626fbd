"""The ways in which people install the package."""

import shutil
import subprocess
import sys

import pytest

from hex_flow_node_data.messages.compression import Codecs
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import ROOT, environment, need


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, env=environment(), **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_runs_the_demo_from_another_folder_and_names_missing_extras(tmp_path, source):
    need(shutil.which("uv"), "uv")
    run("uv", "venv", "--python", sys.executable, tmp_path / "env", check=True)
    package = f"git+file://{ROOT}"
    if source == "wheel":
        run("uv", "build", "--wheel", "--out-dir", tmp_path, ROOT, check=True)
        (package,) = tmp_path.glob("*.whl")
    run("uv", "pip", "install", "--python", tmp_path / "env", package, check=True)
    command = tmp_path / "env/bin/hex-flow-data"
    demo = run(command, "demo", "--seconds", "1", "--port", "0", cwd=tmp_path)
    assert (demo.returncode, (tmp_path / "hex_record_data/episode_000001.mcap").exists()) == (0, True), demo
    assert run(command, "check", "hex_record_data", "--jobs", "1", cwd=tmp_path).stderr == ""
    export = run(command, "export", "hex_record_data", "set", "--format", "hdf5", cwd=tmp_path)
    assert (export.returncode, "pip install '.[export]'" in export.stderr) == (2, True), export
    check = run(command, "check", write_episode(tmp_path / "h264", desk_messages(), codecs=Codecs("h264")))
    assert (check.returncode, "pip install '.[video]'" in check.stderr) == (2, True), check
