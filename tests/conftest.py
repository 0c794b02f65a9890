"""What every test shares: a private cache, the command, and data from outside the project."""

import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tests.support import ROOT
from tracestore.cli.main import main

pytest_plugins = ["pytester", "tests.databases"]

NO_PUBLIC_DATA = "the public traces are absent: see docs/contributing.md"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every server and browser, so there a skip is a failure.

    It cannot install the public data, which it demands only where that is present.
    """
    report = yield
    strict = os.environ.get("TRACESTORE_TEST_NO_SKIPS")
    if report.skipped and strict and NO_PUBLIC_DATA not in report.longrepr[-1]:
        report.outcome = "failed"
        report.longrepr = f"skipped where nothing may be: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def environment(tmp_path_factory, monkeypatch):
    """A cache of the test's own, 80 columns, and this interpreter's commands on PATH."""
    monkeypatch.setenv("TRACESTORE_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("TRACESTORE_DB", raising=False)
    monkeypatch.delenv("TRACESTORE_WEBHOOK", raising=False)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public traces, with one folder for each source."""
    folder = Path(os.environ.get("TRACESTORE_TEST_DATA", ROOT.parent / "shared")) / "data"
    if not folder.is_dir():
        pytest.skip(NO_PUBLIC_DATA)
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `tracestore ARGS` in this process, in `tmp_path`, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*args, exits=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, args)), stdin, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    return run
