"""Write the tables of docs/settings.md from the declarations. With --check, fail if they are stale."""

import sys
from pathlib import Path

from hex_flow_node_data.settings import nodes
from hex_flow_node_data.settings.declare import declared

PAGE = Path(__file__).resolve().parent.parent / "docs/settings.md"
MARK = "<!-- What follows is written by scripts/document_settings.py. -->\n"
GROUPS = {
    "Every node": nodes.NodeSettings,
    "`hex-flow-data-record`": nodes.RecordSettings,
    "`hex-flow-data-record-test`": nodes.RecordTestSettings,
    "`hex-flow-data-replay`": nodes.ReplaySettings,
    "`hex-flow-data-keyboard`": nodes.KeyboardSettings,
}


def tables() -> str:
    lines = []
    for title, group in GROUPS.items():
        lines += ["", f"## {title}", "", "| Variable | Default | Allowed | Meaning |", "|---|---|---|---|"]
        for name, item in declared(group).items():
            if group is nodes.NodeSettings or name not in declared(nodes.NodeSettings):
                default = f"`{item.default}`" if item.default else "unset"
                lines.append(f"| `{name.upper()}` | {default} | {item.kind.allowed} | {item.meaning} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    page = PAGE.read_text(encoding="utf-8")
    fresh = page.partition(MARK)[0] + MARK + tables()
    if "--check" in sys.argv:
        sys.exit(0 if fresh == page else f"{PAGE.name} is stale; run scripts/document_settings.py")
    PAGE.write_text(fresh, encoding="utf-8")


if __name__ == "__main__":
    main()
