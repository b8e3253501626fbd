"""The terminal's keys, on a recorder in this process."""

from hex_flow_node_data import Episode
from hex_flow_node_data.episodes.labels.places import read_labels
from hex_flow_node_data.nodes.desk.keys import RecordKeys
from hex_flow_node_data.recording import commands
from hex_flow_node_data.recording.recorder import Recorder
from hex_flow_node_data.settings.nodes import RecordSettings
from tests.recording.test_pipeline import stream_of
from tests.support import wire
from tests.support.processes import until


def test_the_terminal_takes_the_held_task_and_asks_twice_after_a_start_that_was_refused_elsewhere(tmp_path):
    recorder = Recorder(RecordSettings(record_path=(folder := tmp_path / "takes"), min_free_mb=0))
    recorder.add_stream(stream := stream_of("left_arm_state"))
    keys = RecordKeys(recorder)
    recorder.obey(commands.set_task("pour"))
    keys.press("s")
    recorder.put(stream, wire.arm_state(1))
    keys.press("y")
    path = recorder.last.result.done.result(30)
    assert (Episode(path).task, Episode(path).outcome) == ("pour", "success")

    folder.rename(tmp_path / "aside")
    folder.touch()  # so that no take can be opened
    assert recorder.obey(commands.start()).exception(30)
    folder.unlink()
    (tmp_path / "aside").rename(folder)
    keys.press("d")
    keys.press("n")
    until(lambda: read_labels(path) == {"outcome": "failure"})
    assert recorder.shut_down(commands.stop(), None) and path.exists()
