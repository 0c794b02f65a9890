"""A scripted server, and a desk on which an agent trades."""

import logging

import pytest

from tests.adapters.scripted_server import ScriptedServer
from tests.adapters.trading import Trading
from tests.simulator.recorder_time import recorders_on


@pytest.fixture(scope="session")
def running_server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def server(running_server):
    running_server.reset()
    yield running_server
    assert not running_server.errors


@pytest.fixture
def trading(server, tmp_path, caplog):
    """Opens a `Trading`, on simulated time. A fault that the adapter logs fails the test."""
    opened = []

    def open(*args, **options):
        desk = Trading(server, tmp_path / f"traces{len(opened)}.db", *args, **options)
        opened.append((desk, clock := recorders_on(desk.broker.timeline)))
        clock.start()
        return desk.start()

    yield open
    for desk, clock in reversed(opened):
        desk.rec.close()
        clock.stop()
    logged = [one for one in caplog.get_records("call") if one.levelno >= logging.ERROR]
    assert not [one.getMessage() for one in logged if one.name == "tracestore"]
