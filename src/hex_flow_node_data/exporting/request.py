"""What an export was asked for, and how an append takes that from the set."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..episodes.folder.filters import LabelFilter, TopicChoice, Where
from ..episodes.safe_values import safe_text
from ..errors import DataError
from ..jobs.places import Place
from ..samples.recipe.definition import Asked
from ..samples.recipe.file import load_recipe, to_document
from ..timing.clocks import Events
from .formats import make_format
from .formats.base import AlignedFormat, Format
from .splits import Splitting


@dataclass(frozen=True)
class EpisodeChoice:
    task: str | None = None
    outcome: str | None = None
    where: Where = None  # see `storable_where`
    only_ok: bool = False
    interventions: str | None = None

    @property
    def filter(self) -> LabelFilter:
        return LabelFilter(self.task, self.outcome, self.where)


def storable_where(where: Where) -> Where:
    """Without sets and iterators, so that an append reads the same conditions back from export.json."""
    if isinstance(where, Mapping):
        where = {key: sorted(value, key=str) if isinstance(value, set) else value for key, value in where.items()}
    elif where is not None and not isinstance(where, str):
        where = list(where)
    return where or None


@dataclass(frozen=True)
class Request:
    sources: list[Place]
    format_name: str
    format: Format
    asked: Asked
    episodes: EpisodeChoice
    splitting: Splitting
    events: Mapping[str, Events]
    append: bool
    overwrite: bool
    dry_run: bool

    @property
    def identity(self) -> dict[str, Any]:
        """What tells an export that is run again from another one."""
        names = [safe_text(source.url) for source in self.sources]
        return {"source": names[0] if len(names) == 1 else names, "format": self.format_name}

    @property
    def is_aligned(self) -> bool:
        return isinstance(self.format, AlignedFormat)

    def to_json(self) -> dict[str, Any]:
        return {
            "episodes": asdict(self.episodes),
            "splitting": asdict(self.splitting),
            "options": asdict(self.format),
            "rows": self._rows(),
        }

    def _rows(self) -> dict[str, Any]:
        """Whatever was said about the rows, whether by a recipe or by arguments."""
        said = to_document(replace(self.asked.recipe, contract=None)) | dict(self.asked.choice.listed)
        return said | ({"action_field": list(self.asked.action_field)} if self.asked.action_field else {})

    def continuing(self, summary: Mapping[str, Any]) -> "Request":
        """For an append. What is not given is as the set has it, and its rows and files cannot be asked to change."""
        asked, default = summary["request"], make_format(self.format_name, {})
        options = {name: value for name, value in asdict(self.format).items() if value != getattr(default, name)}
        splitting = {name: value for name, value in asdict(self.splitting).items() if value}
        stored = asked["rows"] | asked["options"] | asked["splitting"]
        for name, value in (self._rows() | options | splitting).items():
            if value != stored.get(name) and value != summary.get("recipe", {}).get(name):
                raise DataError(
                    f"the set was not made with this {name}, and `append` keeps to what it was made with; "
                    "leave that out, or export into a new folder"
                )
        if self.is_aligned:
            rows_asked = Asked(load_recipe(summary["recipe"]), self.asked.robot)
        else:
            rows = dict(asked["rows"])
            choice = TopicChoice({kind: rows.pop(kind) for kind in ("video", "sensors", "actions") if kind in rows})
            rows_asked = Asked(load_recipe(rows), self.asked.robot, choice)
        given = {name: value for name, value in asdict(self.episodes).items() if value}
        return replace(
            self,
            format=type(self.format)(**asked["options"]),
            asked=rows_asked,
            episodes=EpisodeChoice(**asked["episodes"] | given),
            splitting=Splitting(**asked["splitting"]),
        )
