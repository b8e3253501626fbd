"""What can be checked of the manual without running it. tests/interop/test_manual.py runs it."""

import ast
import re
import shlex

import pytest
import typer

from hex_flow_node_data.cli.main import app
from tests.support.manual import PAGES, blocks, prose
from tests.support.processes import ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES.values():
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert broken == []


def test_the_readme_lists_every_page():
    assert {f"docs/{name}" for name in PAGES if name != "README.md"} <= set(links(PAGES["README.md"]))


def test_every_command_has_valid_options():
    lines = [line for name in PAGES for block in blocks(name) for line in block.commands]
    calls = [shlex.split(call, comments=True) for line in lines for call in re.findall("hex-flow-data ([^;>|]+)", line)]
    assert len(calls) > 40
    commands = typer.main.get_command(app).commands
    for name, *arguments in calls:
        commands[name].make_context(name, arguments)  # raises a usage error


@pytest.mark.parametrize("name", [name for name in PAGES if any(b.language == "python" for b in blocks(name))])
def test_every_example_imports_names_that_are_public(name):
    import hex_flow_node_data

    trees = [ast.parse(block.text) for block in blocks(name) if block.language == "python"]
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names = {alias.name for node in imports if node.module == "hex_flow_node_data" for alias in node.names}
    assert names <= set(hex_flow_node_data.__all__)


def test_every_file_that_the_architecture_page_names_is_there():
    named = re.findall(r"`([\w/]+\.(?:py|js))`", prose(PAGES["architecture.md"]))
    assert len(named) > 20 and [name for name in named if not (ROOT / "src/hex_flow_node_data" / name).exists()] == []
