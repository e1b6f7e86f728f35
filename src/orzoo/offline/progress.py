"""The progress bar of a collection."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def progress() -> Progress:
    """On standard error, and only on a terminal or in a notebook."""
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
