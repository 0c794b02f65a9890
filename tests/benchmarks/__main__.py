"""`python -m tests.benchmarks [TOPIC]...` runs tracestore beside its peers, in one run."""

import compileall
import os
import platform
import sqlite3
import tempfile
from importlib import import_module
from pathlib import Path

import click

from tests.support import ROOT

TOPICS = [
    "ingest",
    "reading",
    "appends",
    "states",
    "queries",
    "startup",
    "memory",
    "shapes",
    "ageing",
    "pages",
    "watching",
    "writers",
    "recording",
    "adapters",
    "otlp",
    "reconstruct",
    "exploring",
    "planning",
    "erasing",
]
ON_DEMAND = ["accuracy", "ten_million"]


@click.command(help=__doc__)
@click.argument("topics", nargs=-1, type=click.Choice(TOPICS + ON_DEMAND))
@click.option("--scale", default=1.0, help="A share of the full size, for a quick look.")
def main(topics, scale):
    # pip compiles what it installs, the peers included. A checkout may not have been.
    for source in ("tracestore", "replay", "migrations"):
        compileall.compile_dir(ROOT / source, quiet=1)
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()},", end=""
    )
    print(f" SQLite {sqlite3.sqlite_version}, scale {scale}")
    for topic in topics or TOPICS:
        print(f"\n{topic}", flush=True)
        with tempfile.TemporaryDirectory(prefix="tracestore-bench-") as work:
            os.environ["TRACESTORE_CACHE"] = str(Path(work) / "cache")
            for figure in import_module(f"tests.benchmarks.{topic}").run(Path(work), scale):
                print(f"  {figure}", flush=True)


if __name__ == "__main__":
    main()
