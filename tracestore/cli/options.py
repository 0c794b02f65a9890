"""The options that commands share, and the store that `--db` names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from datetime import datetime, tzinfo

    from tracestore.store import Store

_Command = TypeVar("_Command", bound=Callable[..., Any])

POSITION = click.IntRange(min=0, max=2**63 - 1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
agent_option = click.option("--agent", metavar="NAME", help="Only this agent.")
known_at_option = click.option(
    "--known-at", type=POSITION, metavar="SEQ", help="Hide every record past this log position."
)


def store_target() -> str:
    """The path or URL that `--db` names."""
    target: str = click.get_current_context().find_root().obj
    return target


def open_store(*, create: bool = False) -> Store:
    """The store that `--db` names, closed when the command ends."""
    from tracestore.store import Store

    return click.get_current_context().with_resource(Store(store_target(), create=create))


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
    """`--since` and `--until`, which `moment` reads, with `--timezone`."""
    since = click.option("--since", metavar="TIME", help="Leave out what came before this time.")
    until = click.option("--until", metavar="TIME", help="Leave out what came after this time.")
    return since(until(timezone_option(command)))


def moment(option: str, text: str | None, timezone: tzinfo | None) -> datetime | None:
    """The time that `option` was given as, if it was given."""
    from tracestore.replay.errors import TracestoreError
    from tracestore.replay.times import parse_time

    try:
        return None if text is None else parse_time(text, timezone)
    except ValueError as error:
        raise TracestoreError(f"{option} {error}.") from None
