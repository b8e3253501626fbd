"""The policy in a process of its own, where it may compute, hang or crash without holding up a command."""

import ctypes
import os
import pickle
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from ..arrays import Floats
from ..errors import DataError, explain
from ..jobs.own_process import give_way, keep_freed_memory
from .adapters import Policy, load_policy, reset
from .answers import whole_chunk
from .chunks import Link
from .observation import Snapshot

_PR_SET_PDEATHSIG = 1
_SOCKET_BYTES = 4 * 2**20  # a few frames, as far as the kernel allows


class Answer(NamedTuple):
    chunk: Floats
    link: Link | None


class Worker:
    """The node's end. A future's exception is a DataError that says what the policy did."""

    def __init__(self, source: str, keys: Mapping[str, str], owners: Sequence[str]) -> None:
        """`owners` has the command topic of each column of the action. Call it on the main thread."""
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self._pipe = _Pipe(ours)
        self._caller = ThreadPoolExecutor(1, "policy")
        self.loaded = self._caller.submit(self._call, (source, dict(keys), list(owners)))

    def ask(self, take_snapshot: Callable[[], Snapshot], *, afresh: bool) -> Future[Answer]:
        """With `afresh`, the policy is reset first."""

        def answer() -> Answer:
            if afresh:
                self._call(None)
            snapshot = take_snapshot()
            return Answer(self._call(snapshot), snapshot.link)

        return self._caller.submit(answer)

    @property
    def death(self) -> str | None:
        if (code := self._process.poll()) is None:
            return None
        return "the policy " + (f"was killed by signal {-code}" if code < 0 else f"exited with code {code}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _call(self, request: object) -> Any:
        try:
            self._pipe.send(request)
            reply = self._pipe.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.wait()
            raise DataError(self.death) from None
        if isinstance(reply, DataError):
            raise reply
        return reply


class _Pipe:
    """Pickles straight to and from the socket, which copies a frame less often than multiprocessing does."""

    def __init__(self, end: socket.socket) -> None:
        self._reading: BinaryIO = end.makefile("rb")
        self._writing: BinaryIO = end.makefile("wb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._writing, pickle.HIGHEST_PROTOCOL)
        self._writing.flush()

    def receive(self) -> Any:
        return pickle.load(self._reading)


def _serve(pipe: _Pipe) -> None:
    """The first request names the policy. Each later one is a snapshot, or None for a reset."""
    source, keys, owners = pipe.receive()
    policy: Policy | None = None

    def load() -> None:
        nonlocal policy
        policy = load_policy(source, keys)

    def answer(snapshot: Snapshot | None) -> Floats | None:
        assert policy is not None
        if snapshot is None:
            reset(policy)
            return None
        return whole_chunk(policy(snapshot.decoded()), owners)

    pipe.send(_result_of(load))
    while True:
        pipe.send(_result_of(answer, pipe.receive()))


def _result_of(work: Callable[..., object], *arguments: object) -> object:
    try:
        return work(*arguments)
    except DataError as error:
        return DataError(str(error))
    except Exception as error:  # in the user's own code, so its place matters
        traceback.print_exc()
        return DataError(f"the policy raised {explain(error)}")


def _main() -> None:
    # The node ends this process once it has sent its hold, and the kernel does if the node is killed.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    give_way()
    keep_freed_memory()
    end = socket.socket(fileno=int(sys.argv.pop()))
    os.set_inheritable(end.fileno(), False)
    with suppress(EOFError, BrokenPipeError):
        _serve(_Pipe(end))


if __name__ == "__main__":
    _main()
