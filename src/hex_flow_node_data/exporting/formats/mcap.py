"""This package's own format: a verified copy, or one with other codecs, other types or fewer topics."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ...episodes.folder.outline import Outline, refuse_unknown_topics
from ...episodes.labels.places import labels_path
from ...episodes.read.reader import Reader
from ...errors import DataError
from ...jobs.places import Place
from ...messages.spec import TopicSpec
from ...messages.topics import resolve_topics
from ...robot.description import Robot
from ...robot.file import ROBOT_FILE, load_robot, nearest_file, robot_document
from ...settings.entries import to_yaml
from ...settings.nodes import COLOR_CODECS
from ..plan import Job, WholeSet, dump
from .base import Written, check_choice
from .native import NativeFormat, moments_of, read_topics
from .rewriter import Rewriting, rewrite


@dataclass(frozen=True)
class Mcap(NativeFormat):
    color_codec: str | None = None
    state_format: str | None = None
    topic_types: dict[str, str] | None = None

    def __post_init__(self) -> None:
        check_choice("color_codec", self.color_codec, COLOR_CODECS)
        check_choice("state_format", self.state_format, ("json", "flatbuffer"))
        self._retyped()

    def _retyped(self) -> dict[str, TopicSpec]:
        """SCHEMA_PATH adds tables, as it does for the recorder."""
        types, schemas = self.topic_types or {}, os.environ.get("SCHEMA_PATH", "").strip()
        try:
            specs = resolve_topics(
                {name: name for name in types}, types, Path(schemas).expanduser() if schemas and types else None
            )
        except DataError as error:
            raise DataError(str(error).replace("TOPIC_TYPES", "`topic_types`")) from None
        return {spec.name: spec for spec in specs}

    def topics_of(self, outlines: Sequence[Outline]) -> list[dict[str, TopicSpec]]:
        """A topic of which every message was malformed is among the silent ones."""
        retyped = self._retyped()
        refuse_unknown_topics("`topic_types`", retyped, (name for o in outlines for name in (*o.specs, *o.silent)))
        return [
            topics | {name: spec for name, spec in retyped.items() if name in topics or name in outline.silent}
            for outline, topics in zip(outlines, super().topics_of(outlines), strict=True)
        ]

    def _rewriting(self, reader: Reader, job: Job) -> Rewriting:
        retyped, listed = self._retyped(), job.choice.listed
        # What spoke only before the take, or only in malformed messages, stays unless its kind is listed.
        unlisted = {
            n: s for n, s in (reader.silent | reader.specs).items() if s.kind not in listed and n not in reader.filled
        }
        specs = unlisted
        for name, kind in job.record.topics.items():
            recorded = reader.specs.get(name)
            spec = (
                replace(retyped[name], key=recorded.key if recorded else name) if name in retyped else reader.spec(name)
            )
            specs[name] = spec.as_kind(kind)
        return Rewriting(specs, frozenset(retyped), self.color_codec, self.state_format)

    def targets(self, job: Job) -> list[str]:
        return [f"{job.record.name}.mcap"]

    def finish(self, whole: WholeSet, folder: Path) -> None:
        """Each folder of episodes gets the robot file that they had. One that is there already stays."""
        super().finish(whole, folder)
        for job in (job for job in whole.jobs if job.robot != Robot()):
            name = PurePosixPath(job.record.targets[0]).with_name(ROBOT_FILE).as_posix()
            with suppress(FileNotFoundError, DataError):
                if len(whole.episodes) > len(whole.jobs) and whole.read(name):
                    continue
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(_robot_text(job))

    def write(self, reader: Reader, job: Job, folder: Path) -> Written:
        path, kinds = folder / job.record.targets[0], job.record.topics
        notices: list[str] = []
        if self != Mcap() or kinds != {name: topic.kind for name, topic in reader.filled.items()}:
            counts, notices = rewrite(reader, path, self._rewriting(reader, job))
        else:
            shutil.copyfile(reader.path, path)
            counts = Counter({name: topic.count for name, topic in reader.filled.items()})
        with closing(Reader(path, quiet=True)) as copy:
            try:
                copy.verify()
            except DataError:
                reader.verify()  # if the source is at fault, this names it
                raise
            if {name: topic.count for name, topic in copy.filled.items()} != counts:
                raise DataError("its copy does not hold all of its messages")
            private = moments_of(read_topics(copy, job)) if job.layout.has_split else {}
        if reader.labels:
            labels_path(path).write_bytes(dump(reader.labels))
        return Written({"notices": notices} if notices else {}, private)


def _robot_text(job: Job) -> bytes:
    """The user's own file, with its comments, unless another robot was given."""
    with suppress(DataError):
        if (file := nearest_file(Place.of(job.outline.source).parent)) and load_robot(file.url) == job.robot:
            return file.read() or b""
    return to_yaml(robot_document(job.robot)).encode()
