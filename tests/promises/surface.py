"""Everything that a user's program can rely on, as one line for each name, flag, key and column.

`python -m tests.promises.surface` adds today's lines to `released.txt`. Run it at a release.
"""

import contextlib
import dataclasses
import inspect
import json
import os
import tempfile
import typing
from pathlib import Path

import click
import pydantic
from click.testing import CliRunner

import tracestore
from tests.support import CASES, SAMPLES
from tracestore.cli.main import main

RELEASED = Path(__file__).with_name("released.txt")
DEMANDS = " needs "
"""Marks a line that binds the caller. A later release may drop one, but may add none."""

_SCENARIO = CASES / "planning" / "catalyst.json"
_JSON_COMMANDS = [
    ["ingest", *sorted(SAMPLES.glob("*.jsonl"))],
    ["demo"],
    ["agents"],
    ["audit"],
    ["why", "desk-7", "/portfolio/ACME"],
    ["timeline", "desk-7"],
    ["show", "desk-7", "add-acme.commit"],
    ["state", "desk-7"],
    ["diff", "desk-7", "1", "4"],
    ["admit", "desk-7"],
    ["report", "desk-7", "--out", "report.html"],
    ["fixture", "extract", "--out", "fixtures"],
    ["fixture", "run", "fixtures", "--handler", "recorded"],
    ["query", "SELECT 1 AS one"],
    ["stats"],
    ["schema"],
    ["export", "--out", "all.jsonl"],
    ["export", "--parquet", "parquet"],
    ["export", "--sealed", "--out", "sealed.jsonl"],
    ["--db", "copy.db", "restore", "sealed.jsonl"],
    ["head"],
    ["verify"],
    ["tail"],
    ["db", "status"],
    ["db", "upgrade"],
    ["plan", "value", _SCENARIO, "--explain"],
    ["plan", "schedule", _SCENARIO, "--episodes", "40", "--out", "luck.jsonl"],
    ["plan", "run", _SCENARIO, "--schedule", "luck.jsonl", "--record", "lab.db"],
    ["plan", "sweep", _SCENARIO, "--vary", "fallback.value", "--from", "0", "--to", "4"],
    ["--db", "lab.db", "plan", "grade", "--scenario", _SCENARIO],
    ["--db", "lab.db", "plan", "estimate", "--against", _SCENARIO],
]
_USERS_OWN = {
    "left_out",
    "state",
    "record",
    "before",
    "after",
    "failures",
    "$defs",
    "discriminator",
}
"""Keys whose members are data or verdicts, and not part of the output's shape."""
_MADE_BY_USERS = {"Store", "Recorder", "Lab", "Reply", "CommitRefused"}
"""Of the other classes, users only read the instances that the library makes."""


def commands(group=main, prefix=""):
    """Each command under `group`, with its full name."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def command_lines():
    for name, command in [("tracestore", main), *commands()]:
        yield f"command {name}"
        arguments = [one for one in command.params if isinstance(one, click.Argument)]
        for place, argument in enumerate(arguments, 1):
            yield f"command {name}: argument {place} is {argument.name}"
        for param in command.params:
            if param.required:
                yield f"command {name}:{DEMANDS}{param.opts[0]}"
            for flag in param.opts + param.secondary_opts if param not in arguments else ():
                takes = "" if param.is_flag else " VALUE..." if param.multiple else " VALUE"
                yield f"command {name}: {flag}{takes}"
                for choice in getattr(param.type, "choices", ()):
                    yield f"command {name}: {flag} {choice}"


def python_lines():
    for name in tracestore.__all__:
        thing = getattr(tracestore, name)
        yield f"python {name}"
        if inspect.isclass(thing):
            yield from _class_lines(name, thing)
        elif inspect.isfunction(thing):
            yield from _signature_lines(name, thing)
    with tracestore.Recorder(":memory:", "desk") as rec, rec.decision() as d:
        for thing in (rec, d, d.request("tool"), tracestore.CommitRefused("why")):
            for member in vars(thing):
                if not member.startswith("_"):
                    yield f"python {type(thing).__name__}.{member}"


def _class_lines(name, kind):
    for base in kind.__mro__[1:]:
        if base.__name__ in tracestore.__all__:
            yield f"python {name}: is a {base.__name__}"
    if issubclass(kind, pydantic.BaseModel):
        for field, info in kind.model_fields.items():
            yield f"python {name}.{field}"
            if info.is_required():
                yield f"python {name}:{DEMANDS}{field}"
        return
    is_result = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    if is_result:
        yield from _field_lines(name, kind)
    if name in _MADE_BY_USERS:
        yield from _signature_lines(name, kind)
    protocols = ("__enter__", "__aenter__", "__bool__")
    for member, value in inspect.getmembers(kind):
        ours = getattr(value, "__module__", "") or ""
        if member in protocols or (isinstance(value, property) and not member.startswith("_")):
            yield f"python {name}.{member}"
        elif ours.startswith("tracestore") and callable(value) and not member.startswith("_"):
            yield from _signature_lines(f"{name}.{member}", value)


def _field_lines(path, annotation):
    """The fields of a result, and those of the results inside it that have no public name."""
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"):
        for field, inner in typing.get_type_hints(annotation).items():
            if not field.startswith("_"):
                yield f"python {path}.{field}"
                yield from _field_lines(f"{path}.{field}", inner)
    for part in typing.get_args(annotation):
        yield from _field_lines(path, part)


def _signature_lines(name, function):
    yield f"python {name}: is {'async' if inspect.iscoroutinefunction(function) else 'plain'}"
    parameters = inspect.signature(function).parameters.values()
    for place, one in enumerate((one for one in parameters if one.name != "self"), 1):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"python {name}: takes {one.kind.description} arguments"
            continue
        if one.kind is not one.KEYWORD_ONLY:
            yield f"python {name}: argument {place} is {one.name}"
        if one.kind is not one.POSITIONAL_ONLY:
            yield f"python {name}: {one.name}="
        if one.default is one.empty:
            yield f"python {name}:{DEMANDS}{one.name}"
        else:
            yield f"python {name}: {one.name} defaults to {one.default!r}"


def output_lines():
    """The keys that each command prints, and the views' columns. Writes to the working folder."""
    names = [name for name, _ in commands()]
    for words in _JSON_COMMANDS:
        args = list(map(str, words))
        done = CliRunner().invoke(main, [*args, "--json"], catch_exceptions=False)
        assert done.exit_code in (0, 1), f"{args}: {done.output}"
        name = next(name for name in names if f" {name} " in f" {' '.join(args)} ")
        yield from (f"json {name}: {key}" for key in _keys(json.loads(done.stdout), ""))
    with tracestore.Store("traces.db") as store, store.duckdb() as views:
        for (view,) in views.execute("SHOW TABLES").fetchall():
            for column, kind, *_ in views.execute(f'DESCRIBE "{view}"').fetchall():
                yield f"view {view}: {column} {kind}"


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            if key not in _USERS_OWN:
                yield from _keys(member, f"{path}.{key}")


def lines():
    return {*command_lines(), *python_lines(), *output_lines()}


def released():
    return set(RELEASED.read_text("utf-8").splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["TRACESTORE_CACHE"] = folder
        today = lines()
    kept = {line for line in released() if DEMANDS not in line} if RELEASED.exists() else set()
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(kept | today)), "utf-8")
