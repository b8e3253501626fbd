"""Checks episodes against each other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from posixpath import dirname
from statistics import median, median_high

from ..settings.thresholds import Thresholds
from .checks.training import in_short
from .findings import Finding, FindingJson, Severity, some_of
from .incidents import incidents_of
from .verdicts import Verdict, conclude

_FEWEST_FOR_LENGTH = 4  # among fewer takes of a task, none is the odd one
_MEASUREMENTS_READ = ("event_like", "hz", "clock", "joints", "resolution", "lineage")  # here, and by `conclude`

Differences = Iterator[tuple[int, Finding]]  # each with the number of its episode


def compare(verdicts: Sequence[Verdict], limits: Thresholds) -> None:
    """Adds a finding wherever an episode differs from most; on a tie the earlier ones stand."""
    readable = [verdict for verdict in verdicts if verdict["topics"]]
    differences = [*_lengths(readable, limits), *_actions(readable)]
    for name in dict.fromkeys(name for verdict in readable for name in verdict["topics"]):
        differences += [*_presence(name, readable), *_shapes(name, readable), *_rates(name, readable, limits)]
    found: dict[int, list[Finding]] = {}
    for number, finding in differences:
        found.setdefault(number, []).append(finding)
    for number, findings in found.items():
        readable[number]["findings"] += [finding.to_json() for finding in findings]
        readable[number]["incidents"] += [incident.to_json() for incident in incidents_of(findings)]
        conclude(readable[number], limits)


def slimmed(verdict: Verdict) -> dict[str, object]:
    """The verdict with only the measurements and findings that `compare` reads. 2,000 whole ones load in seconds."""
    topics = {
        name: {key: value for key, value in measured.items() if key in _MEASUREMENTS_READ}
        for name, measured in verdict["topics"].items()
    }
    return {**verdict, "topics": topics, "findings": _never_came(verdict)}


def _never_came(verdict: Verdict) -> list[FindingJson]:
    """The findings about topics that were subscribed to, but of which no message arrived."""
    return [f for f in verdict["findings"] if f["kind"] == "short_stream" and f["topic"] not in verdict["topics"]]


def _presence(name: str, verdicts: list[Verdict]) -> Differences:
    having = [verdict["topics"][name] for verdict in verdicts if name in verdict["topics"]]
    is_steady = not all(topic["event_like"] for topic in having)
    [(is_usual, _)] = Counter(name in verdict["topics"] for verdict in verdicts).most_common(1)
    detail = f"{'missing here' if is_usual else 'recorded here'}; {len(having)} of {len(verdicts)} episodes have it"
    usual = [verdict for verdict in verdicts if (name in verdict["topics"]) == is_usual]
    usual_folders = {dirname(verdict["path"]) for verdict in usual}
    for number, verdict in enumerate(verdicts):
        if (name in verdict["topics"]) != is_usual:
            is_dead = any(finding["topic"] == name for finding in _never_came(verdict))
            # Another day may have the same robot on other topics.
            is_same_robot = dirname(verdict["path"]) not in usual_folders and _have_same_columns(verdict, usual[0])
            severity: Severity = "note" if not is_steady else "error" if is_dead else "warning"
            severity = "note" if is_same_robot and not is_dead else severity
            yield number, Finding("inconsistent", severity, name, None, detail)


def _have_same_columns(one: Verdict, other: Verdict) -> bool:
    ours, theirs = (rows and {*rows["observed"], *rows["actions"]} for rows in (one["rows"], other["rows"]))
    return bool(ours) and ours == theirs


def _actions(verdicts: list[Verdict]) -> Differences:
    """A command that is sent on change may be absent without a fault, but not its columns."""
    own = {n: frozenset(rows["actions"]) for n, one in enumerate(verdicts) if (rows := one["rows"]) and rows["actions"]}
    for usual, _ in Counter(own.values()).most_common(1):
        for number in (number for number in own if own[number] < usual):
            lacking = some_of(sorted(usual - own[number]))
            detail = f"its action lacks {lacking}, unlike most; if that part rests, give it an initial in a robot file"
            yield number, Finding("inconsistent", "warning", None, None, detail)


def _shapes(name: str, verdicts: list[Verdict]) -> Differences:
    topics = {number: verdict["topics"][name] for number, verdict in enumerate(verdicts) if name in verdict["topics"]}
    for key, title in (("joints", "joint count"), ("resolution", "resolution")):
        values = {number: topic.get(key) for number, topic in topics.items() if key in topic}
        usual = max(counts := Counter(values.values()), key=counts.__getitem__, default=None)
        for number, value in values.items():
            if value != usual:
                detail = f"the {title} is {value}; in others it is {usual}"
                yield number, Finding("inconsistent", "error", name, None, detail)


def _rates(name: str, verdicts: list[Verdict], limits: Thresholds) -> Differences:
    rates = {
        number: hz
        for number, verdict in enumerate(verdicts)
        if (topic := verdict["topics"].get(name)) and not topic["event_like"] and (hz := topic["hz"])
        # Beside a simulator, a command may keep to either clock.
        if "lineage" not in topic or all(other["clock"] != "other" for other in verdict["topics"].values())
    }
    usual = median_high(rates.values()) if rates else 0.0
    for number, hz in rates.items():
        if abs(hz - usual) > limits.rate_share * usual:
            detail = f"the rate is {hz:.1f} Hz; in others it is {usual:.1f} Hz"
            # A stream can fall short of its rate but not exceed it, however many takes were slowed.
            yield number, Finding("inconsistent", "warning" if hz < usual else "note", name, None, detail)


def _lengths(verdicts: list[Verdict], limits: Thresholds) -> Differences:
    by_task: dict[str | None, dict[int, float]] = {}
    for number, verdict in enumerate(verdicts):
        if rows := verdict["rows"]:
            by_task.setdefault(verdict["task"], {})[number] = rows["count"] / rows["fps"]
    for task, lengths_s in by_task.items():
        if len(lengths_s) < _FEWEST_FOR_LENGTH:
            continue
        usual_s = median(lengths_s.values())
        for number, length_s in lengths_s.items():
            if max(length_s / usual_s, usual_s / length_s) > limits.length_ratio:
                others = "others of its task" if task else "others"
                detail = f"it lasts {length_s:.1f} s, and {others} about {usual_s:.1f} s"
                yield number, Finding("length", "warning", None, None, detail)


def check_set(verdicts: Sequence[Verdict]) -> list[Finding]:
    """What is wrong with no episode, but with all together."""
    questions = dict.fromkeys(question for verdict in verdicts for question in verdict["questions"])
    return [*(Finding("question", "warning", None, None, text) for text in questions), *_constant_columns(verdicts)]


def _constant_columns(verdicts: Sequence[Verdict]) -> list[Finding]:
    """Trainers divide each column by its spread."""
    actions = [rows["actions"] for verdict in verdicts if (rows := verdict["rows"]) and rows["actions"]]
    values: dict[str, set[float | None]] = {}
    for columns in actions:
        for name, value in columns.items():
            values.setdefault(name, set()).add(value)
    constant = [name for name, seen in values.items() if len(seen) == 1 and None not in seen]
    if len(actions) < 2 or not constant:
        return []
    detail = (
        f"{len(constant)} of {len(values)} action columns have one value in every episode: "
        f"{in_short(constant, list(values))}; a recipe can leave them out"
        if len(constant) < len(values)
        else "the action has one value in every episode; is the right topic recorded as the command?"
    )
    return [Finding("constant_action", "warning", None, None, detail)]
