"""Progress and remarks, on stderr. Users' text is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from scnet.runtime.redaction import redacted

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(redacted(message))


def warn(message: str) -> None:
    console.print(f"warning: {redacted(message)}", style="yellow")


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], style: str) -> str:
    """Names on the left and figures on the right, in one of tabulate's styles."""
    from tabulate import tabulate

    aligned = "left", *["right"] * (len(header) - 1)
    return tabulate(list(rows), header, style, disable_numparse=True, colalign=aligned)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """A bar, on terminals only. Yields `update(advance=..., note=...)`."""
    with Progress(
        TextColumn(title, markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")
        yield lambda **changes: bar.update(task, **changes)
