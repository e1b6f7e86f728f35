"""Progress bars."""

from rich.console import Console
from rich.progress import Progress, ProgressColumn, Task, TimeElapsedColumn
from rich.text import Text

from orzoo.utils.text import printable


class _Description(ProgressColumn):
    """Without markup, since it may hold a user's text."""

    def render(self, task: Task) -> Text:
        return Text(printable(task.description), no_wrap=True)


def progress() -> Progress:
    """On standard error, and only on a terminal or in a notebook."""
    console = Console(stderr=True)
    return Progress(
        _Description(),
        *Progress.get_default_columns()[1:],
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
