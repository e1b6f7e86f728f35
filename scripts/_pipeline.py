"""What the data pipeline's scripts share."""

import sys
from collections.abc import Callable
from pathlib import Path

import typer

from orzoo.core.errors import InputError, MissingExtra


def run(command: Callable[..., None]) -> None:
    """Run a function as the script. Bad input gives one line and exit status 2."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    try:
        sys.exit(app(standalone_mode=False))
    except (InputError, MissingExtra) as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    print(f"{Path(sys.argv[0]).name}:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)
