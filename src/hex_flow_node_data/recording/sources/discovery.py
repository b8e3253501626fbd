"""Which of the keys that are being published to record, and under which names."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ...messages.topics import table_name_for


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


def name_late_key(key: str, named: Mapping[str, str]) -> str | None:
    """The topic for a key that appears beside those `named` (topic → key), which keep their names. None: not known.

    Its twin may be yet to come, so it follows its neighbours: left/arm_ctrl is left_arm_ctrl beside left_arm_state.
    """
    shortest = next((topic for topic, its in name_keys([*named.values(), key]).known.items() if its == key), None)
    if shortest is None:
        return None
    folder, _, last = key.rpartition("/")
    neighbours = {topic: its.rpartition("/")[2] for topic, its in named.items() if its.rpartition("/")[0] == folder}
    alike = [topic.removesuffix(its_last) + last for topic, its_last in neighbours.items()]
    names = [*sorted([shortest, *alike], key=len, reverse=True), key.replace("/", "_"), key]
    return next((name for name in names if name not in named and table_name_for(name) == table_name_for(shortest)), key)


def _telling_length(words: list[str]) -> int:
    """How many of a key's last parts its name needs. `state` alone would make arm/state a pose."""
    table = table_name_for("_".join(words))
    lengths = range(1, len(words) + 1)
    return next(length for length in lengths if not table or table_name_for("_".join(words[-length:])) == table)


def _is_housekeeping(key: str) -> bool:
    """Nodes' names, and the toggles, commands and statuses of recorders."""
    return key.startswith("hfmd/") or f"/{key}".endswith(("/record", "/record/cmd", "/record/status"))
