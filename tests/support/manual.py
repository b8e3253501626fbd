"""The code blocks of the README and of docs/."""

import re
from typing import NamedTuple

from .processes import ROOT

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
_FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file_name(self):
        """A block that begins with a comment such as `# force.yml` is a file for the reader to save."""
        match = re.match(r"# (\S+\.\w+)\n", self.text)
        return match and match[1]

    @property
    def commands(self):
        lines = re.sub(r"\\\n\s*", "", self.text).splitlines()
        if self.language == "console":
            return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        return [line for line in lines if line.strip()] if self.language == "sh" else []


def blocks(name):
    found = _FENCED.findall(PAGES[name].read_text())
    return [Block(language, re.sub(f"(?m)^{indent}", "", text)) for indent, language, text in found]


def prose(page):
    return _FENCED.sub("", page.read_text())
