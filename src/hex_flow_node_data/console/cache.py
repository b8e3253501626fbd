"""What is known of each episode, kept in a hidden subfolder so that it is read and checked once."""

import hashlib
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from ..episodes.labels import Labels
from ..episodes.manifest import package_version
from ..quality.verdicts import Verdict
from .assets import to_json
from .outlook import Outlook

_SUBFOLDER = ".console"


@dataclass(frozen=True)
class Known:
    stamp: str  # the file's size and time of change; while they stand, it need not be opened
    fingerprint: str  # survives a copy, which the stamp does not
    duration_s: float
    cameras: list[str]
    is_recovered: bool
    recorded: Labels  # those of its manifest
    verdict: Verdict | None = None  # of the episode alone, before it is compared with others
    outlook: Outlook = field(default_factory=Outlook)
    checked_with: Any = None  # the labels that the verdict depends on


class Cache:
    """Whatever cannot be read or written here is only worked out again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / _SUBFOLDER
        self._version = package_version()

    def load(self, name: str) -> Known | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = orjson.loads(self._path(name).read_bytes())
            known = Known(**stored["known"] | {"outlook": Outlook(**stored["known"]["outlook"])})
            is_whole = known.verdict is None or set(known.verdict) >= Verdict.__required_keys__
            return known if is_whole and stored["version"] == self._version else None
        return None

    def store(self, name: str, known: Known) -> None:
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            if self._folder.is_symlink():
                return  # it may lead out of the folder
            scratch = self._folder / uuid.uuid4().hex
            scratch.write_bytes(to_json({"version": self._version, "known": known}))
            scratch.replace(self._path(name))

    def _path(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.json"
