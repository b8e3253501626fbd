"""Which labels there are, and what each may hold. Times are seconds of recording from the episode's start."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypedDict

from ...errors import DataError, suggest
from ...messages.json.documents import check_depth
from ..manifest import OUTCOMES
from ..safe_values import safe_value

Labels = dict[str, Any]  # open, because a labels file may hold entries of the user's own

SEGMENT_KINDS = ("subtask", "intervention")
NONE = "none"  # clears an outcome or a trim


class Segment(TypedDict):
    start_s: float
    end_s: float
    kind: str
    text: str


def word_of(text: str) -> str:
    """A name or an outcome as someone typed it, without its case, its spaces and a closing full stop."""
    return unicodedata.normalize("NFKC", text).strip().removesuffix(".").lower()


def check_span(name: str, start_s: Any, end_s: Any, duration_s: float | None = None) -> list[float]:
    """With `duration_s`, the span must begin within the episode, and is cut at its end."""
    with suppress(ValueError):  # typed in quotes
        start_s, end_s = (float(time) if isinstance(time, str) else time for time in (start_s, end_s))
    are_numbers = all(isinstance(time, int | float) and not isinstance(time, bool) for time in (start_s, end_s))
    if not (are_numbers and 0 <= start_s < end_s <= sys.float_info.max):
        raise DataError(f"{name} needs seconds with 0 <= start < end, not {start_s!r:.30} and {end_s!r:.30}")
    if duration_s is None:
        return [float(start_s), float(end_s)]
    if start_s >= duration_s:
        raise DataError(f"{name} starts at {start_s:g} s, but the episode ends at {duration_s:.2f} s")
    return [float(start_s), min(float(end_s), duration_s)]


def check_segment(given: Any) -> Segment:
    if not isinstance(given, Mapping):
        raise DataError(f"a segment must be an object with start_s, end_s, kind and text, not {given!r:.60}")
    entries = {word_of(str(name)): value for name, value in given.items()}
    kind, text = word_of(str(entries.get("kind"))), entries.get("text") or ""
    if kind not in SEGMENT_KINDS:
        raise DataError(f"a segment's kind must be {' or '.join(SEGMENT_KINDS)}, not {entries.get('kind')!r:.60}")
    if not isinstance(text, str) or (kind == "subtask" and not text.strip()):
        raise DataError(f"the {kind} needs a text, not {text!r:.60}")
    start_s, end_s = check_span(f"the {kind}", entries.get("start_s"), entries.get("end_s"))
    return Segment(start_s=start_s, end_s=end_s, kind=kind, text=safe_value(text))


def check_segments(given: Any) -> list[Segment]:
    """In the order of their starts, and each once."""
    if not isinstance(given, list | tuple):
        raise DataError(f"segments must be a list, not {given!r:.60}")
    distinct = {tuple(segment.values()): segment for segment in map(check_segment, given)}
    return [distinct[key] for key in sorted(distinct)]


def check_trim(given: Any) -> list[float] | None:
    if isinstance(given, str) and word_of(given) == NONE:
        return None
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise DataError(f"trim must be [start_s, end_s], not {given!r:.60}")
    return check_span("trim", *given)


def _check_outcome(given: Any) -> str | None:
    if not isinstance(given, str) or word_of(given) not in (*OUTCOMES, NONE):
        raise DataError(f"outcome must be {' or '.join(OUTCOMES)}, not {given!r:.60}")
    return None if word_of(given) == NONE else word_of(given)


def _of_type(name: str, kind: Any, expected: str) -> Callable[[Any], Any]:
    def check(given: Any) -> Any:
        if not isinstance(given, kind):
            raise DataError(f"{name} must be {expected}, not {given!r:.60}")
        return safe_value(given)

    return check


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "outcome": _check_outcome,
    "task": _of_type("task", str, "text"),
    "note": _of_type("note", str, "text"),
    "metadata": _of_type("metadata", dict, "an object"),
    "quality": _of_type("quality", int | float | str, "a number or a word"),
    "trim": check_trim,
    "segments": check_segments,
}
NAMES = tuple(_CHECKS)


def check_labels(labels: Mapping[str, Any]) -> Labels:
    """Those that are not None, as they will be stored. An outcome or a trim of "none" becomes None, which clears it."""
    checked = {}
    for name, value in labels.items():
        if name not in _CHECKS:
            raise DataError(f"there is no label {name!r:.60}; {suggest(name, NAMES)}")
        check_depth(value, name)
        if value is not None:
            checked[name] = _CHECKS[name](value)
    return checked


def merge_labels(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Labels:
    """Metadata is merged by key. An empty trim or list of segments is left out."""
    merged = {**base, **changes}
    if "metadata" in changes:
        merged["metadata"] = {**base.get("metadata", {}), **(changes["metadata"] or {})}
    return {name: value for name, value in merged.items() if value or name not in ("trim", "segments")}


def merge_segments(segments: Iterable[Segment], add: Iterable[Any], remove: Iterable[Any]) -> list[Segment]:
    unwanted = check_segments(list(remove))
    return check_segments([*(segment for segment in segments if segment not in unwanted), *add])
