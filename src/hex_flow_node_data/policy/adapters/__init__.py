"""The three kinds of policy, each as a function of an observation."""

import os
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ...errors import DataError

Policy = Callable[[Any], Any]  # it may also have `reset()`


def load_policy(source: str | PathLike[str], keys: Mapping[str, str] | None = None) -> Policy:
    """From FILE.py:NAME, MODULE:NAME, ws://HOST:PORT or a LeRobot checkpoint's folder."""
    text = os.fspath(source)
    if text.startswith(("ws://", "wss://")):
        from .openpi import OpenpiPolicy

        return OpenpiPolicy(text, keys or {})
    if keys:
        raise DataError(f"keys rename observations for a ws:// server, and the policy {text} is none")
    if (folder := Path(text).expanduser()).is_dir():
        from .lerobot import LeRobotPolicy

        return LeRobotPolicy(folder)
    home, _, name = text.rpartition(":")
    if not (home and name.isidentifier()):
        raise DataError(
            f"the policy {text!r} is not valid: expected FILE.py:NAME, MODULE:NAME, ws://HOST:PORT "
            "or the folder of a LeRobot checkpoint"
        )
    from .function import load_function

    return load_function(home, name)


def reset(policy: Policy) -> None:
    """Tells a policy with a memory that an episode begins."""
    if callable(method := getattr(policy, "reset", None)):
        method()
