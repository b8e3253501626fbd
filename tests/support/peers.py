"""Outside programs, as .ci/peers installs them."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from .processes import Process, need, until

PEERS = Path(os.environ.get("HEX_PEERS", Path.home() / ".cache/hex-flow-peers"))
LOOPBACK_MULTICAST = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo"


def peer(name):
    need((PEERS / name / ".recipe").exists(), f"the peer {name}: run .ci/peers {name}")
    return PEERS / name


def run_python(name, program, *arguments, **environment):
    """Runs a program's text in a peer's interpreter, and returns what it printed."""
    command = [peer(name) / "bin/python", "-c", program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout


def train_act(dataset, tmp_path):
    """A few steps of a small ACT, by LeRobot's own command."""
    options = {
        "dataset.repo_id": "local/x",
        "dataset.root": dataset,
        "dataset.video_backend": "pyav",
        "policy.type": "act",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "trackio.enable": "false",
        "policy.pretrained_backbone_weights": "null",
        "policy.dim_model": 64,
        "policy.dim_feedforward": 64,
        "output_dir": tmp_path / "trained",
        **{"steps": 3, "log_freq": 1, "batch_size": 2, "num_workers": 0},
    }
    command = [peer("lerobot") / "bin/lerobot-train", *(f"--{name}={value}" for name, value in options.items())]
    trainer = Process(*command, HF_HOME=tmp_path / "cache", HF_HUB_OFFLINE=1, WANDB_MODE="disabled")
    assert trainer.wait(300) == 0, trainer.output[-3000:]
    assert len(re.findall(r" loss:\d", trainer.output)) == 3
    assert list(tmp_path.glob("trained/checkpoints/*/pretrained_model/model.safetensors"))


class Namespace:
    """A network of its own, for programs that scout by multicast."""

    def __init__(self, setup=LOOPBACK_MULTICAST):
        need(shutil.which("ip") and subprocess.run(["unshare", "-n", "true"]).returncode == 0, "network namespaces")
        self._processes = [Process("unshare", "-n", "sh", "-c", f"{setup} && echo prepared && exec sleep 3600")]
        self._processes[0].expect("prepared")

    def run(self, *command, **options):
        self._processes.append(Process("nsenter", "-t", self._processes[0].pid, "-n", *command, **options))
        return self._processes[-1]

    def close(self):
        for process in reversed(self._processes):
            process.close()


@contextlib.contextmanager
def chromium(webgl=True, host="127.0.0.1"):
    """WebGL is drawn by the CPU, which also makes every other page several times slower."""
    from selenium import webdriver

    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(browser and driver, "chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    flags = "headless window-size=1400,900 disable-quic no-proxy-server"
    flags += " use-angle=swiftshader enable-unsafe-swiftshader" if webgl else " disable-gpu disable-software-rasterizer"
    flags += " no-first-run disable-background-networking disable-component-update disable-sync"
    for flag in flags.split() + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {host}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as page:
        yield page


def screenshot(page, name):
    """Kept in HEX_SCREENSHOTS, if that is set, for a person to look at."""
    if folder := os.environ.get("HEX_SCREENSHOTS"):
        until(lambda: page.save_screenshot(f"{folder}/{name}.png"))
