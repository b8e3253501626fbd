"""YAML as people type it. Every scalar stays the text that was typed, so 010, 1.10 and no keep their meaning."""

import re
from pathlib import Path
from typing import Any

import yaml

from ..errors import DataError

_MERGE = "tag:yaml.org,2002:merge"


class Scalar(str):
    """Text that remembers whether it stood in quotes."""

    quoted = False


class _Loader(yaml.SafeLoader):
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


def _decode(data: bytes) -> str:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16")
    return data.decode("utf-8-sig")


def read_document(path: Path) -> Any:
    try:
        text = _decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    # No-break spaces pasted from a web page, blanks at the end of a line, and a tab after a key.
    text = re.sub(r"(?m)^[ \xa0]+", lambda match: " " * len(match.group()), text)
    text = re.sub(r"(?m)[ \t\xa0]+$", "", text)
    text = re.sub(r"(?m)^( *(?:- )?[\w.-]+:| *-)[\t\xa0]+", r"\1 ", text)
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
        typed(documents)  # raises for an alias that holds itself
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
        if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value):
            return float(value) if "." in value else int(value)
    return None if value is None else str(value)
