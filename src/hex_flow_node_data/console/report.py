"""Review and Overview as static files. Each episode is a script of its own, which is loaded when it is opened."""

import base64
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from ..arrays import Indexes
from ..episodes.folder.locations import EpisodeFile
from ..episodes.folder.outline import refuse_unknown_topics
from ..episodes.read.access import opened
from ..episodes.read.reader import Reader
from ..episodes.safe_values import safe_value
from ..errors import DataError, MalformedError, MissingExtraError, explain
from ..jobs.places import Place
from ..jobs.runner import Runner
from ..messages.images.preview import Previewer
from ..quality.batch import settle_each
from ..quality.check import Judged, judge, unreadable
from ..quality.comparison import compare
from ..quality.verdicts import Verdict
from ..robot.file import load_robot
from ..samples.recipe.definition import Asked, Settled
from ..samples.recipe.settler import Settler
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from .assets import REPORT_SCRIPT, page_files, script_setting
from .library.listing import Facts, Listing, about_the_set, are_independent, facts_of, row_of
from .library.outlook import Outlook, outlook_of, robot_problem
from .review.pictures import camera_names, end_pictures, picture, thumbnail
from .review.playback import Playback, playback_of
from .review.time_axis import PlacedTopic, nearest

_PICTURE_SIDE = 320
_PICTURE_QUALITY = 60
_SCRIPT_DATA = "document.currentScript.data"  # where a script that is loaded on demand leaves what it holds
# Of reports by earlier versions.
_RETIRED_FILES = (
    "plotly.min.js summary.js report.css record.css review.css cameras.js command.js episode.js filters.js "
    "labelling.js list.js player.js plots.js record.js recorder.js timeline.js"
)


@dataclass(frozen=True)
class ReportOptions:
    out: Path
    frames: int  # pictures to keep of each camera
    limits: Thresholds
    events: Mapping[str, Events]
    robot_file: str | None = None


class _Drawn(NamedTuple):
    facts: Facts
    verdict: Verdict
    outlook: Outlook


def write_report(
    sources: list[Place], episodes: list[EpisodeFile], runner: Runner, options: ReportOptions
) -> list[Verdict]:
    """Writes `index.html` last, so that a report that opens is whole."""
    files, robot = page_files(), load_robot(options.robot_file)
    _clear(options.out)
    settled = settle_each(episodes, Settler(Asked(robot=robot), options.events))
    drawn = runner.map("drawing", _draw, [(file.place, str(n), settled[n], options) for n, file in enumerate(episodes)])
    verdicts = [item.verdict for item in drawn]
    refuse_unknown_topics("`events`", options.events, (name for verdict in verdicts for name in verdict["topics"]))
    compare(verdicts, options.limits)
    rows = [
        row_of(str(number), file.name, str(file.place), *item)
        for number, (file, item) in enumerate(zip(episodes, drawn, strict=True))
    ]
    warnings, questions = about_the_set(verdicts)
    listing = Listing(
        title=safe_value(", ".join(source.name for source in sources)),
        episodes=rows,
        sources=safe_value([str(source) for source in sources]),
        sources_are_exact=not any(row.error for row in rows),
        only_ok_agrees=options.limits == Thresholds() and not options.events and are_independent(verdicts),
        warnings=warnings,
        questions=questions,
        robot_file=options.robot_file and safe_value(options.robot_file),
        robot_problem=robot_problem(item.outlook for item in drawn),
        read_only=True,
    )
    findings = safe_value([verdict["incidents"] for verdict in verdicts])
    (options.out / REPORT_SCRIPT).write_bytes(
        script_setting("const REPORT", {"listing": listing, "findings": findings})
    )
    motions = {row.id: orjson.Fragment(item.outlook.motion) for row, item in zip(rows, drawn, strict=True)}
    (options.out / "motions.js").write_bytes(script_setting(_SCRIPT_DATA, motions))
    for name in sorted(files, key=lambda name: name == "index.html"):
        (options.out / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(files[name], options.out / name)
    return verdicts


def _clear(out: Path) -> None:
    if out.exists() and not (out / REPORT_SCRIPT).exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"{out} holds other files; give a new or empty folder, or that of an earlier report")
    (out / "episodes").mkdir(parents=True, exist_ok=True)
    (out / REPORT_SCRIPT).touch()  # marks the folder as a report's, should this one be cut short
    stale = [*out.glob("episodes/[0-9]*.js"), *out.glob("episodes/[0-9]*.jpg")]
    for path in (out / "index.html", *stale, *(out / name for name in _RETIRED_FILES.split())):
        path.unlink(missing_ok=True)


def _draw(episode: Place, id: str, settled: Settled, options: ReportOptions) -> _Drawn:
    """Checks one episode, and writes its script and its small pictures."""
    folder = options.out / "episodes"
    try:
        with opened(episode) as reader:
            judged = judge(reader, str(episode), options.limits, options.events, settled)
            script = script_setting(_SCRIPT_DATA, _playback(reader, judged.verdict, settled, options))
            (folder / f"{id}.js").write_bytes(script)
            _write_pictures(reader, folder, id)
            return _Drawn(facts_of(reader), judged.verdict, outlook_of(judged))
    except DataError as error:
        verdict = unreadable(str(episode), error)
        return _Drawn(Facts(None, [], {}, error=explain(error)), verdict, outlook_of(Judged(verdict)))


def _write_pictures(reader: Reader, folder: Path, id: str) -> None:
    """The page says which are missing."""
    with suppress(DataError):
        (folder / f"{id}.jpg").write_bytes(thumbnail(reader))
    for number, camera in enumerate(camera_names(reader)):
        with suppress(DataError):
            for end, jpeg in end_pictures(reader, camera, reader.facts.get("trim")).items():
                (folder / f"{id}.{number}.{end}.jpg").write_bytes(jpeg)


def _playback(reader: Reader, verdict: Verdict, settled: Settled, options: ReportOptions) -> Playback | dict[str, str]:
    moments_s = [finding["at_s"] for finding in verdict["incidents"] if finding["at_s"] is not None]
    try:
        playback = playback_of(
            reader,
            options.limits,
            options.events,
            settled.recipe.whole_robot,
            partial(_kept, options.frames, moments_s),
        )
    except MissingExtraError:
        raise
    except DataError as error:
        return {"error": safe_value(explain(error))}
    for camera in playback.cameras:
        preview = Previewer(_PICTURE_SIDE, _PICTURE_QUALITY)
        for number in camera.numbers.tolist():
            jpeg = b""
            with suppress(MalformedError):  # the page says so, and it is among the findings
                jpeg = picture(reader, camera.name, number, preview)
            camera.pictures.append(base64.b64encode(jpeg).decode())
    return playback


def _kept(count: int, findings_s: list[float], stream: PlacedTopic) -> Indexes:
    """Frames that are spread evenly, and those at findings."""
    total = len(stream.order)
    spread = np.linspace(0, total - 1, min(count, total)).round().astype(np.int64)
    return np.union1d(spread, nearest(stream.common_s, np.array(findings_s, float)))
