"""The operator's keys, in a terminal that belongs to the recorder."""

from ...errors import DataError
from ...recording import commands
from ...recording.commands import Command
from ...recording.recorder import Recorder
from ...terminal import log

KEY_HELP = "[S] start/stop  [Y] success  [N] failure  [D] discard  [M] mark  [I] intervene"
_OUTCOMES = {"y": "success", "n": "failure"}


class RecordKeys:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._warned_at = 0  # the number of the refused start that the operator has been told of

    def press(self, key: str) -> None:
        key = key.lower()
        if (command := self._command(key)) is None:
            return
        recorder = self._recorder
        if key in "ynd" and recorder.start_was_refused and self._warned_at != recorder.starts:
            self._warned_at = recorder.starts
            log.warning("the start was refused, so nothing was recorded; press again to reach the take before")
            return
        try:
            reply = recorder.obey(command)
        except DataError as error:
            recorder.report(str(error))
            return
        if reply and command == commands.start():
            reply.exception()  # waits, so that the next key knows of a refusal, which the recorder reports itself

    def _command(self, key: str) -> Command | None:
        take = self._recorder.take
        if key == "s":
            return commands.stop() if take else commands.start()
        if outcome := _OUTCOMES.get(key):
            return commands.stop(outcome=outcome) if take else commands.label(outcome=outcome)
        if key == "i":
            return commands.intervene(not (take and take.labels.segments.intervening) or take.labels.segments.overruled)
        return {"d": commands.discard(), "m": commands.mark()}.get(key)
