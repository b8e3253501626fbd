"""Chooses episodes by their labels, and topics by their kind."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import DataError, suggest
from .manifest import OUTCOMES


@dataclass(frozen=True)
class LabelFilter:
    task: str | None = None
    outcome: str | None = None  # "none": episodes without one
    where: Mapping[str, Any] = field(default_factory=dict)  # quality, note, or keys of the metadata

    def __post_init__(self) -> None:
        if self.outcome not in (None, "none", *OUTCOMES):
            raise DataError(f"the outcome {self.outcome!r} is not valid: expected {', '.join(OUTCOMES)} or none")

    def __bool__(self) -> bool:
        return self.task is not None or self.outcome is not None or bool(self.where)

    def accepts(self, facts: Mapping[str, Any]) -> bool:
        values = {**facts, **facts["metadata"]}
        return (
            self.task in (None, facts["task"])
            and self.outcome in (None, facts["outcome"] or "none")
            and all(
                key in values and (values[key] == want or str(values[key]) == str(want))
                for key, want in self.where.items()
            )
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
            for name in (find_topic(f"--{kind}", name, kinds) for name in names):
                if chosen.setdefault(name, kind) != kind:
                    raise DataError(f"{name} is in both --{chosen[name]} and --{kind}")
                if (kind == "video") != (kinds[name] == "video"):
                    raise DataError(f"--{kind} names {name}, which holds {'no ' if kind == 'video' else ''}images")
        return chosen | {name: kind for name, kind in kinds.items() if name not in chosen and kind not in self.listed}
