"""The commands: their flags, what they print, and the environment that they read."""

import json
import os
from pathlib import Path

import click
from click.testing import CliRunner

import tracestore
from tests.promises.pinning import CASES, DEMANDS, SAMPLES, SCENARIO, keys
from tracestore.cli.main import main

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
    ["plan", "value", SCENARIO, "--explain"],
    ["plan", "schedule", SCENARIO, "--episodes", "40", "--out", "luck.jsonl"],
    ["plan", "run", SCENARIO, "--schedule", "luck.jsonl", "--record", "lab.db"],
    ["plan", "sweep", SCENARIO, "--vary", "fallback.value", "--from", "0", "--to", "4"],
    ["--db", "lab.db", "plan", "grade", "--scenario", SCENARIO],
    ["--db", "lab.db", "plan", "estimate", "--against", SCENARIO],
    # These give keys, codes or types that the runs above do not.
    ["plan", "value", SCENARIO],
    ["plan", "run", SCENARIO, "--episodes", "12"],
    ["fixture", "run", "fixtures", "--handler", "reference"],
    ["verify", "--deep", "--head", f"1:{'0' * 64}"],
    ["show", "desk-7", "room-answer"],
    ["--db", "cases.db", "ingest", *sorted(CASES.glob("traces/*.jsonl"))],
    ["--db", "cases.db", "audit"],
    ["--db", "cases.db", "stats"],
    ["--db", "skipped.db", "ingest", "bad.jsonl", "--skip-bad", "rejects.jsonl"],
]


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
        for place, argument in enumerate(arguments, 1):
            if argument.nargs == -1:
                yield f"command {name}: argument {place} repeats"
        for param in command.params:
            if type(param.default) in (str, int, float):
                yield f"command {name}: {param.opts[0]} defaults to {param.default}"
            if param.required:
                yield f"command {name}:{DEMANDS}{param.opts[0]}"
            for flag in param.opts + param.secondary_opts if param not in arguments else ():
                takes = "" if param.is_flag else " VALUE..." if param.multiple else " VALUE"
                yield f"command {name}: {flag}{takes}"
                for choice in getattr(param.type, "choices", ()):
                    yield f"command {name}: {flag} {choice}"


def _run(*words, env=None, color=False):
    done = CliRunner().invoke(main, list(map(str, words)), None, env, False, color)
    assert done.exit_code in (0, 1), f"{words}: {done.output}"
    return done


def output_lines():
    """The keys that each command prints, and the views' columns. Writes to the working folder."""
    names = [name for name, _ in commands()]
    good = (SAMPLES / "clean_run.jsonl").read_bytes()
    Path("bad.jsonl").write_bytes(good + b'[{"kind": "run"}]\n{"kind": cut\n')
    for words in _JSON_COMMANDS:
        done = _run(*words, "--json")
        name = next(name for name in names if f" {name} " in f" {' '.join(map(str, words))} ")
        printed = json.loads(done.stdout)
        yield f"json {name}: is {'a list' if isinstance(printed, list) else 'an object'}"
        yield from (f"json {name}: {key}" for key in keys(printed))
        if done.exit_code:
            yield f"command {name}: exits 1 where its check fails"
        if name == "audit":
            for part in ("findings", "unchecked"):
                yield from (f"code in {part}: {one['code']}" for one in printed[part])
        if name == "plan run":
            yield from (f"policy {one['policy']}" for one in printed)
    for name, text in [
        ("tail --jsonl", _run("tail", "--jsonl", "--no-follow").stdout),
        ("ingest --skip-bad", Path("rejects.jsonl").read_text("utf-8")),
    ]:
        for line in text.splitlines():
            yield from (f"json {name}: {key}" for key in keys(json.loads(line)))
    yield from (f"folder export --parquet: {one.name}" for one in Path("parquet").iterdir())
    with tracestore.Store("traces.db") as store, store.duckdb() as views:
        for (view,) in views.execute("SHOW TABLES").fetchall():
            for column, kind, *_ in views.execute(f'DESCRIBE "{view}"').fetchall():
                yield f"view {view}: {column} {kind}"


def environment_lines():
    """Each variable that has its effect. It needs the stores that `output_lines` makes."""
    if _run("head", env={"TRACESTORE_DB": "lab.db"}).stdout != _run("head").stdout:
        yield "environment TRACESTORE_DB"
    _run("stats", env={"TRACESTORE_CACHE": os.path.abspath("elsewhere")})
    if any(Path("elsewhere").rglob("*.parquet")):
        yield "environment TRACESTORE_CACHE"
    plain, coloured = (_run("audit", env={"NO_COLOR": on}, color=True) for on in ("1", None))
    if "\x1b[" in coloured.stdout and "\x1b[" not in plain.stdout:
        yield "environment NO_COLOR"
    for flag in ("-h", "--help"):
        if not CliRunner().invoke(main, [flag]).exit_code:
            yield f"command tracestore: {flag}"
