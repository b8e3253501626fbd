"""Which of the keys that are being published to record, and under which names."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..messages.topics import table_name_for


class Discovered(NamedTuple):
    known: dict[str, str]  # topic → key
    unknown: list[str]  # keys


def name_keys(keys: Iterable[str], typed: Collection[str] = ()) -> Discovered:
    """A key is known if its suffix tells a table, or if its name is in `typed`."""
    parts = {key: key.split("/") for key in sorted(keys) if not _is_housekeeping(key)}
    lengths = {key: _telling_length(words) for key, words in parts.items()}

    def name(key: str) -> str:
        return "_".join(parts[key][-lengths[key] :])

    # Keys that share a name take more of their parts: left/arm_state becomes left_arm_state.
    while True:
        uses = Counter(map(name, parts))
        if not (clashing := [key for key in parts if uses[name(key)] > 1 and lengths[key] < len(parts[key])]):
            break
        for key in clashing:
            lengths[key] += 1
    names = {key: name(key) if uses[name(key)] == 1 else key for key in parts}
    known = {topic: key for key, topic in names.items() if table_name_for(topic) or topic in typed}
    return Discovered(known, [key for key in parts if key not in known.values()])


def _telling_length(words: list[str]) -> int:
    """How many of a key's last parts its name needs. `state` alone would make arm/state a pose."""
    table = table_name_for("_".join(words))
    lengths = range(1, len(words) + 1)
    return next(length for length in lengths if not table or table_name_for("_".join(words[-length:])) == table)


def _is_housekeeping(key: str) -> bool:
    """Nodes' names, and the toggles, commands and statuses of recorders."""
    return key.startswith("hfmd/") or f"/{key}".endswith(("/record", "/record/cmd", "/record/status"))
