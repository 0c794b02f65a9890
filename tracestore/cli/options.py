"""The options that commands share, and the store that `--db` names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tracestore.cli.executors import dask_executor, process_pool

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import tzinfo

    from tracestore.log.log import Log
    from tracestore.store import Store

_Command = TypeVar("_Command", bound=Callable[..., Any])

POSITION = click.IntRange(min=0, max=2**63 - 1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
agent_option = click.option("--agent", metavar="NAME", help="Only this agent.")
known_at_option = click.option(
    "--known-at", type=POSITION, metavar="SEQ", help="Answer as if the log ended at this position."
)


def store_target() -> str:
    """The path or URL that `--db` names."""
    target: str = click.get_current_context().find_root().obj
    return target


def fail_check() -> None:
    """End with status 1, even if the reader of the output leaves before it is all printed."""
    click.get_current_context().meta["status"] = 1


def open_store(*, create: bool = False) -> Store:
    """The store that `--db` names, closed when the command ends."""
    from tracestore.store import Store

    context = click.get_current_context()
    if "store" not in context.meta:
        context.meta["store"] = context.with_resource(Store(store_target(), create=create))
    store: Store = context.meta["store"]
    return store


def open_log() -> Log:
    """The log that `--db` names, for a command that streams what `Store` would gather."""
    from tracestore.log.log import Log

    return click.get_current_context().with_resource(Log(store_target(), create=False))


def workers_options(command: _Command) -> _Command:
    """`--jobs` and `--scheduler`, which `open_executor` reads."""
    jobs = click.option(
        "--jobs",
        type=click.IntRange(1, 512),
        metavar="N",
        help="Split the agents over N processes. Default: every core, for a large store.",
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Split the agents over this Dask cluster instead."
    )
    return jobs(scheduler(command))


def open_executor(jobs: int | None, scheduler: str | None) -> Executor | None:
    """Where work that splits by agent runs, until the command ends. None is this process."""
    if scheduler is not None:
        return click.get_current_context().with_resource(dask_executor(scheduler))
    pool = process_pool(jobs, open_store().head().seq)
    return click.get_current_context().with_resource(pool)


def _zone(ctx: click.Context, param: click.Parameter, name: str | None) -> tzinfo | None:
    if name is None:
        return None
    from datetime import datetime
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return datetime.strptime(name, "%z").tzinfo
    except ValueError:
        known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        raise click.BadParameter(f"{name!r} is no time zone. Try UTC, Europe/Paris or +01:00.")
    return ZoneInfo(known[name.lower()])


def timezone_option(command: _Command) -> _Command:
    """`--timezone`, passed on as a `tzinfo`."""
    return click.option(
        "--timezone",
        callback=_zone,
        metavar="ZONE",
        help="The zone of times that state none, such as UTC, Europe/Paris or +01:00.",
    )(command)


def window_options(command: _Command) -> _Command:
    """`--since` and `--until`, which `times.window` reads, with `--timezone`."""
    since = click.option("--since", metavar="TIME", help="Leave out what came before this time.")
    until = click.option("--until", metavar="TIME", help="Leave out what came after this time.")
    return since(until(timezone_option(command)))
