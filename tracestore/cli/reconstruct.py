"""`reconstruct`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from tracestore.cli import options, output

if TYPE_CHECKING:
    from datetime import tzinfo

    from tracestore.importers.reconstruct.rebuild import Reconstructed


@click.command()
@click.argument("agent", required=False)
@click.option("--desk", required=True, metavar="FILE", help="The desk file, with its [fills].")
@click.option(
    "--fills",
    required=True,
    multiple=True,
    metavar="FILE",
    help="The broker's export: CSV, JSON or JSON Lines. Repeat it for exports that may overlap.",
)
@click.option(
    "--state", metavar="FILE", help="The state before the first call or fill, with its mandate."
)
@click.option(
    "--as", "as_", metavar="NAME", help="The new agent. Default: AGENT-rebuilt, or fills."
)
@options.timezone_option
@click.option(
    "--dates",
    type=click.Choice(["day-first", "month-first"], case_sensitive=False),
    help="How to read a date such as 03/04/2026, if no other date in the file settles that.",
)
@click.option(
    "--decimal",
    type=click.Choice(["point", "comma"], case_sensitive=False),
    help="The decimal mark, if no number in the file settles that.",
)
@click.option("--dry-run", is_flag=True, help="Only check. Write nothing.")
@options.json_option
def reconstruct(
    agent: str | None,
    desk: str,
    fills: tuple[str, ...],
    state: str | None,
    as_: str | None,
    timezone: tzinfo | None,
    dates: str | None,
    decimal: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Rebuild an agent from its imported calls and its fills.

    This appends a new agent with states, orders, outcomes and evidence, for `audit`, `why` and
    `report`. With no AGENT, the fills alone give positions over time. Bad input appends nothing,
    and running it again adds only what is new.
    """
    from tracestore.importers.reconstruct.rebuild import reconstruct as rebuild

    with output.progress("Reconstructing") as progress:
        result = rebuild(
            options.store_target(),
            agent,
            desk=desk,
            fills=[sys.stdin.buffer if file == "-" else file for file in fills],
            state=state,
            as_=as_,
            timezone=timezone,
            dates=dates,
            decimal=decimal,
            dry_run=dry_run,
            progress=progress,
        )
    if as_json:
        output.print_json(result)
    else:
        _tell(result, has_agent=agent is not None, dry_run=dry_run)


def _tell(result: Reconstructed, *, has_agent: bool, dry_run: bool) -> None:
    from tracestore.replay.text.wording import counted, listed

    orders = f"{counted(result.orders, 'order')} and " if has_agent else ""
    output.say(f"{result.agent} has {orders}{counted(result.fills, 'fill')}.")
    if result.repeated_fills:
        output.say(f"Did not count {counted(result.repeated_fills, 'repeat')} of a fill again.")
    if result.passed_over:
        rows = counted(len(result.passed_over), "row")
        output.say(f"Passed over {rows} with no fill: {listed(result.passed_over, 3)}.")
    output.say(
        f"{'Would append' if dry_run else 'Appended'} {counted(result.appended, 'record')}; "
        f"{result.already_present:,} already present."
    )
    output.say()
    output.say("Not checked", style="bold")
    for gap in result.unchecked:
        output.say(gap.reason, indent=2, hang=2)
