"""Users' text, such as an instance's name, kept from acting in a terminal or a spreadsheet."""

import re
import sys
from typing import Any

# Control codes, marks that reverse the writing's direction, and a file name's undecodable bytes.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    r"""With control codes and line ends spelled out, as in `\x1b`."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe. Numbers stay."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def one_line(message: object) -> str:
    return printable(" ".join(str(message).splitlines()))


def say(about: str, message: object) -> None:
    """A refusal, a warning or a report of progress, as one line on standard error."""
    print(one_line(f"{about}: {message}"), file=sys.stderr)
