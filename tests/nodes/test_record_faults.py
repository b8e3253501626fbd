"""Each fault strikes a real recorder process. Only a slow disk is imitated, by delaying its system calls."""

import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.recovery.repair import recover
from tests.support import wire
from tests.support.desk import File
from tests.support.processes import need, until

FRAME = wire.image(1, wire.depths(0, 640, 480))  # noise, so 600 kB stay 600 kB


def slowed(call, seconds):
    return f"import os, time\ncall = os.{call}\nos.{call} = lambda *a: (time.sleep({seconds}), call(*a))[1]"


def stalled_while(path):
    return f"""
import os, time
write = os.write
def stalled(*arguments):
    while os.path.exists({str(path)!r}):
        time.sleep(0.01)
    return write(*arguments)
os.write = stalled
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_leaves_a_whole_file(desk, number):
    node = desk.recorder()
    desk.toggle(True)
    for index in range(30):
        desk.put("left_arm_state", wire.arm_state(index))
        desk.put("head_depth", FRAME)
    assert desk.ask(op="label", note="all sent")["ok"]
    started = time.monotonic()
    assert node.stop(number) == 0
    assert time.monotonic() - started < 3
    file = desk.episode()
    assert (file.stamps(), len(file.messages["head_depth"]), file.manifest["ended"]) == (list(range(30)), 30, "signal")


def test_a_signal_with_a_large_backlog_keeps_the_states_and_counts_the_rest(desk):
    slow_codec = """
import os, time
from hex_flow_node_data.messages.images import png
encode = png.encode
png.encode = lambda pixels, compress: (time.sleep(0.3 if compress else 0.03), encode(pixels, compress=compress))[1]
os.cpu_count = lambda: 2
"""
    node = desk.recorder(patch=slow_codec)
    flat = np.full((48, 64), 700, np.uint16)
    desk.toggle(True)
    for index in range(500):
        desk.put("head_depth", wire.image(index, flat))
        desk.put("left_arm_state", wire.arm_state(index))
    desk.ask(op="label", note="all sent")
    started = time.monotonic()
    assert node.stop() == 0
    assert time.monotonic() - started < 3
    file = desk.episode()
    assert file.stamps() == list(range(500))
    assert file.adds_up()
    assert file.counts["head_depth"]["received"] == 500 > file.counts["head_depth"]["dropped"] > 0
    assert len(file.messages["head_depth"][0].data) < flat.nbytes < len(file.messages["head_depth"][-1].data)
    assert np.array_equal(Episode(file.path).images("head_depth")[-1], flat)


def test_a_signal_on_a_slow_disk_keeps_the_states_and_leaves_a_whole_file(desk):
    slow_disk = """
import os, time
write = os.write
os.write = lambda descriptor, data: (time.sleep(len(data) / 5e6), write(descriptor, data))[1]
"""
    node = desk.recorder(patch=slow_disk, DEPTH_CODEC="raw")
    desk.toggle(True)
    for _ in range(80):
        desk.put("head_depth", FRAME)
    partial = desk.folder / "episode_000001.mcap.partial"
    until(lambda: partial.exists() and partial.stat().st_size > 4 * len(FRAME))
    for index in range(50):
        desk.put("left_arm_state", wire.arm_state(index))
    desk.ask(op="label", note="all sent")
    assert node.stop() == 0
    file = desk.episode()
    assert (file.stamps(), file.adds_up()) == (list(range(50)), True)
    assert file.counts["head_depth"]["dropped"] > 0


def test_a_kill_or_a_power_loss_costs_only_the_last_moments(desk, tmp_path):
    noting_syncs = """
import os, stat
fsync = os.fsync
def noted(descriptor):
    before = os.fstat(descriptor)
    fsync(descriptor)
    if stat.S_ISREG(before.st_mode):
        os.write(1, b"synced %d\\n" % before.st_size)
os.fsync = noted
"""
    node = desk.recorder(patch=noting_syncs)
    desk.toggle(True)
    node.expect("recording")
    sent, stop = desk.keep_sending("left_arm_state", wire.arm_state, 5)
    frames_sent, stop_frames = desk.keep_sending("head_color", lambda number: wire.image(number, wire.picture(0)), 30)
    until(lambda: len(sent) >= 13)
    killed = time.monotonic()
    node.stop(signal.SIGKILL)
    stop.set(), stop_frames.set()
    partial = desk.folder / "episode_000001.mcap.partial"
    data = partial.read_bytes()

    after_power_loss = tmp_path / "cut.mcap"
    synced = int(re.findall(r"synced (\d+)", node.output)[-1])
    after_power_loss.write_bytes(data[:synced].ljust(len(data), b"\0"))
    assert recover(after_power_loss).messages >= sum(when < killed - 1.5 for when in sent + frames_sent)

    desk.recorder().expect("recovered")
    file = desk.episode()
    assert file.stamps() == list(range(len(file.stamps())))
    assert len(file.stamps()) >= sum(when < killed - 0.5 for when in sent)
    assert len(file.messages["head_color"]) >= sum(when < killed - 0.5 for when in frames_sent)
    assert file.manifest["ended"] == "recovered"
    assert (desk.folder / "damaged" / partial.name).read_bytes() == data


def test_a_live_recorders_file_is_never_recovered(desk):
    desk.recorder().expect("ready")
    desk.toggle(True)
    desk.put("left_arm_state", wire.arm_state(0))
    partial = desk.folder / "episode_000001.mcap.partial"
    until(partial.exists)
    (desk.folder / "episode_000009.mcap.partial").touch()
    desk.recorder(HEX_FLOW_REMAP={"other_state": "other"}).expect("episode_000009.mcap.partial: holds no")
    assert recover(partial).status == "in_use"
    desk.toggle(False)
    assert desk.episode().manifest["ended"] == "stopped"


def on_small_disk(desk, **settings):
    """A recorder whose folder is a real 8 MB file system."""
    need(subprocess.run("unshare -rm mount -t tmpfs disk /tmp", shell=True).returncode == 0, "mount namespaces")
    desk.folder.mkdir()
    mount = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m disk "$RECORD_PATH" && exec "$@"', "sh")
    node = desk.recorder(before=mount, **settings)
    desk.folder = Path(f"/proc/{node.pid}/root{desk.folder}")
    return node


def records_again(desk):
    reply = desk.ask(op="start")
    desk.put("left_arm_state", wire.arm_state(99))
    desk.toggle(False)
    return desk.episode(reply["episode"]).stamps()[-1] == 99


def test_low_disk_ends_a_take_and_refuses_the_next_until_there_is_room(desk):
    node = on_small_disk(desk, MIN_FREE_MB=4)
    desk.toggle(True)
    desk.put("left_arm_state", wire.arm_state(1))
    node.expect("recording")
    (desk.folder / "filler").write_bytes(bytes(5 * 2**20))
    file = desk.episode()
    assert (file.stamps(), file.manifest["ended"]) == ([1], "disk_full")
    assert "MIN_FREE_MB=4" in file.manifest["reason"]
    node.expect("has ended: only 3 MB")
    assert "MIN_FREE_MB" in desk.ask(op="start")["error"]
    (desk.folder / "filler").unlink()
    assert records_again(desk)


def test_a_full_disk_ends_the_take_and_keeps_what_was_written(desk):
    node = on_small_disk(desk, MIN_FREE_MB=0)
    (desk.folder / "filler").write_bytes(bytes(6 * 2**20))
    desk.toggle(True)
    _, stop = desk.keep_sending("head_depth", lambda _: FRAME, 10)
    node.expect("has ended: writing failed: No space left")
    stop.set()
    assert "No space left" in desk.ask(op="start")["error"]
    (desk.folder / "filler").unlink()
    file = desk.episode()
    assert (file.manifest["ended"], file.adds_up()) == ("disk_full", True)
    assert len(file.messages["head_depth"]) >= 3
    assert records_again(desk)


def test_a_write_error_ends_the_take_and_the_node_lives_on(desk):
    need(hasattr(resource, "prlimit"), "prlimit")
    node = desk.recorder()
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (2**21, resource.RLIM_INFINITY))
    desk.toggle(True)
    _, stop = desk.keep_sending("head_depth", lambda _: FRAME, 10)
    node.expect("has ended: writing failed: File too large")
    stop.set()
    assert records_again(desk)
    assert len(Episode(desk.folder / "episode_000001.mcap.partial").images("head_depth")) >= 1
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert desk.episode().manifest["ended"] == "io_error"


def test_a_stalled_disk_sheds_images_but_no_state_and_no_toggle(desk, tmp_path):
    node = desk.recorder(patch=stalled_while(tmp_path / "stall"), QUEUE_MB=8)
    desk.ask(op="start")
    (tmp_path / "stall").touch()
    before = psutil.Process(node.pid).memory_info().rss
    for number in range(400):
        desk.put("head_depth", FRAME)
        desk.put("left_arm_state", wire.arm_state(number))
    desk.toggle(False)
    assert desk.ask(op="stop")["error"] == "no take is running"
    assert psutil.Process(node.pid).memory_info().rss - before < 100 * 2**20  # of 235 MB sent
    (tmp_path / "stall").unlink()
    file = desk.episode()
    counts = file.counts["head_depth"]
    assert (file.stamps(), counts["received"], file.adds_up()) == (list(range(400)), 400, True)
    assert counts["dropped"] > 300
    node.expect(rf"head_depth +400 +{counts['written']} +{counts['dropped']} +0")


def test_a_take_goes_on_after_the_router_restarts(desk):
    node = desk.recorder()
    desk.toggle(True)
    desk.put("left_arm_state", wire.arm_state(0))
    desk.ask(op="label", note="received")
    desk.router.stop(signal.SIGKILL)
    node.expect("lost the Zenoh router")
    desk.start_router()
    node.expect("connected to the Zenoh router", 5)
    desk.connect()
    desk.put("left_arm_state", wire.arm_state(1))
    desk.toggle(False)
    assert desk.episode().stamps() == [0, 1]


def test_stop_then_start_has_no_gap_while_closing_is_slow_in_a_full_folder(desk):
    desk.folder.mkdir()
    for number in range(1, 10_001):
        os.close(os.open(desk.folder / f"episode_{number:06d}.mcap", os.O_CREAT))
    desk.recorder(patch=slowed("fsync", 2))
    desk.toggle(True)
    for number in range(300):
        if number in (100, 200):
            desk.toggle(False)
            desk.toggle(True)
        desk.put("left_arm_state", wire.arm_state(number))
    desk.toggle(False)
    assert desk.ask(op="start")["episode"] == 10_004
    assert not (desk.folder / "episode_010003.mcap").exists(), "the start waited for the closing"
    assert [desk.episode(10_001 + n).stamps() for n in range(3)] == np.arange(300).reshape(3, 100).tolist()


def test_silent_topics_are_named_within_two_seconds(desk):
    node = desk.recorder(["left_arm_state", "head_color"])
    sent, stop = desk.keep_sending("left_arm_state", wire.arm_state, 50)
    until(lambda: sent)
    desk.toggle(True)
    node.expect("silent for over a second: head_color\n", 2)
    stop.set()
    node.expect("silent for over a second: left_arm_state\n", 2)
    node.stop()
    assert File(desk.folder / "episode_000001.mcap").counts["head_color"]["received"] == 0
