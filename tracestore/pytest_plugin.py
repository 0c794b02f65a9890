"""The pytest plugin's options.

Every suite in the environment imports this, whatever its version of pytest. So annotations are
quoted, as pytest 6 lacks their types, and the rest of the plugin loads only when it is used.
"""

import pytest


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("tracestore", "regression fixtures from tracestore")
    folders = "a folder of fixtures, each arm of which becomes a test; or FOLDER=MODULE:NAME"
    handler = "the step to test, as MODULE:NAME; or reference, or recorded"
    group.addoption("--tracestore-fixtures", action="append", metavar="FOLDER", help=folders)
    group.addoption("--tracestore-handler", metavar="MODULE:NAME", help=handler)
    parser.addini("tracestore_fixtures", folders, type="linelist")
    parser.addini("tracestore_handler", handler)
    stubs = "a dict of functions that answer the calls which a fixture cannot, as MODULE:NAME"
    desk, enforce = "a desk file in place of the recorded desk", "give the recorder `enforce`"
    group.addoption("--tracestore-stubs", metavar="MODULE:NAME", help=stubs)
    group.addoption("--tracestore-desk", metavar="FILE", help=desk)
    group.addoption("--tracestore-enforce", action="store_true", help=enforce)
    parser.addini("tracestore_stubs", stubs)
    parser.addini("tracestore_desk", desk)
    parser.addini("tracestore_enforce", enforce, type="bool")
    group.addoption("--tracestore-live-model", action="store_true", help="really call the model")
    trials = "play each arm N times, all of which must pass"
    group.addoption("--tracestore-trials", type=int, default=1, metavar="N", help=trials)


def pytest_configure(config: "pytest.Config") -> None:
    settings = (config.getoption("tracestore_fixtures"), config.getini("tracestore_fixtures"))
    if any(settings) or config.getoption("tracestore_handler"):
        if getattr(pytest, "version_tuple", (6,)) < (7,):
            raise pytest.UsageError(
                f"tracestore's fixtures do not run on pytest {pytest.__version__}. Upgrade to "
                "pytest 8, or play them with `tracestore fixture run`."
            )
        from tracestore.fixtures.collect import FixtureCollection

        config.pluginmanager.register(FixtureCollection(config), "tracestore-fixtures")
