"""Printing. Users' text reaches a terminal only through here, with control characters escaped."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click

from tracestore.replay.text.escaping import safe as safe

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def width() -> int:
    """The columns to fill: the terminal's, or 80 in a pipe."""
    return shutil.get_terminal_size().columns


def clock(moment: datetime) -> str:
    """A UTC time to the second, in a form that `--since` and `--at` take back."""
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def say(text: str = "", *, indent: int = 0, hang: int = 0, style: str = "") -> None:
    """A paragraph on stdout, wrapped between words. `style` is "bold", "dim" or a colour."""
    lines = textwrap.fill(
        safe(text),
        max(width(), 40),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_on_hyphens=False,
    )
    if style and not os.environ.get("NO_COLOR"):
        look: dict[str, Any] = {style: True} if style in ("bold", "dim") else {"fg": style}
        lines = click.style(lines, **look)
    click.echo(lines)


def line(text: str) -> None:
    """One unwrapped line on stdout, such as a command to paste."""
    click.echo(safe(text))


def note(text: str) -> None:
    """A message on stderr."""
    click.echo("\n".join(map(safe, text.split("\n"))), err=True)


def json_bytes(value: Any, *, indent: int | None = None) -> bytes:
    """JSON for exact numbers, records, dataclasses and times, that a terminal will not act on."""
    from tracestore.replay.values.codec import dumps

    text = dumps(value, indent=indent)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def print_json(value: Any, *, indented: bool = False) -> None:
    """One JSON document on stdout, indented for a terminal."""
    click.echo(json_bytes(value, indent=2 if indented or sys.stdout.isatty() else None))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()
) -> None:
    """A table that fits the terminal. The columns named in `right` are aligned right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in header:
        table.add_column(
            Text(safe(name)), justify="right" if name in right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text("" if cell is None else safe(str(cell))) for cell in row))
    console = Console(width=width(), highlight=False)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(text.rstrip() for text in captured.get().splitlines()))


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar on stderr, if that is a terminal. Call what this yields with (done, total)."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(safe(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
