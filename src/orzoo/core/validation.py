"""What a checker reports, where a rule's name and a sentence say it all."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Violation:
    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"
