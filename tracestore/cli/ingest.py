"""`ingest` and `schema`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from tracestore.cli import options, output
from tracestore.cli.executors import cores
from tracestore.replay.errors import COMMAND_LINE

if TYPE_CHECKING:
    from datetime import tzinfo

    from tracestore.importers.ingest import Ingested


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(
        ["native", "auto", "otlp", "openai", "anthropic", "gemini", "bedrock"], case_sensitive=False
    ),
    default="native",
    help="The files' format, which auto detects. Default: native, tracestore's own records.",
)
@click.option("--agent", metavar="NAME", help="Name or rename the agent of every record.")
@options.timezone_option
@click.option("--keep-unknown", is_flag=True, help="Move unknown fields into `meta`.")
@click.option(
    "--messages",
    metavar="POINTER",
    help="Where a transcript's objects hold their messages. Default: /messages.",
)
@click.option(
    "--skip-bad",
    metavar="FILE",
    help="Take the good records, and write the rest to FILE, each with its reason.",
)
@click.option("--dry-run", is_flag=True, help="Only check. Write nothing.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 61),
    metavar="N",
    help="Check a large file on N processes. Default: one for each core, up to 6.",
)
@options.json_option
def ingest(
    files: tuple[str, ...],
    format_name: str,
    agent: str | None,
    timezone: tzinfo | None,
    keep_unknown: bool,
    messages: str | None,
    skip_bad: str | None,
    dry_run: bool,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Append the records in files to the log.

    A FILE may be gzipped, and `-` is stdin. The whole input is checked first, and bad input appends
    nothing. What is already in the log adds nothing, so it is safe to run again.
    """
    import gc

    # Loading the library and parsing make millions of objects, and few cycles.
    gc.set_threshold(200_000)
    from tracestore.importers.ingest import ingest as ingest_files
    from tracestore.importers.workers import MOST_WORKERS

    with output.progress("Importing") as progress:
        result = ingest_files(
            options.store_target(),
            [sys.stdin.buffer if file == "-" else file for file in files],
            format=format_name,
            agent=agent,
            timezone=timezone,
            keep_unknown=keep_unknown,
            messages=messages,
            skip_bad=skip_bad,
            dry_run=dry_run,
            workers=jobs or min(cores(), MOST_WORKERS),
            edge=COMMAND_LINE,
            progress=progress,
        )
    _remark(result, None if dry_run else skip_bad)
    if as_json:
        output.print_json(result)
        return
    from tracestore.replay.text.wording import counted

    would = "Would append" if result.skipped else "The input is good. Would append"
    output.say(
        f"{would if dry_run else 'Appended'} {counted(result.appended, 'record')}; "
        f"{result.already_present:,} already present."
    )


def _remark(result: Ingested, skip_bad: str | None) -> None:
    """What did not go in as it stood."""
    from tracestore.replay.text.wording import counted

    for what, number in result.passed_over.items():
        output.note(f"Passed over {what}: {number:,}.")
    if result.differing:
        output.note(
            f"{counted(result.differing, 'record')} came again with other content. "
            "The log keeps the first:"
        )
        output.note("\n".join(f"  {output.safe(text)}" for text in result.differences))
        output.note(
            "If the stored records are wrong, such as from an earlier release, import the files "
            "again with a new --agent NAME, and use that agent."
        )
    if result.skipped:
        bad = counted(result.skipped, "bad record")
        output.note(f"Skipped {bad}, now in {skip_bad}:" if skip_bad else f"Would skip {bad}:")
        output.note("\n".join(f"  {output.safe(text)}" for text in result.errors))


@click.command()
@options.json_option
def schema(as_json: bool) -> None:
    """Print the records' JSON Schema."""
    from tracestore.importers.schema import record_schema
    from tracestore.replay.values.codec import dumps

    click.echo(dumps(record_schema(), indent=2))
