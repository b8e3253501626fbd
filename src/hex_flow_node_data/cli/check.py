from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ..settings.thresholds import Thresholds
from ..terminal import table
from .common import AsJson, Jobs, Locations, Scheduler, find, show, show_json
from .thresholds import EventsFile, read_events, with_thresholds


@with_thresholds
def check(
    paths: Locations,
    limits: Thresholds,
    events: EventsFile = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="For a folder, show measurements and notes too.")
    ] = False,
    as_json: AsJson = False,
) -> int:
    """Measure timing and find faults. Only an error exits 1."""
    from ..episodes.opening import opened
    from ..jobs.places import Place
    from ..jobs.runner import Runner
    from ..quality.checking import check_all

    episodes = [file.place for file in find(paths)]
    if len(paths) == 1 and episodes == [Place.of(paths[0])]:
        with opened(episodes[0], whole=False):
            pass  # a single file that is no episode is bad input, not a finding
    with Runner(jobs, scheduler) as runner:
        verdicts = check_all(episodes, runner, limits, read_events(events))
    if as_json:
        show_json({"episodes": verdicts})
    else:
        for verdict in verdicts:
            show(_lines(verdict, verbose or len(verdicts) == 1))
        show([tally(verdicts)])
    return 0 if all(verdict["ok"] for verdict in verdicts) else 1


def tally(verdicts: list[dict[str, Any]]) -> str:
    counts = Counter(finding["severity"] for verdict in verdicts for finding in verdict["findings"])
    passed = sum(verdict["ok"] for verdict in verdicts)
    totals = ", ".join(f"{severity}s: {counts[severity]}" for severity in ("error", "warning", "note"))
    return f"{passed} of {len(verdicts)} episodes pass; {totals}"


def _lines(verdict: dict[str, Any], verbose: bool) -> Iterator[str]:
    def typical(spread: dict[str, float] | None, which: str = "median") -> float | None:
        return spread[which] if spread else None

    yield f"{Path(verdict['path']).name}: {'ok' if verdict['ok'] else 'FAILED'}"
    topics = verdict["topics"]
    if verbose and topics:
        header = ("topic", "Hz", "jitter ms", "delay ms", "clock", "paired", "unmatched", "residual p95 ms")
        rows = [
            (
                n,
                t["hz"],
                t["jitter_ms"],
                typical(t["delay_ms"]),
                t["clock"],
                t["paired"],
                t["unmatched"],
                typical(t["residual_ms"], "p95"),
            )
            for n, t in topics.items()
        ]
        yield from (f"  {line}" for line in table(header, rows))
        if verdict["reference"]:
            yield f"  paired against {verdict['reference']}"
        for name, t in topics.items():
            if "lineage" in t:
                lag = f"{t['linked']} linked, lag {typical(t['lag_ms']):.1f} ms" if t["lag_ms"] else "lineage unknown"
                answer = (
                    t["response_ms"]
                    and f"{t['response_in']} responds in {typical(t['response_ms']):.1f} ms ({t['response_method']})"
                )
                yield f"  {name}: {lag}; {answer or 'no response to measure'}"
    for finding in verdict["findings"]:
        if verbose or finding["severity"] != "note":
            when = "" if finding["at_s"] is None else f" at {finding['at_s']:.3f} s"
            subject = finding["topic"] or "episode"
            yield f"  {finding['severity']} {finding['kind']}: {subject}{when}: {finding['detail']}"
