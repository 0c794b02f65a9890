"""`erase`, and `cache`, which can also hold payloads."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from tracestore.cli import options
from tracestore.cli.output import line, print_json, progress, say

if TYPE_CHECKING:
    from tracestore.erasing.erase import Erased


@click.command()
@click.option("--into", metavar="PATH_OR_URL", help="The new store, which must be empty.")
@click.option(
    "--reason", default="", metavar="TEXT", help="The reason, which the log keeps for ever."
)
@click.option("--agent", multiple=True, metavar="NAME", help="Only this agent. Repeatable.")
@click.option("--before", metavar="TIME", help="Only records from before this time.")
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this record. Repeatable.")
@click.option(
    "--containing-file",
    "files",
    multiple=True,
    metavar="FILE",
    help="Only records that contain a line of this file; - is stdin. Repeatable.",
)
@click.option(
    "--include-incidents", is_flag=True, help="With --before, also erase the records of incidents."
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and write nothing.")
@options.timezone_option
@options.workers_options
@options.json_option
def erase(files: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Copy the store without the prompts and outputs that you choose.

    The new store has the same positions and hashes, so saved heads can still be checked. Each
    choice narrows the others. Stop every writer first. The old store is never changed or deleted.
    Exits 1 if a text stays where it cannot be erased.
    """
    from tracestore.erasing.choice import cutoff

    before = cutoff("--before", given.pop("before"), given.pop("timezone"))
    texts = [text for file in files for text in _texts(file)]
    store = options.open_store()
    executor = options.open_executor(given.pop("jobs"), given.pop("scheduler"))
    with progress("Erasing") as advance:
        result = store.erase(
            before=before, containing=texts, executor=executor, progress=advance, **given
        )
    if result.not_erasable:
        options.fail_check()
    if as_json:
        print_json(result)
    else:
        _print(result, "the text" if texts else "what was erased", files)


def _texts(file: str) -> list[str]:
    from tracestore.erasing.texts import MAX_FILE_BYTES, texts_in

    if file == "-":
        return texts_in(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "The input")
    with open(file, "rb") as opened:
        return texts_in(opened.read(MAX_FILE_BYTES + 1), file)


def _print(result: Erased, what: str, files: tuple[str, ...]) -> None:
    from tracestore.replay.text.wording import counted, listed

    verb, takes = ("Would erase", "would take") if result.head is None else ("Erased", "take")
    size = result.bytes_freed
    say(
        f"{verb} the payloads of {counted(result.records, 'record')} of {listed(result.agents)}. "
        f"The records {takes} {counted(abs(size), 'byte')} {'less' if size >= 0 else 'more'}."
    )
    for warning in result.warnings:
        say(warning, indent=2)
    if result.head is None:
        say("This was a dry run, and nothing was written.")
        return
    say("Save the new store's head, which alone vouches for what remains:")
    line(str(result.head))
    say(f"These still hold {what}, and are yours to delete:", style="bold")
    for holder in (*result.still_held_by, *(file for file in files if file != "-")):
        say(holder, indent=2, hang=2)


@click.group()
def cache() -> None:
    """Empty the cache of audits, views and states."""


@cache.command()
@options.json_option
def clear(as_json: bool) -> None:
    """Delete the cached files of every store.

    That includes stores that no longer exist. It changes no answer.
    """
    from tracestore.cache.folder import cache_root, clear_cache
    from tracestore.replay.text.wording import counted

    freed = clear_cache()
    if as_json:
        print_json({"cache": str(cache_root()), "bytes_freed": freed})
    else:
        line(f"Deleted {counted(freed, 'byte')} from {cache_root()}")
