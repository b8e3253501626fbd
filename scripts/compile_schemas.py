"""Compile msgs/ into the binary schemas that ship in the wheel. With --check, fail if they are stale."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hex_flow_node_data.messages.flatbuffers.reflection import Table, parse_schema

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "msgs"
SHIPPED = ROOT / "src/hex_flow_node_data/messages/schemas"


def compile_all() -> dict[str, Table]:
    if not shutil.which("flatc"):
        sys.exit("flatc is not installed; on Debian and Ubuntu it is in flatbuffers-compiler")
    with tempfile.TemporaryDirectory() as folder:
        sources = sorted(SOURCES.glob("*/*.fbs"))
        subprocess.run(["flatc", "-b", "--schema", "-I", SOURCES, "-o", folder, *sources], check=True)
        tables = [parse_schema(path.read_bytes()) for path in Path(folder).glob("*.bfbs")]
    return {table.name: table for table in tables}


def main() -> None:
    fresh = compile_all()
    shipped = {path.stem: parse_schema(path.read_bytes()) for path in SHIPPED.glob("*.bfbs")}
    # Compared by meaning: the bytes differ between versions of flatc.
    stale = sorted(name for name in fresh | shipped if fresh.get(name) != shipped.get(name))
    if "--check" in sys.argv:
        sys.exit(f"stale schemas: {', '.join(stale)}; run scripts/compile_schemas.py" if stale else 0)
    for name in stale:
        if name in fresh:
            (SHIPPED / f"{name}.bfbs").write_bytes(fresh[name].bfbs)
        else:
            (SHIPPED / f"{name}.bfbs").unlink()
        print(f"updated {name}")


if __name__ == "__main__":
    main()
