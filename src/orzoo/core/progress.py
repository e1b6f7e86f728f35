"""Progress bars."""

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


def progress() -> Progress:
    """On standard error, and only on a terminal or in a notebook."""
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
