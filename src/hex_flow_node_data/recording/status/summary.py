"""What the log says of a take at its end."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...episodes.manifest import Manifest
from ...terminal import log, table
from ..pipeline.lane import Lane
from .loss import loss_warning

_COUNTS = ("received", "written", "dropped", "malformed")


def log_summary(
    path: Path, manifest: Manifest, lanes: Mapping[str, Lane], risks: Sequence[str], *, discarded: bool
) -> None:
    seconds = max(manifest["end_ns"] - manifest["start_ns"], 1) / 1e9
    facts = [f"{seconds:.1f} s", manifest["ended"], manifest["outcome"], manifest["reason"]]
    log.info("%s %s (%s)", "discarded" if discarded else "saved", path, ", ".join(filter(None, facts)))
    rows = [
        (name, *(lane.counts[count] for count in _COUNTS), lane.received / seconds, lane.estimated_lost)
        for name, lane in lanes.items()
    ]
    for line in table(("topic", *_COUNTS, "Hz", "lost (est.)"), rows):
        log.info("  %s", line)
    if dropped := sum(lane.dropped for lane in lanes.values()):
        log.warning("%s lacks %d dropped messages", path.name, dropped)
    if warning := loss_warning(lane.loss for lane in lanes.values()):
        log.warning("%s: %s", path.name, warning)
    for risk in risks:
        log.info("  note: %s", risk)
