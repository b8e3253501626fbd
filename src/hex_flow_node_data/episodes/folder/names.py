"""A folder of episodes: names, numbers, and moves that never overwrite."""

import fcntl
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import DataError

PARTIAL = ".partial"
DISCARDED = "discarded"
DAMAGED = "damaged"
ASIDE = (DISCARDED, DAMAGED)  # their episodes keep their numbers

_NUMBER = re.compile(r"episode_(\d+)\.")


def episode_name(number: int) -> str:
    return f"episode_{number:06d}.mcap"


def number_of(name: str) -> int | None:
    return int(match.group(1)) if (match := _NUMBER.match(name)) else None


def stem_of(path: Path) -> str:
    return path.name.removesuffix(PARTIAL).removesuffix(".mcap")


def natural_order(name: str) -> list[int | str]:
    """A sort key under which 10 follows 9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def is_episode_name(name: str) -> bool:
    return name.endswith(".mcap") and not name.startswith(".")  # macOS leaves ._ twins on shared disks


def episode_paths(path: Path, *, allow_empty: bool = False) -> list[Path]:
    """The file itself, or a folder's finished episodes in order."""
    if not path.is_dir():
        if not path.exists():
            raise DataError(f"{path} does not exist")
        return [path]
    names = sorted(filter(is_episode_name, os.listdir(path)), key=natural_order)
    if not names and not allow_empty:
        advice = "; hex-flow-data recover restores its unfinished ones" if unfinished_paths(path) else ""
        raise DataError(f"{path} holds no episode (*.mcap){advice}")
    return [path / name for name in names]


def unfinished_paths(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(f"*.mcap{PARTIAL}") if not path.name.startswith("."))


def ensure_writable(folder: Path, title: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise DataError(f"{title} {folder} cannot be written to: {cause}") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other recorders and commands out while names in the folder change."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder; exclusive creation still protects the files
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def hold(descriptor: int) -> bool:
    """Marks a file as in use until it is closed or the process dies. False if another holds it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # a file system without locks
    return True


def highest_number(folder: Path) -> int:
    names = os.listdir(folder)
    for aside in ASIDE:
        with suppress(FileNotFoundError, NotADirectoryError):
            names += os.listdir(folder / aside)
    return max((number_of(name) or 0 for name in names), default=0)


def claim_next(folder: Path, start_count: int = 0) -> tuple[Path, int]:
    """Creates and holds the next episode's `.partial` file. Returns its path and descriptor."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        for number in itertools.count(max(start_count, highest_number(folder)) + 1):
            path = folder / (episode_name(number) + PARTIAL)
            with suppress(FileExistsError):
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
                break
        hold(descriptor)
    return path, descriptor


def free_name(path: Path) -> Path:
    """The path, or a variation of it that no file has."""
    stem = stem_of(path)
    variations = (path.with_name(f"{stem}.{copy}{path.name[len(stem) :]}") for copy in itertools.count(2))
    return next(option for option in itertools.chain([path], variations) if not os.path.lexists(option))


def move(source: Path, target: Path) -> Path:
    """Moves a file to `target`, or beside it if that name is taken."""
    target.parent.mkdir(exist_ok=True)
    with locked(source.parent):
        target = free_name(target)
        source.rename(target)
    return target


def sync_folder(folder: Path) -> None:
    """Makes new names survive a power loss, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
