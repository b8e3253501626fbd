"""Chooses episodes by their labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import DataError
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
