"""The page's files, which the server and a report share."""

from importlib.util import find_spec
from pathlib import Path

import orjson

from ..errors import require

_PAGE = Path(__file__).with_name("page")
_PLOTTING = ("uPlot.iife.js", "uPlot.min.css")

REPORT_SCRIPT = "report.js"  # sets REPORT: a report's data, or null on a served page


def page_files() -> dict[str, Path]:
    """By the name under which the page asks for each."""
    require("console", "uplot")
    uplot = find_spec("uplot")
    assert uplot and uplot.origin
    plotting = {name: Path(uplot.origin).with_name("static") / name for name in _PLOTTING}
    own = (path for path in _PAGE.rglob("*") if path.suffix in (".html", ".css", ".js"))
    return plotting | {path.relative_to(_PAGE).as_posix(): path for path in own}


def to_json(value: object) -> bytes:
    """Takes dataclasses and arrays, and writes NaN as null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY, default=str)


def script_setting(variable: str, value: object) -> bytes:
    # Through JSON.parse, because in a script's own literals the key __proto__ has a meaning.
    return b"%s = JSON.parse(%s);\n" % (variable.encode(), to_json(to_json(value).decode()))
