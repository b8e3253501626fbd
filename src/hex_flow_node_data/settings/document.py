"""YAML as people type it. Every scalar stays the text that was typed, so 010, 1.10 and no keep their meaning."""

import json
import re
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..errors import DataError

MAX_BYTES = 2**20  # of a file, and of its text with every alias written out
MAX_DEPTH = 50

_MERGE = "tag:yaml.org,2002:merge"
_BYTES_A_VALUE = 8  # charged beside its text, so that empty values count too


class Scalar(str):
    """Text that remembers whether it stood in quotes."""

    quoted = False


class _Extent(NamedTuple):
    """Of a value with its aliases written out."""

    size_bytes: int
    depth: int


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}
        self._depth = 0

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        """Measures each value before anything is built from it, since a few aliases can stand for gigabytes."""
        mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index) if self._depth <= MAX_DEPTH else None
        self._depth -= 1
        if node is not None and not is_alias:
            self._extents[node] = self._measure(node)
        if node is not None and node not in self._extents:
            problem = "an alias stands inside its own anchor"
        elif node is None or self._extents[node].depth > MAX_DEPTH:
            problem = f"values are nested more than {MAX_DEPTH} deep"
        elif self._extents[node].size_bytes > MAX_BYTES:
            problem = "with its aliases written out, the file has more than 1 MB"
        else:
            return node
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(_BYTES_A_VALUE + len(node.value), 1)
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        inner = [self._extents[child] for child in children]
        size_bytes = _BYTES_A_VALUE + sum(extent.size_bytes for extent in inner)
        return _Extent(size_bytes, 1 + max((extent.depth for extent in inner), default=0))

    def construct_text(self, node: yaml.ScalarNode) -> Scalar:
        text = Scalar(node.value)
        text.quoted = node.style is not None
        return text

    def construct_null(self, node: yaml.ScalarNode) -> Scalar | None:
        return Scalar("~") if node.value == "~" else None  # under env, more likely the home folder

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


for _kind in ("str", "bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:null", _Loader.construct_null)


def _text_of(data: bytes, path: str) -> str:
    if len(data) > MAX_BYTES:
        raise DataError(f"{path} has more than 1 MB, which is the limit for a YAML file")
    try:
        return data.decode(json.detect_encoding(data))  # YAML has JSON's encodings
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None


def _with_plain_blanks(text: str) -> str:
    """Mends no-break spaces pasted from a web page, blanks at the end of a line, and a tab after a key."""
    text = "\n".join(line.rstrip(" \t\xa0") for line in re.split(r"\r\n?|\n", text.rstrip("\x1a")))
    text = re.sub(r"(?m)^[ \xa0]+", lambda match: " " * len(match.group()), text)
    return re.sub(r"(?m)^( *(?:- )?[\w.-]+:| *-)[\t\xa0]+", r"\1 ", text)


def read_document(path: Path) -> Any:
    with path.open("rb") as file:
        return parse_document(file.read(MAX_BYTES + 1), str(path))


def parse_document(data: bytes, path: str) -> Any:
    """Dicts, lists, `Scalar` and None. Raises DataError, with the line, for a mistake or a file past the limits."""
    text = _with_plain_blanks(_text_of(data, path))
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise DataError(f"{path}, line {line}: {problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{path} is not YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        raise DataError(f"{path} holds {len(documents)} YAML documents; keep one")
    return documents[0] if documents else None


def typed(value: Any) -> Any:
    """A part of a document with its unquoted numbers and booleans as such, for JSON."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, Scalar) and not value.quoted:
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9]\d{0,299})(\.\d+)?", value):  # a longer one fits no float
            return float(value) if "." in value else int(value)
    return None if value is None else str(value)
