"""`desk draft` and `desk check`."""

import click

from tracestore.cli.options import agent_option, open_log
from tracestore.cli.output import say


@click.group()
def desk() -> None:
    """Write and check the file that says what each tool reads and changes."""


@desk.command()
@agent_option
@click.option("--out", metavar="FILE", help="Write to this new file. Default: standard output.")
def draft(agent: str | None, out: str | None) -> None:
    """Write a first desk file, from the tools that the store has seen."""
    from tracestore.reading.tool_samples import draft_desk
    from tracestore.replay.errors import TracestoreError

    data = draft_desk(open_log(), agent).encode()
    if out in (None, "-"):
        click.echo(data, nl=False)
        return
    try:
        with open(str(out), "xb") as file:
            file.write(data)
    except FileExistsError:
        raise TracestoreError(f"{out} exists. Name a new file, as this is only a draft.") from None
    say(f"Wrote {out}. Check each of its guesses.")


@desk.command()
@click.argument("file")
def check(file: str) -> None:
    """Say how a desk file is read, or what is wrong with it."""
    from tracestore.desk_file import read_desk
    from tracestore.replay.text.wording import counted, listed

    tools = read_desk(file).tools
    say(f"The desk is valid, and lists {counted(len(tools), 'tool')}.")
    for name, tool in tools.items():
        does = [f"shows {one.target.text}" for one in tool.shows]
        if tool.depends_on is not None:
            does.append(f"rests on {listed(p.text for p in tool.depends_on) or 'no value'}")
        if tool.effects:
            does.append(f"is an order at {listed(at.text for at, _ in tool.effects.legs)}")
        does += [f"needs {listed(tool.needs)}"] if tool.needs else []
        say(f"{name} {listed(does, None) or 'is no evidence'}.", indent=2, hang=2)
