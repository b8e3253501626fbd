"""The ways in which people install the package."""

import re
import shutil
import subprocess
import sys
import urllib.request

import pytest

from hex_flow_node_data.bus.router import free_endpoint
from hex_flow_node_data.messages.images.compression import Codecs
from tests.support.episodes import desk_messages, write_episode
from tests.support.processes import ROOT, Process, environment, need


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, env=environment(), **options)


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_and_the_console_from_another_folder_and_names_missing_extras(tmp_path, source):
    need(shutil.which("uv"), "uv")
    run("uv", "venv", "--python", sys.executable, tmp_path / "env", check=True)
    url = f"git+file://{ROOT}"
    if source == "wheel":
        run("uv", "build", "--wheel", "--out-dir", tmp_path, ROOT, check=True)
        url = next(tmp_path.glob("*.whl")).as_uri()
    run("uv", "pip", "install", "--python", tmp_path / "env", url, check=True)
    command = tmp_path / "env/bin/hex-flow-data"
    demo = run(command, "demo", "--seconds", "1", "--port", "0", cwd=tmp_path)
    assert (demo.returncode, (tmp_path / "hex_record_data/episode_000001.mcap").exists()) == (0, True), demo
    assert run(command, "check", "hex_record_data", "--jobs", "1", cwd=tmp_path).stderr == ""
    export = run(command, "export", "hex_record_data", "set", "--format", "hdf5", cwd=tmp_path)
    assert (export.returncode, "pip install '.[export]'" in export.stderr) == (2, True), export
    check = run(command, "check", write_episode(tmp_path / "h264", desk_messages(), codecs=Codecs("h264")))
    assert (check.returncode, "pip install '.[video]'" in check.stderr) == (2, True), check

    run("uv", "pip", "install", "--python", tmp_path / "env", f"hex_flow_node_data[console] @ {url}", check=True)
    console = Process(command, "console", "hex_record_data", "--port", 0, cwd=tmp_path, ZENOH_CONNECT=free_endpoint())
    try:
        address = console.expect(r"http://\S+")[0]
        files = re.findall(r'(?:src|href)="([^"#:]+)"', fetch(address))
        assert len(files) > 2 and all(fetch(address + name) for name in files)
        assert "episode_000001" in fetch(f"{address}api/episodes")
    finally:
        console.close()
