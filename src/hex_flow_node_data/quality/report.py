"""A static report. Each episode's pictures and plots are a script of their own, loaded when it is opened.

Scripts, because a page that is opened from disk may not fetch other files.
"""

import base64
import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ..episodes.reader import Reader
from ..errors import DataError, MalformedError, require
from ..messages.preview import Previewer
from ..settings.thresholds import Thresholds
from ..timing.clocks import Events
from .check import Verdict, judge, unreadable
from .survey import Survey, Track
from .timing_checks import gaps, pairing_of

_PAGE = Path(__file__).with_name("page")
_PICTURE_SIDE = 320
_POINTS = 1500
_LINES = 16


def prepare(out: Path) -> None:
    require("report", "plotly")
    if out.exists() and not (out / "report.js").exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"{out} holds other files; give a new or empty folder, or that of an earlier report")
    (out / "index.html").unlink(missing_ok=True)
    (out / "episodes").mkdir(parents=True, exist_ok=True)
    for stale in (*out.glob("episodes/[0-9]*.js"), *out.glob("episodes/[0-9]*.jpg")):
        stale.unlink()
    shutil.copyfile(_PAGE / "report.js", out / "report.js")


def finish(out: Path, title: str, rows: list[Verdict], limits: Thresholds) -> Path:
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    shutil.copyfile(Path(plotly.origin).with_name("package_data") / "plotly.min.js", out / "plotly.min.js")
    _write_call(
        out / "summary.js", "showSummary", {"title": title, "tolerance_ms": limits.tolerance_ms, "episodes": rows}
    )
    for name in ("report.css", "index.html"):
        shutil.copyfile(_PAGE / name, out / name)
    return out / "index.html"


def _write_call(path: Path, function: str, value: object) -> None:
    # Through JSON.parse, because in a script's own literals the key __proto__ has a meaning.
    text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY, default=str).decode()
    path.write_bytes(b"%s(JSON.parse(%s));\n" % (function.encode(), orjson.dumps(text)))


def report_episode(
    reader: Reader, path: str, limits: Thresholds, events: Mapping[str, Events], out: Path, number: int, frames: int
) -> Verdict:
    """Writes the episode's script and thumbnail, and returns its row of the table."""
    facts = {"duration_s": reader.duration_s, "labels": reader.facts, "number": number}
    try:
        survey = Survey(reader, limits, events)
    except DataError as error:
        return unreadable(path, error) | facts
    verdict = judge(survey, path)
    cameras = sorted((t for t in survey.tracks.values() if t.info.kind == "video"), key=lambda track: track.is_depth)
    films = [film for track in cameras if (film := _film(survey, track, frames, verdict))["t"]]
    if films:
        middle = films[0]["jpeg"][len(films[0]["jpeg"]) // 2]
        (out / f"episodes/{number}.jpg").write_bytes(base64.b64decode(middle))
    tracks = survey.tracks.values()
    answered = {state.name for track in tracks if track.info.kind == "actions" and (state := survey.state_of(track))}
    plotted = [t for t in tracks if t.info.kind == "sensors" or (t.info.kind == "actions" and not survey.state_of(t))]
    detail = {
        "number": number,
        "cameras": films,
        "plots": [plot for track in plotted if (plot := _plot(survey, track, track.name in answered))["lines"]],
        "spans": [_span(survey, track) for track in tracks],
        "residuals": [line for track in tracks if (line := _residuals(survey, track))],
    }
    _write_call(out / f"episodes/{number}.js", "showEpisode", detail)
    return verdict | facts | {"thumbnail": bool(films), "detail": True}


def _seconds(survey: Survey, times_ns: Any) -> Any:
    return np.round((np.asarray(times_ns, np.int64) - survey.timeline.origin_ns) / 1e9, 4)


def _film(survey: Survey, track: Track, count: int, verdict: Verdict) -> dict[str, Any]:
    stills, preview = survey.reader.images(track.name), Previewer(_PICTURE_SIDE, 60)
    film: dict[str, Any] = {"name": track.name, "t": [], "index": [], "jpeg": []}
    order = np.argsort(track.times_ns, kind="stable")
    moments = [f["at_s"] for f in verdict["findings"] if f["topic"] == track.name and f["at_s"] is not None]
    faulty = np.searchsorted(_seconds(survey, track.times_ns[order]), moments).clip(max=len(order) - 1)
    for index in order[np.union1d(np.linspace(0, len(order) - 1, count).round().astype(int), faulty)].tolist():
        try:
            film["jpeg"].append(base64.b64encode(preview(stills.frame(index)).data).decode())
        except MalformedError:
            continue  # it is among the findings
        film["t"].append(float(_seconds(survey, track.times_ns[index])))
        film["index"].append(index)
    return film


def _thin(values: Any) -> Any:
    """The samples to draw: the lowest and highest of each stretch, so that a spike stays visible."""
    step = -(-2 * len(values) // _POINTS)
    if step <= 2:
        return np.arange(len(values))
    stretches = np.pad(np.nan_to_num(values), (0, -len(values) % step), "edge").reshape(-1, step)
    starts = np.arange(len(stretches)) * step
    return np.unique(np.minimum([starts + stretches.argmin(1), starts + stretches.argmax(1)], len(values) - 1))


def _lines(survey: Survey, track: Track, *, command: bool) -> list[dict[str, Any]]:
    fields = ["jnt_pos"] if track.joints is not None else [n for n in track.arrays if n not in ("ts_ns", "arrival_ns")]
    columns = [
        (f"{name}[{number}]" if track.arrays[name].ndim > 1 else name, column)
        for name in fields
        if track.arrays[name].dtype.kind in "fiu"
        for number, column in enumerate(track.arrays[name].reshape(track.info.count, -1).T[:_LINES])
    ]
    lines = []
    for colour, (name, column) in enumerate(columns[:_LINES]):
        kept = _thin(column)
        values = np.round(column[kept].astype(float), 5)
        lines.append(
            {
                "name": name,
                "colour": colour,
                "command": command,
                "t": _seconds(survey, track.times_ns[kept]),
                "y": values,
            }
        )
    return lines


def _plot(survey: Survey, track: Track, answered: bool) -> dict[str, Any]:
    commands = [
        t for t in survey.tracks.values() if answered and t.info.kind == "actions" and survey.state_of(t) is track
    ]
    lines = _lines(survey, track, command=track.info.kind == "actions")
    lines += [line for command in commands for line in _lines(survey, command, command=True)]
    return {"title": track.name + "".join(f", and dotted: {command.name}" for command in commands), "lines": lines}


def _span(survey: Survey, track: Track) -> dict[str, Any]:
    longest = sorted(gaps(survey, track), key=lambda gap: gap[0] - gap[1])[:_POINTS]
    ends = [track.times_ns.min(), track.times_ns.max()]
    return {"name": track.name, "t": _seconds(survey, ends), "gaps": _seconds(survey, longest)}


def _residuals(survey: Survey, track: Track) -> dict[str, Any] | None:
    if (pairing := pairing_of(survey, track)) is None or survey.reference in (None, track.name):
        return None
    residual_ms = pairing.residual_ns / 1e6
    kept = _thin(residual_ms)
    times_ns = survey.tracks[str(survey.reference)].times_ns[kept]
    return {"name": track.name, "t": _seconds(survey, times_ns), "y": np.round(residual_ms[kept], 3)}
