"""`state`, `diff` and `admit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from tracestore.cli.options import json_option, known_at_option, open_store, timezone_option
from tracestore.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from datetime import tzinfo

    from tracestore.replay.rules.admission import Admission, ClaimAdmission


@click.command()
@click.argument("agent")
@click.option("--version", type=int, metavar="N", help="This version. Default: the latest.")
@click.option("--at", metavar="TIME", help="The version that held at this time.")
@timezone_option
@known_at_option
@json_option
def state(
    agent: str,
    version: int | None,
    at: str | None,
    timezone: tzinfo | None,
    known_at: int | None,
    as_json: bool,
) -> None:
    """Rebuild an agent's state at any version or time."""
    from tracestore.replay.values.times import optional_time

    snapshot = open_store().state(
        agent, version, at=optional_time("--at", at, timezone), known_at=known_at
    )
    if as_json:
        print_json(snapshot)
    else:
        say(f"{agent} at version {snapshot.version}", style="bold")
        print_json(snapshot.state, indented=True)


@click.command()
@click.argument("agent")
@click.argument("from_version", metavar="FROM", type=int)
@click.argument("to_version", metavar="TO", type=int)
@json_option
def diff(agent: str, from_version: int, to_version: int, as_json: bool) -> None:
    """List the values that differ between two state versions."""
    from tracestore.replay.text.wording import shown

    changes = open_store().diff(agent, from_version, to_version)
    if as_json:
        print_json(changes)
    elif changes:
        rows = ((one.path, shown(one.before), shown(one.after)) for one in changes)
        print_table(["path", f"version {from_version}", f"version {to_version}"], rows)
    else:
        say(f"Versions {from_version} and {to_version} are equal.")


@click.command()
@click.argument("agent")
@click.argument("response_id", required=False)
@known_at_option
@json_option
def admit(agent: str, response_id: str | None, known_at: int | None, as_json: bool) -> None:
    """Say which claims still held when a response arrived.

    With no RESPONSE_ID, it does so for each of the agent's responses.
    """
    admissions = open_store().admit(agent, response_id, known_at=known_at)
    if as_json:
        print_json(admissions)
        return
    for admission in admissions:
        print_admission(admission)
    if not admissions:
        say(f"Agent {agent} has no responses.")


def print_admission(admission: Admission) -> None:
    late = f"late ({', '.join(admission.late)})" if admission.late else "not late"
    say(
        f"{admission.response_id}, in reply to {admission.request_id}: {late}", hang=4, style="bold"
    )
    for claim in admission.claims:
        print_claim(claim)
    if not admission.claims:
        say("It is no answer, and makes no claim.", indent=2)


def print_claim(claim: ClaimAdmission, role: str = "") -> None:
    from tracestore.replay.history.extracts import is_whole_answer
    from tracestore.replay.values.times import format_time

    source = f"as of {format_time(claim.source_at)}" if claim.source_at else ""
    about = ", ".join(filter(None, [claim.type, source, role]))
    name = "the whole answer" if is_whole_answer(claim.id, claim.type) else claim.id
    say(f"{claim.disposition:<12} {name} ({about}): {claim.reason}", indent=2, hang=13)
