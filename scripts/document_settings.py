"""Write the tables of settings and thresholds in docs/ from the declarations. With --check, fail if they are stale."""

import sys
from dataclasses import fields
from pathlib import Path

from hex_flow_node_data.settings import nodes
from hex_flow_node_data.settings.declare import declared
from hex_flow_node_data.settings.thresholds import Thresholds, option_of

DOCS = Path(__file__).resolve().parent.parent / "docs"
MARK = "<!-- What follows is written by scripts/document_settings.py. -->\n"
GROUPS = {
    "Every node": nodes.NodeSettings,
    **{f"`{command}`": group for command, group in nodes.GROUP_OF_COMMAND.items()},
}


def settings() -> str:
    lines = []
    for title, group in GROUPS.items():
        lines += ["", f"## {title}", "", "| Variable | Default | Allowed | Meaning |", "|---|---|---|---|"]
        for name, item in declared(group).items():
            if group is nodes.NodeSettings or name not in declared(nodes.NodeSettings):
                default = f"`{item.default}`" if item.default else "unset"
                lines.append(f"| `{name.upper()}` | {default} | {item.kind.allowed} | {item.meaning} |")
    return "\n".join(lines) + "\n"


def thresholds() -> str:
    lines = ["", "| Option | Default | Meaning | Reason |", "|---|---|---|---|"]
    for item in fields(Thresholds):
        lines.append(f"| `{option_of(item.name)}` | {item.default} | {' | '.join(item.metadata.values())} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    for path, tables in ((DOCS / "settings.md", settings()), (DOCS / "checking.md", thresholds())):
        page = path.read_text(encoding="utf-8")
        fresh = page.partition(MARK)[0] + MARK + tables
        if "--check" not in sys.argv:
            path.write_text(fresh, encoding="utf-8")
        elif fresh != page:
            sys.exit(f"{path.name} is stale; run scripts/document_settings.py")


if __name__ == "__main__":
    main()
