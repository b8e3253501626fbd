"""A draft with the questions that it leaves open, and its text."""

import textwrap
from dataclasses import dataclass

from ...settings.entries import to_yaml
from ...terminal import printable, with_flags
from ..description import Robot, TopicFacts
from ..file import robot_document


@dataclass(frozen=True)
class Question:
    text: str  # with the best answer, and then the others
    about: tuple[str, ...]  # what it decides: "state", "action", "cameras", "fps" or "clock"
    topic: str  # it matters only if rows show this
    beside: str  # the part or the section of the file that holds its best answer
    answer: TopicFacts | None = None  # if that is a fact about the topic

    @property
    def sentence(self) -> str:
        return self.text if self.text.endswith("?") else f"{self.text}."


@dataclass(frozen=True)
class Draft:
    robot: Robot  # without the questions' facts about topics
    evidence: dict[str, str]  # for each part
    questions: list[Question]
    at_rest: tuple[str, ...] = ()  # the parts that have no command, and did not move

    def answered(self, questions: list[Question]) -> Robot:
        robot = self.robot
        for question in questions:
            robot = robot.with_topics({question.topic: question.answer} if question.answer else {})
        return robot

    def to_yaml(self) -> str:
        """Each part has its evidence above it, and each question stands above its best answer."""
        lines = ["# Drafted by hex-flow-data robot. Read it once: docs/robot.md explains each entry."]
        for section, content in robot_document(self.answered(self.questions)).items():
            lines += self._comments(section)
            lines += ["parts:"] if section == "parts" else to_yaml({section: content}).splitlines()
            for name, part in content.items() if section == "parts" else ():
                lines += [f"  {line}" for line in (*self._comments(name), *to_yaml({name: part}).splitlines())]
        return "\n".join(lines) + "\n"

    def _comments(self, place: str) -> list[str]:
        texts = [
            self.evidence.get(place, ""),
            *(f"QUESTION: {q.sentence}" for q in self.questions if q.beside == place),
        ]
        return [
            f"# {line}"
            for text in texts
            for line in textwrap.wrap(printable(with_flags(text)), 110, break_on_hyphens=False)
        ]
