"""Makes a whole file out of a cut or damaged one. The original is always kept.

At every step the take has a name under which commands find it, so recovery may itself be killed and run again.
"""

import os
import shutil
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ...errors import DataError
from ..folder.names import DAMAGED, PARTIAL, free_name, hold, locked, move, sync_folder
from ..labels import edits
from ..labels.file import LabelFile
from ..labels.places import home_of, labels_path, labels_paths, read_file, store
from ..mcap.index import Index, summary_bytes
from ..mcap.records import MAGIC
from ..mcap.scanner import Contents, scan
from ..mcap.source import FileSource
from ..writer import all_or_nothing, create, raise_write_error
from .salvage import losses_of, message_count, salvage, seconds_in

_SCRATCH = ".recovering"


@dataclass(frozen=True)
class Recovery:
    source: Path
    status: Literal["recovered", "whole", "in_use", "gone", "empty"]  # `lines` says what each means
    path: Path | None = None
    original: Path | None = None  # where the damaged file is now
    messages: int = 0
    losses: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        headline = {
            "whole": "is whole; nothing to do",
            "in_use": "is being written by a running recorder; left alone",
            "gone": "has been finished, discarded or moved meanwhile",
            "empty": f"holds no whole message; the original is {self.original}",
            "recovered": f"recovered {self.messages} messages into {self.path}; the original is {self.original}",
        }[self.status]
        return [f"{self.source.name}: {headline}", *(f"  lost: {loss}" for loss in self.losses)]


def recover(path: Path, out: Path | None = None) -> Recovery:
    """Without `out` the result takes the file's place, and the original moves to `damaged/`."""
    try:
        with open(path, "rb") as holder, closing(FileSource(path)) as source:
            with locked(path.parent):  # a recorder creates and holds its file under this lock
                if not hold(holder.fileno()):
                    return Recovery(path, "in_use")
                if not os.path.samestat(os.fstat(holder.fileno()), path.stat()):
                    return Recovery(path, "gone")
            return _recover(source, out)
    except FileNotFoundError:
        if os.path.lexists(path):
            raise
        return Recovery(path, "gone")


def uncover_hidden(folder: Path) -> list[Path]:
    """Names the whole copies whose originals are gone. An earlier release, if killed, could leave one."""
    uncovered = []
    for scratch in sorted(folder.glob(f".*{_SCRATCH}")):
        target = folder / scratch.name[1:].removesuffix(_SCRATCH)
        names = (target, target.with_name(target.name + PARTIAL))
        if any(map(os.path.lexists, names)) or not any((folder / DAMAGED / name.name).exists() for name in names):
            continue
        with suppress(FileNotFoundError), closing(FileSource(scratch)) as source:
            if _reads_back(source, scan(source).counts.total()):
                uncovered.append(move(scratch, target))
    return uncovered


def _recover(source: FileSource, out: Path | None) -> Recovery:
    path, found = source.path, scan(source)
    is_partial = path.name.endswith(PARTIAL)
    if not found.blocks and not MAGIC.startswith(source.read(0, len(MAGIC))) and not is_partial:
        raise DataError(f"{path} is not an MCAP file")
    losses = losses_of(found)
    if not losses and not is_partial and _reads_back(source, found.counts.total()):
        whole = path if out else _finish_labels(path, seconds_in(found))
        return Recovery(path, "whole", whole, messages=message_count(found))
    if not found.blocks:
        original = path if out else move(path, path.parent / DAMAGED / path.name)
        return Recovery(path, "empty", original=original, losses=losses)

    folder = out or path.parent
    folder.mkdir(parents=True, exist_ok=True)
    name = path.name.removesuffix(PARTIAL)
    with all_or_nothing(create(folder / f".{name}{_SCRATCH}")) as output:
        losses = salvage(source, found, output)
        raise_write_error(output)
        with closing(FileSource(output.path)) as copy:
            if not _reads_back(copy, found.counts.total()):
                raise DataError(f"the recovered copy of {path} does not read back; the original is unchanged")
    try:
        with output.path.open("rb") as holder:
            hold(holder.fileno())  # keeps other recoveries off it while it has the `.partial` name
            if out:
                original, result = path, _name(output.path, out / name, labels_of=path)
            else:
                original, result = _swap(path, output.path), path
            result = _finish_labels(result, seconds_in(found), _lost_lead_s(source, found))
            if result.name.endswith(PARTIAL):  # last, so that a recorder that starts would still take it up
                result = _name(result, folder / name, labels_of=result)
    finally:
        output.path.unlink(missing_ok=True)
    return Recovery(path, "recovered", result, original, message_count(found), losses)


def _reads_back(source: FileSource, count: int) -> bool:
    """Whether the index leads to every message."""
    try:
        index = Index(source.path, source)
        indexed = sum(len(part.data) for _, part in index.payloads_in_file_order(list(index.contents.counts)))
    except DataError:
        return False
    intact = index.contents.finished and summary_bytes(source) is not None
    return intact and indexed == index.contents.counts.total() == count


def _swap(path: Path, copy: Path) -> Path:
    """Gives the original a second name in `damaged/`, which it returns, and then puts the copy in its place."""
    aside = path.parent / DAMAGED / path.name
    aside.parent.mkdir(exist_ok=True)
    with locked(path.parent):
        if not (aside.exists() and aside.samefile(path)):  # else a recovery was killed just here
            aside = free_name(aside)
            try:
                os.link(path.resolve(), aside)
            except OSError:  # FAT has no links
                with path.open("rb") as original, aside.open("xb") as kept:
                    shutil.copyfileobj(original, kept)
                    kept.flush()
                    os.fsync(kept.fileno())
        sync_folder(aside.parent)
        if path.is_symlink():  # the copy will no longer lead to the labels that the link shares
            _copy_labels(path, path)
        copy.replace(path)
    sync_folder(path.parent)
    return aside


def _name(file: Path, wanted: Path, labels_of: Path) -> Path:
    result = move(file, wanted)
    if labels_path(result) != labels_path(labels_of) and not labels_path(result).exists():
        _copy_labels(labels_of, result)
    sync_folder(result.parent)
    return result


def _copy_labels(episode: Path, to: Path) -> None:
    if (file := labels_paths(episode)[-1]).exists():
        store(labels_path(to), file.read_bytes())


def _lost_lead_s(source: FileSource, found: Contents) -> float:
    """How much later the episode starts now. Only the summary of a finished file can tell."""
    with suppress(DataError):
        if found.statistics:
            return (min(block.start_ns for block in found.blocks) - Index(source.path, source).start_ns) / 1e9
    return 0.0


def _finish_labels(episode: Path, duration_s: float, lost_lead_s: float = 0.0) -> Path:
    """Does what its recorder had been told to do at the end, and keeps trims and segments on their messages."""
    file = LabelFile()
    with suppress(DataError):  # whoever reads the labels reports it
        file = read_file(labels_path(episode))
    if not (file.unfinished or (lost_lead_s > 0 and file.labels)):
        return episode
    with (home := home_of(episode)).locked():
        file = home.read()
        settled = file.settled(duration_s, max(lost_lead_s, 0.0))
        is_unwanted = bool(file.unfinished and file.unfinished.discard) and not home.is_discarded
        # The wish to discard stays on the disk until it has been done.
        home.write(replace(settled, unfinished=file.unfinished if is_unwanted else None))
    return edits.discard(episode) if is_unwanted else episode
