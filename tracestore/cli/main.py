"""The entry point: the table of commands, and how errors end the process."""

import os
import sys
from importlib import import_module

import click

from tracestore.cli.executors import collect_less_often
from tracestore.cli.output import note
from tracestore.replay.errors import COMMAND_LINE, TracestoreError, worded

_COMMANDS = {
    "demo": "demo",
    "desk": "desk",
    "ingest": "ingest",
    "reconstruct": "reconstruct",
    "agents": "investigate",
    "audit": "audit",
    "watch": "watch",
    "timeline": "investigate",
    "why": "investigate",
    "show": "investigate",
    "state": "states",
    "diff": "states",
    "admit": "states",
    "report": "web",
    "serve": "web",
    "fixture": "fixture",
    "explore": "explore",
    "query": "analytics",
    "stats": "analytics",
    "plan": "plan",
    "experiment": "experiment",
    "export": "log",
    "restore": "log",
    "head": "log",
    "verify": "log",
    "erase": "erase",
    "tail": "log",
    "db": "log",
    "cache": "erase",
    "schema": "ingest",
}
"""Each command's module in this package. A module imports the library only as a command runs."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"tracestore.cli.{_COMMANDS[cmd_name]}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. Python would complain again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except TracestoreError as error:
            note(f"Error: {worded(error, COMMAND_LINE)}")
            ctx.exit(2)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            note(f"Error: {where}{error.strerror or error}.")
            ctx.exit(2)
        ctx.exit(ctx.meta.get("status", 0))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--db",
    envvar="TRACESTORE_DB",
    default="traces.db",
    metavar="PATH_OR_URL",
    help="The store: a SQLite file or a postgresql:// URL. Default: TRACESTORE_DB, or traces.db.",
)
@click.version_option(package_name="tracestore")
@click.pass_context
def main(ctx: click.Context, db: str) -> None:
    """The flight recorder for AI agents that act while the world changes under them.

    Exit status: 0 fine, 1 the check failed, 2 bad input or use.
    """
    ctx.obj = db
    collect_less_often()
