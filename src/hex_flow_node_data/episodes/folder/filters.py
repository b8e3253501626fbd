"""Chooses episodes by their labels, and topics by their kind."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...errors import DataError, suggest
from ..manifest import OUTCOMES

NONE_MATCHES = "no episode has that task, outcome and metadata; hex-flow-data info shows their labels"

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_CONDITION = re.compile(rf"(?P<key>.+?)(?P<comparison>{'|'.join(_COMPARISONS)})(?P<value>.*)", re.DOTALL)

# {"scene": "lab", "quality": [4, 5]}, or conditions as they are typed: ["scene=lab", "quality>=4"]
Where = Mapping[str, Any] | str | Iterable[str] | None


@dataclass(frozen=True)
class Condition:
    key: str  # quality, note, or a key of the metadata
    comparison: str
    value: Any

    @classmethod
    def parse(cls, text: str) -> "Condition":
        match = _CONDITION.fullmatch(text)
        if (
            not match
            or not match["key"].strip()
            or text[0] in "<>="
            or _is_slip(match["comparison"], match["value"].strip())
        ):
            raise DataError(f"`where` {text!r} is not valid: expected KEY=VALUE, or one of >=, <=, >, < and != for =")
        return cls(match["key"].strip(), match["comparison"].replace("==", "="), match["value"].strip())

    def holds(self, values: Mapping[str, Any]) -> bool:
        found = values.get(self.key)
        if self.comparison in ("=", "!="):
            equal = self.key in values and (found == self.value or self._spells(found))
            return equal == (self.comparison == "=")
        own, wanted = _as_number(found), _as_number(self.value)
        if wanted is None:  # text, such as a date, compares with text
            return isinstance(found, str) and _COMPARISONS[self.comparison](found, str(self.value))
        return own is not None and _COMPARISONS[self.comparison](own, wanted)

    def _spells(self, found: Any) -> bool:
        """Whether the value is how one would type what was found: 4 for 4.0 and true for True, but not 7 for "007"."""
        if isinstance(found, bool):
            return str(found).lower() == str(self.value).lower()
        return str(found) == str(self.value) or (isinstance(found, int | float) and found == _as_number(self.value))


def _is_slip(comparison: str, value: str) -> bool:
    """As in `quality=>4` and `quality>=`. `note=<none>` is meant."""
    is_ordering = comparison[0] in "<>"
    if value.startswith(("<", ">")):
        return is_ordering or _as_number(value.lstrip("<>=")) is not None
    return is_ordering and not value


def _as_number(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return int(value) if str(value).lstrip("-").isdecimal() else float(value)
    return None


def _conditions(where: Where) -> list[Condition]:
    if not isinstance(where, Mapping):
        return [Condition.parse(text) for text in ([where] if isinstance(where, str) else where or ())]
    conditions = []
    for key, wanted in where.items():
        # A list matches a stored list, as well as each of its items.
        choices = [wanted, *wanted] if isinstance(wanted, list | tuple | set) else [wanted]
        conditions += [Condition(key, "=", choice) for choice in choices]
    return conditions


class LabelFilter:
    """Several values for one key mean any of them. All other conditions must hold."""

    def __init__(self, task: str | None = None, outcome: str | None = None, where: Where = None) -> None:
        """The outcome "none" picks episodes without one."""
        if outcome not in (None, "none", *OUTCOMES):
            raise DataError(f"the outcome {outcome!r} is not valid: expected {', '.join(OUTCOMES)} or none")
        self.task, self.outcome = task, outcome
        self._groups: dict[object, list[Condition]] = {}
        for number, condition in enumerate(_conditions(where)):
            self._groups.setdefault(condition.key if condition.comparison == "=" else number, []).append(condition)

    def __bool__(self) -> bool:
        return self.task is not None or self.outcome is not None or bool(self._groups)

    def accepts(self, facts: Mapping[str, Any]) -> bool:
        values = {**facts, **facts["metadata"]}
        return (
            self.task in (None, facts["task"])
            and self.outcome in (None, facts["outcome"] or "none")
            and all(any(condition.holds(values) for condition in group) for group in self._groups.values())
        )


Names = str | Iterable[str] | None


def words_of(names: str | Iterable[str]) -> list[str]:
    """From "a, b", from ["a", "b"], or from both at once."""
    texts = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(word.strip() for text in texts for word in text.split(",") if word.strip()))


def find_topic(option: str, name: str, known: Collection[str]) -> str:
    """A ROS name's leading slash is optional."""
    for candidate in (name, f"/{name}", name.removeprefix("/")):
        if candidate in known:
            return candidate
    raise DataError(f"{option} names {name!r}, which is not a topic here; {suggest(name, known)}")


@dataclass(frozen=True)
class TopicChoice:
    """For some kinds, exactly which topics are of that kind."""

    listed: Mapping[str, list[str]]

    @classmethod
    def of(cls, video: Names = None, sensors: Names = None, actions: Names = None) -> "TopicChoice":
        given = {"video": video, "sensors": sensors, "actions": actions}
        return cls({kind: words_of(names) for kind, names in given.items() if names is not None})

    def apply(self, kinds: Mapping[str, str]) -> dict[str, str]:
        """The chosen topics with their kinds, from all with their usual ones. Listed topics keep their order."""
        chosen: dict[str, str] = {}
        for kind, names in self.listed.items():
            for name in (find_topic(f"`{kind}`", name, kinds) for name in names):
                if chosen.setdefault(name, kind) != kind:
                    raise DataError(f"{name} is in both `{chosen[name]}` and `{kind}`")
                if (kind == "video") != (kinds[name] == "video"):
                    raise DataError(f"`{kind}` names {name}, which holds {'no ' if kind == 'video' else ''}images")
        return chosen | {name: kind for name, kind in kinds.items() if name not in chosen and kind not in self.listed}
