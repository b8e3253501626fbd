"""The answer for one episode: fit, doubtful or unfit, and why."""

from typing import Literal, TypedDict

from ..settings.thresholds import Thresholds
from .findings import SEVERITIES, FindingJson, counted
from .measurements import Measurements

# Warnings of these kinds are losses of messages. They raise doubt by the rows that they cost, not by being there.
_LOSSES = ("gap", "unpaired", "dropped")


class RowSummary(TypedDict):
    count: int
    fps: float
    held: int  # rows in which an earlier message stands in for a missing one
    observed: list[str]  # the cameras' keys, and the columns of the other observations
    actions: dict[str, float | None]  # each column of the action, with its value if that never changes
    refusal: str | None  # why an export would stop at this episode
    needs: str | None  # why an export needs an option


class Verdict(TypedDict):
    """One episode of `check --json`."""

    path: str
    ok: bool
    verdict: Literal["fit", "doubtful", "unfit"]
    reason: str
    task: str | None
    rows: RowSummary | None  # None if it gives none
    incidents: list[FindingJson]  # the findings, with those of one cause joined, the gravest first
    findings: list[FindingJson]
    questions: list[str]  # that its folder leaves open; it is judged by their best answers
    reference: str | None  # the slowest camera, against which topics are paired
    topics: dict[str, Measurements]


def conclude(verdict: Verdict, limits: Thresholds) -> None:
    """Sets `ok`, `verdict` and `reason` from the other entries, and puts the gravest incident first."""
    verdict["incidents"].sort(key=lambda incident: -SEVERITIES.index(incident["severity"]))
    errors = [incident for incident in verdict["incidents"] if incident["severity"] == "error"]
    verdict["ok"] = not errors
    if errors:
        verdict["verdict"], reason = "unfit", _plainly(errors[0])
    elif doubt := _doubt(verdict, limits):
        verdict["verdict"], reason = "doubtful", doubt
    else:
        verdict["verdict"], reason = "fit", _praise(verdict["rows"])
        reason += ", once the folder's open questions are answered" if verdict["questions"] else ""
    verdict["reason"] = reason.rstrip(".") + "."


def _doubt(verdict: Verdict, limits: Thresholds) -> str | None:
    rows, topics = verdict["rows"], verdict["topics"]
    if rows and rows["refusal"]:
        return f"An export would stop: {rows['refusal']}"
    warnings = [incident for incident in verdict["incidents"] if incident["severity"] == "warning"]
    for incident in sorted(warnings, key=lambda incident: incident["kind"] != "no_rows"):
        is_about_lineage = incident["kind"] == "unpaired" and "lineage" in topics.get(incident["topic"] or "", {})
        if incident["kind"] not in _LOSSES or is_about_lineage:
            return _plainly(incident)
    if rows and rows["held"] > max(1, limits.held_share * rows["count"]):
        hint = next((f": {_plainly(i)}" for i in warnings if i["kind"] == "gap" and i["end_s"] is None), "")
        share = f"{rows['held']:,} of {counted(rows['count'], 'row')}"
        return f"In {share} an earlier message stands in for a missing one{hint}"
    if rows and rows["needs"] and not rows["actions"]:
        return f"An export would stop: {rows['needs']}"
    return None


def _praise(rows: RowSummary | None) -> str:
    if rows is None:
        return "Nothing is wrong with it"
    held = f", {rows['held']:,} of them with an earlier message for a missing one" if rows["held"] else ""
    needs = f", with an option: {rows['needs']}" if rows["needs"] else ""
    return f"It gives {counted(rows['count'], 'row')} at {rows['fps']:g} fps{held}{needs}"


def subject_of(incident: FindingJson) -> str:
    """Its topics and its time; empty if it has neither."""
    topics, at_s = incident["topics"], incident["at_s"]
    who = " and ".join(topics) if len(topics) < 3 else f"{topics[0]} and {len(topics) - 1} other topics"
    has_time = at_s is not None and (at_s > 0 or incident["end_s"] is not None)
    return f"{who} at {at_s:.2f} s".strip() if has_time else who


def _plainly(incident: FindingJson) -> str:
    detail = incident["detail"]
    if topics := incident["topics"]:
        return detail if detail.startswith(f"{topics[0]} ") else f"{subject_of(incident)}: {detail}"
    first_word = detail.partition(" ")[0]
    return detail.replace(first_word, first_word.capitalize(), 1) if first_word.isalpha() else detail
