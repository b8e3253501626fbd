"""Variables that were meant as settings but are spelled otherwise, and so would be ignored without a word."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Generic, TypeVar

from .declare import declared, load
from .nodes import GROUP_OF_COMMAND, NO_COMMANDS, NodeSettings, RecordTestSettings

S = TypeVar("S", bound=NodeSettings)

# difflib's ratio. The first lets one letter in seven differ. The second is wider, because to miss it moves a robot.
_SIMILAR = 0.85
_SIMILAR_TO_A_MODE = 0.75
_OUR_WORD = {
    **dict.fromkeys(("DIR", "DIRECTORY", "FOLDER", "FILE"), "PATH"),
    **dict.fromkeys(("CONTROL", "CTL", "CMD", "COMMAND"), "CTRL"),
    **dict.fromkeys(("GRIPS", "GRIPPER", "GRIPPERS"), "GRIP"),
    **dict.fromkeys(("RECORDING", "RECORDINGS", "RECORDER"), "RECORD"),
    "ARMS": "ARM",
    "COLOUR": "COLOR",
    "COUNT": "CNT",
    "ENABLED": "ENABLE",
    "JPG": "JPEG",
}
_UNITS = {"S", "SEC", "SECS", "SECONDS", "MS", "MB", "GB", "HZ"}
_NOTHING = ("", "~", "null")  # how launchers hand on YAML's null
_JSON_NAME = re.compile(r'"([^"]+)":')  # at any depth


@dataclass(frozen=True)
class Reading(Generic[S]):
    settings: S
    warnings: list[str]


def read_settings(group: type[S], environ: Mapping[str, str]) -> Reading[S]:
    """A node's settings. Where the control modes are in doubt, both are `none`."""
    doubts = doubts_about_modes(environ) if group is RecordTestSettings else {}
    settings = load(group, {**environ, **NO_COMMANDS} if doubts else environ)
    if group is RecordTestSettings:
        misplaced = [name for name in settings.hex_flow_remap if {"CTRL", "MODE"} <= set(_words(name))]
        doubts |= {name: f"{name} stands under remap, but belongs under env" for name in misplaced}
        settings = load(group, {**environ, **NO_COMMANDS}) if misplaced else settings
    warnings = [f"{doubt}; to be safe, no command is sent to arms or grippers" for doubt in doubts.values()]
    names = [name.upper() for name in declared(group)]
    for variable in sorted(environ.keys() - doubts.keys() - _all_settings()):
        if meant := _meant_setting(variable, names):
            warnings.append(f"{variable} is not a setting and is ignored; did you mean {meant}?")
    return Reading(settings, warnings)


def doubts_about_modes(environ: Mapping[str, str]) -> dict[str, str]:
    """Each variable that may be an attempt to turn the test node's commands off, with what is wrong with it."""
    doubts = {}
    for variable, value in environ.items():
        if variable in NO_COMMANDS:
            if value.strip().lower() in _NOTHING:
                doubts[variable] = f"{variable} has no value (write pos, mit or none)"
        elif meant := _meant_mode(variable):
            doubts[variable] = f"{variable} is not a setting (did you mean {meant}?)"
        elif variable not in _all_settings() and (meant := _mode_inside(value)):
            doubts[variable] = f"{meant} stands under {variable}, but belongs directly under env"
    return doubts


def _mode_inside(value: str) -> str | None:
    """YAML that is indented one step too far arrives as a JSON object."""
    names = _JSON_NAME.findall(value) if value.startswith("{") else []
    return next(filter(None, map(_meant_mode, names)), None)


def _all_settings() -> set[str]:
    """Nodes share their launcher's environment, so another node's setting is no mistake."""
    return {name.upper() for group in GROUP_OF_COMMAND.values() for name in declared(group)}


def _words(variable: str) -> list[str]:
    return [_OUR_WORD.get(word, word) for word in re.findall("[A-Z0-9]+", variable.upper())]


def _nearest(variable: str, names: Iterable[str], cutoff: float) -> str | None:
    spellings = {"".join(_words(name)): name for name in names}
    for spelling in ("".join(_words(variable)), variable.upper().replace("_", "")):
        if nearest := get_close_matches(spelling, spellings, n=1, cutoff=cutoff):
            return spellings[nearest[0]]
    return None


def _meant_setting(variable: str, names: list[str]) -> str | None:
    words = set(_words(variable)) - _UNITS
    same_words = (name for name in names if set(_words(name)) - _UNITS == words)
    return next(same_words, None) or _nearest(variable, names, _SIMILAR)


def _meant_mode(variable: str) -> str | None:
    words = set(_words(variable))
    if bool(words & {"ARM", "GRIP"}) + len(words & {"CTRL", "MODE"}) >= 2:
        return "GRIP_CTRL_MODE" if "GRIP" in words else "ARM_CTRL_MODE"
    return _nearest(variable, NO_COMMANDS, _SIMILAR_TO_A_MODE)
