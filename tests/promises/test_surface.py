"""What a release promises: its public names and commands, each of them documented."""

import re
import subprocess
import sys

import click
import pytest

import tracestore
from tests.promises.command_surface import commands
from tests.support import ROOT

DOCS = {page.name: page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md")}

COMMANDS = dict(commands())


def test_the_public_names_are_documented():
    for name in tracestore.__all__:
        assert getattr(tracestore, name) is not None
        assert f"`{name}`" in DOCS["python.md"]
    for method in vars(tracestore.Store):
        assert method.startswith("_") or f"{method}(" in DOCS["python.md"]


@pytest.mark.parametrize(("name", "command"), COMMANDS.items(), ids=list(COMMANDS))
def test_each_command_and_option_has_help_and_docs(name, command):
    assert not command.get_short_help_str(64).endswith("...")
    assert f"`{name}" in DOCS["commands.md"]
    for option in command.params:
        if isinstance(option, click.Option):
            assert option.help
            assert re.search(rf"{option.opts[0]}\b", " ".join(DOCS.values())), option.opts


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import tracestore, tracestore.pytest_plugin", "click msgspec pydantic sqlalchemy"),
        ("main(['--help'], standalone_mode=False)", "msgspec pydantic sqlalchemy rich duckdb"),
        ("main(['head'], standalone_mode=False)", "alembic duckdb jinja2 rich"),
    ],
)
def test_libraries_load_only_when_needed(tmp_path, code, unwanted):
    tracestore.Store(tmp_path / "traces.db").close()
    start = "from tracestore.cli.main import main; " if code.startswith("main") else ""
    program = f"{start}{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert not set(unwanted.split()) & set(loaded.splitlines()[-1].split())
