"""The operator's keys, in a terminal that belongs to the recorder."""

from ..errors import DataError
from ..recording import commands
from ..recording.commands import Command
from ..recording.recorder import Recorder
from ..terminal import log

KEY_HELP = "[S] start/stop  [Y] success  [N] failure  [D] discard  [M] mark  [I] intervene"
_OUTCOMES = {"y": "success", "n": "failure"}


class RecordKeys:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._start_was_refused = False

    def press(self, key: str) -> None:
        key = key.lower()
        if (command := self._command(key)) is None:
            return
        refused, self._start_was_refused = self._start_was_refused, False
        if refused and key in "ynd" and not self._recorder.take:
            log.warning("the start was refused, so nothing was recorded; press again to reach the take before")
            return
        is_start = command == commands.start()
        try:
            reply = self._recorder.obey(command)
        except DataError as error:
            self._recorder.report(str(error))
            self._start_was_refused = is_start
            return
        if is_start and reply:  # the recorder reports a refusal itself
            self._start_was_refused = reply.exception() is not None

    def _command(self, key: str) -> Command | None:
        take = self._recorder.take
        if key == "s":
            return commands.stop() if take else commands.start()
        if outcome := _OUTCOMES.get(key):
            return commands.stop(outcome=outcome) if take else commands.label(outcome=outcome)
        if key == "i":
            return commands.intervene(not (take and take.labels.segments.intervening))
        return {"d": commands.discard(), "m": commands.mark()}.get(key)
