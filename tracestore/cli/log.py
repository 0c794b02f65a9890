"""Commands on the log itself: copying, checking, following and upgrading it."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from tracestore.cli.options import POSITION, agent_option, json_option, open_store, store_target
from tracestore.cli.output import clock, json_bytes, line, note, print_json, progress, say

if TYPE_CHECKING:
    from tracestore.log.tail import TailEntry


@click.command()
@agent_option
@click.option("--sealed", is_flag=True, help="Write a backup with its hashes, for `restore`.")
@click.option("--parquet", metavar="DIR", help="Write the views as Parquet files in this folder.")
@click.option("--out", metavar="FILE", help="Write to this file. Default: standard output.")
@json_option
def export(
    agent: str | None, sealed: bool, parquet: str | None, out: str | None, as_json: bool
) -> None:
    """Write the records as JSON Lines, in log order.

    `ingest` takes the output back. With --sealed it is a backup, which `restore` takes. Both are
    JSON Lines with or without --json.
    """
    from tracestore.replay.text.wording import counted

    if sealed and agent is not None:
        raise click.UsageError("--sealed copies the whole chain, so it cannot go with --agent.")
    if parquet is not None and (sealed or out is not None):
        raise click.UsageError("--parquet cannot go with --sealed or --out.")
    store = open_store()
    if parquet is not None:
        with progress("Updating the views") as advance:
            paths = list(map(str, store.export_parquet(parquet, agent=agent, progress=advance)))
        if as_json:
            print_json([{"path": path} for path in paths])
        else:
            for path in paths:
                line(path)
        return
    to_file = out not in (None, "-")
    file = out if out is not None and to_file else sys.stdout.buffer
    if sealed:
        last = store.export_sealed(file)
        records = last.seq
        note(f"Sealed {counted(records, 'record')}. The head is\n{last}")
    else:
        records = store.export(file, agent=agent)
        if to_file:
            note(f"Wrote {counted(records, 'record')} to {out}.")
    if to_file and as_json:
        print_json({"path": out, "records": records})


@click.command()
@click.argument("file")
@json_option
def restore(file: str, as_json: bool) -> None:
    """Rebuild a sealed export in an empty store.

    FILE is verified first, and `-` is stdin. The store gets the same positions, times and head.
    """
    from tracestore.log import sealed
    from tracestore.replay.text.wording import counted

    source = sys.stdin.buffer if file == "-" else file
    last = sealed.restore(source, store_target())
    if as_json:
        print_json(last)
    else:
        say(f"Restored {counted(last.seq, 'record')}. The head is")
        line(str(last))


@click.command()
@json_option
def head(as_json: bool) -> None:
    """Print the last position and its hash.

    Keep this SEQ:HASH away from the store, for `verify --head`.
    """
    last = open_store().head()
    if as_json:
        print_json(last)
    else:
        line(str(last))


@click.command()
@click.option("--head", "saved", metavar="SEQ:HASH", help="A head saved earlier, to check too.")
@click.option("--deep", is_flag=True, help="Also check the indexes and the cache against the log.")
@click.option("--allow-erased", is_flag=True, help="Accept erasures made after the saved head.")
@json_option
def verify(saved: str | None, deep: bool, allow_erased: bool, as_json: bool) -> None:
    """Check that no record was altered or removed.

    It names the first position at fault, and exits 1. Without --head, it cannot tell if the last
    records were cut off, or if the whole chain was recomputed.
    """
    from tracestore.log.errors import StoreDamaged
    from tracestore.log.verify import unopened
    from tracestore.replay.text.wording import counted

    try:
        store = open_store()
    except StoreDamaged as error:
        result = unopened(error)
    else:
        with progress("Verifying") as advance:
            result = store.verify(saved, deep=deep, allow_erased=allow_erased, progress=advance)
    if as_json:
        print_json(result)
    elif result.ok:
        also = "" if saved is None else ", and the log holds the saved head"
        say(f"OK: the chain of {counted(result.records, 'record')} is whole{also}. The head is")
        line(str(result.head))
        for one in result.erasures:
            what = f"the payloads of {counted(one.records, 'record')}"
            say(f"Position {one.seq} erased {what}, at {clock(one.at)}: {one.reason}", hang=2)
    else:
        say("FAILED: the store does not verify.", style="red")
        for problem in result.problems:
            say(problem, indent=2)
    if not result.ok:
        click.get_current_context().exit(1)


@click.command()
@agent_option
@click.option(
    "-n",
    "--lines",
    type=POSITION,
    default=10,
    metavar="N",
    help="Start N records back. Default: 10.",
)
@click.option("--after", type=POSITION, metavar="SEQ", help="Start after this position instead.")
@click.option(
    "-f",
    "--follow/--no-follow",
    default=None,
    help="Wait for new records. That is the default, except with --json.",
)
@click.option("--jsonl", is_flag=True, help="Print {seq, record} as JSON Lines, as they come.")
@json_option
def tail(
    agent: str | None,
    lines: int,
    after: int | None,
    follow: bool | None,
    jsonl: bool,
    as_json: bool,
) -> None:
    """Show the last records, and follow the log.

    Ctrl-C ends it. No record is missed or shown twice, also while the server restarts.
    """
    if as_json and (follow or jsonl):
        raise click.UsageError("--json is one document, so it cannot follow. Use --jsonl alone.")
    follow = not as_json if follow is None else follow
    entries = open_store().tail(agent, lines=lines, after=after, follow=follow, on_wait=note)
    if as_json:
        print_json(list(entries))
        return
    with suppress(KeyboardInterrupt):
        for entry in entries:
            if jsonl:
                click.echo(json_bytes(entry))
            else:
                line(_as_line(entry))


def _as_line(entry: TailEntry) -> str:
    from datetime import UTC, datetime

    record = entry.record
    at = datetime.fromisoformat(record["at"]).astimezone(UTC).replace(tzinfo=None)
    time = at.isoformat(timespec="milliseconds")
    text = (
        f"{entry.seq:>7}  {time}Z  {record['agent'] or '-'}  {record['kind']:<10}  {record['id']}"
    )
    return f"{text}  (erased)" if record.get("erased") else text


@click.group()
def db() -> None:
    """Show or upgrade the store's schema."""


@db.command()
@json_option
def status(as_json: bool) -> None:
    """Show the schema's revisions, and the cache."""
    from tracestore.replay.text.wording import counted, listed

    found = open_store().status()
    if as_json:
        print_json(found)
        return
    steps = found.pending
    line(f"store     {found.store}")
    line(f"records   {found.records:,}")
    line(f"revision  {found.revision}")
    line(f"pending   {listed(steps) + ': run `tracestore db upgrade`' if steps else 'none'}")
    line(f"cache     {found.cache} ({counted(found.cache_bytes, 'byte')})")


@db.command()
@json_option
def upgrade(as_json: bool) -> None:
    """Apply pending revisions, or make a new store."""
    from tracestore.log import revisions
    from tracestore.replay.text.wording import listed

    applied = revisions.upgrade_at(store_target())
    latest = revisions.latest()
    if as_json:
        print_json({"revision": latest, "applied": applied})
    else:
        say(f"Applied {listed(applied)}." if applied else f"The schema is up to date: {latest}.")
