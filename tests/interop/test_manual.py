"""Runs the manual's commands and examples as they are printed, in a network of their own."""

import os
import re
import shutil
import sys

import numpy as np
import pytest

from hex_flow_node_data import Samples
from tests.support.bags import robot_messages, write_bag
from tests.support.datasets import read_json
from tests.support.lerobot_sets import LATE_START, write_set
from tests.support.manual import PAGES, blocks
from tests.support.peers import Namespace, peer
from tests.support.processes import BIN, ROOT

# These install something, wait for a person, or need a robot or a server. Their features have tests of their own.
NOT_RUN = re.compile(
    r"venv|^\.ci|activate|^source |pip install|s3://|tcp/|ros2[ _]|zenoh\.|session\.|hex-flow-data-record|--topic-types"
    r"|hex-flow-data (console|view|launch)|hex-flow-data (demo|record) (?!.*--seconds)|record takes|^lerobot-train"
    r"|hex-flow-data run|push_policy|check pushes|info (attempts|rollouts)|export rollouts"
)


def runnable(block):
    """The command line that runs it, if any of it can run here."""
    if block.language == "python":
        return None if NOT_RUN.search(block.text) else (sys.executable, "-c", block.text)
    commands = [command for command in block.commands if not NOT_RUN.search(command)]
    return ("bash", "-ec", "\n".join(commands)) if commands else None


GUIDES = ("tutorial.md", "first-set.md", "own-sensor.md", "week.md", "architecture.md")
OTHER_PAGES = [name for name in PAGES if name not in GUIDES and any(map(runnable, blocks(name)))]


class Reader:
    """Someone who follows a page in one folder."""

    def __init__(self, folder):
        self.folder, self.network = folder, Namespace()
        (folder / "example").symlink_to(ROOT / "example")
        self.settings = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": folder, "HF_HUB_OFFLINE": 1}

    def run(self, *command):
        process = self.network.run("env", "-C", self.folder, *command, **self.settings)
        assert process.wait(300) == 0, (command, process.output[-3000:])
        print(command[-1], process.output, sep="\n")  # pytest -s shows the output that the manual quotes
        return process.output

    def follow(self, page):
        outputs = []
        for block in blocks(page):
            if block.file_name:
                (self.folder / block.file_name).write_text(block.text)
            elif command := runnable(block):
                outputs.append(self.run(*command))
        assert outputs, f"nothing of {page} was run"
        return "\n".join(outputs)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    reader = Reader(tmp_path_factory.mktemp("tutorial"))
    (reader.folder / "lerobot").symlink_to(peer("lerobot"))
    try:
        yield reader.folder, reader.follow("first-set.md")
    finally:
        reader.network.close()


@pytest.fixture
def reader(tutorial, tmp_path):
    """With the folders that the pages speak of."""
    takes = tutorial[0] / "takes"
    shutil.copytree(takes, tmp_path / "takes")
    for day, numbers in (("monday", "12"), ("tuesday", "34")):
        shutil.copytree(takes, tmp_path / "week" / day, ignore=shutil.ignore_patterns(f"*0[!{numbers}].*"))
        (tmp_path / day).symlink_to(tmp_path / "week" / day)
    (tmp_path / "cut.mcap").write_bytes((takes / "episode_000001.mcap").read_bytes()[:1_000_000])
    write_bag(tmp_path / "run_01", robot_messages())
    write_set(tmp_path / "so101_set", LATE_START, lengths=(120, 110))
    reader = Reader(tmp_path)
    yield reader
    reader.network.close()


def test_the_first_set_leads_from_the_demo_to_two_trained_policies(tutorial):
    folder, output = tutorial
    assert len(Samples(folder / "takes")) == read_json(folder / "demo_set/meta/info.json")["total_frames"] > 800
    assert (folder / "trained/checkpoints/last/pretrained_model/model.safetensors").exists()
    assert len(re.findall(r" loss:\d", output)) == 4
    learnt, still = map(float, re.findall(r"off by ([\d.]+) rad", output))
    assert learnt < still / 2


def test_a_new_sensor_reaches_a_set(reader):
    reader.follow("own-sensor.md")
    features = read_json(reader.folder / "force_set/meta/info.json")["features"]
    assert features["observation.force"]["shape"] == [3]


def test_a_week_grows_one_set(reader):
    reader.follow("week.md")
    sizes = [len(read_json(reader.folder / f"cups_{part}/export.json")["episodes"]) for part in ("set", "train", "val")]
    assert sizes == [4, 3, 1]


@pytest.mark.parametrize("page", OTHER_PAGES)
def test_a_page_runs(reader, page):
    assert "Traceback" not in reader.follow(page)


def test_the_architecture_page_adds_a_format_and_a_check(reader):
    package = reader.folder / "src/hex_flow_node_data"
    shutil.copytree(ROOT / "src", package.parent)
    reader.settings["PYTHONPATH"] = package.parent
    new_format, new_check = blocks("architecture.md")
    (reader.folder / new_format.file_name).write_text(new_format.text)
    additions = {
        "exporting/formats/__init__.py": 'from .csv import Csv\nFORMATS["csv"] = Csv',
        "quality/checks/content.py": new_check.text.replace("> 40", "> 0.5"),  # the demo's arms are weak
        "quality/check.py": "_PUBLISHER_CHECKS += (content.check_effort,)",
    }
    for name, text in additions.items():
        (package / name).write_text(f"{(package / name).read_text()}\n{text}\n")
    reader.run("hex-flow-data", "export", "week/monday", "set", "--format", "csv")
    reader.run("hex-flow-data", "export", "week", "set", "--append")
    rows = np.loadtxt(reader.folder / "set/episode_000003.csv", delimiter=",", skiprows=1)
    last = Samples(reader.folder / "takes/episode_000004.mcap")
    assert len(rows) == len(last) and np.allclose(rows[5], np.r_[last[5]["observation.state"], last[5]["action"]])
    assert "effort is above" in reader.run("hex-flow-data", "check", "takes")
