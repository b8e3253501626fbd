"""ROS 2 programs, run in a peer's Python."""

import subprocess
import sys
import textwrap

from hex_flow_node_data import Episode

from .desk import ROUTER, config
from .peers import LOOPBACK_MULTICAST, peer
from .processes import ROOT, Process, need

ENDPOINT = "tcp/127.0.0.1:7447"  # in a network of the test's own
# A program with a node of its own, as users have.
PRELUDE = """
import json, os, signal, sys, time
from hex_flow_node_data import record
from tests.support.ros_robot import *
rclpy.init()
node, folder = rclpy.create_node("program"), sys.argv[1]
def until(condition):
    while not condition():
        time.sleep(0.01)
def matched(publisher):
    until(publisher.get_subscription_count)
    time.sleep(0.3)  # a subscriber learns of the match a moment later, and nothing tells when
    return publisher
"""


class Ros:
    """A network and a /dev/shm of its own, since DDS scouts in both."""

    def __init__(self, distro, folder, before=()):
        """`before` is a command that every program runs under."""
        self.before = before
        self.distro, self.folder, self.bin = distro, folder, peer(distro) / "bin"
        need(subprocess.run(["unshare", "-nm", "true"]).returncode == 0, "network and mount namespaces")
        setup = f"{LOOPBACK_MULTICAST} && mount -t tmpfs shm /dev/shm && echo prepared && exec sleep 3600"
        self.processes = [Process("unshare", "-nm", "sh", "-c", setup)]
        self.processes[0].expect("prepared")

    def run(self, *command, **settings):
        enter = ("nsenter", "-t", self.processes[0].pid, "-n", "-m", *self.before)
        self.processes.append(Process(*enter, *command, PYTHONPATH=f"{ROOT}/src:{ROOT}", **settings))
        return self.processes[-1]

    def robot(self, *parts):
        robot = self.run(self.bin / "python", "-m", "tests.support.ros_robot", *parts)
        robot.expect("publishing")
        return robot

    def command(self, *arguments, **settings):
        return self.run(self.bin / "hex-flow-data", *arguments, **settings)

    def start(self, program, *arguments, **settings):
        text = PRELUDE + textwrap.dedent(program)
        return self.run(self.bin / "python", "-c", text, self.folder, *arguments, **settings)

    def record(self, program, *arguments, **settings):
        process = self.start(program, *arguments, **settings)
        assert process.wait() == 0, process.output
        return self.episode()

    def episode(self, number=1):
        return Episode(self.folder / f"episode_{number:06d}.mcap")

    def router(self):
        self.run(sys.executable, "-c", ROUTER, config("router", ENDPOINT)).expect("routing")

    def close(self):
        for process in reversed(self.processes):
            process.process.kill()  # rclpy catches SIGTERM, and a program that does not spin then goes on
            process.close()
