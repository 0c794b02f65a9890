"""The released code reads what uses nothing new, and refuses the rest by name."""

import io
import json
import subprocess
import sys
import tarfile

import pytest

from tests.fixtures.kit import fixture_of, stale_answer
from tests.support import ROOT, Trace, at, desk
from tracestore import Store

RELEASE = "f732a29"
X = "/portfolio/X"
PRICED = {"path": X, "price": "/market/X", "max": 500}

READ_EACH = """
import sys
from tracestore import Store, TracestoreError
for path in sys.argv[1:]:
    try:
        with Store(path) as store:
            print("read", store.audit().records)
    except TracestoreError as error:
        print(error)
"""

RUN_EACH = """
import sys
from tracestore import TracestoreError, run_fixture
for path in sys.argv[1:]:
    try:
        print("passed", run_fixture(path, "reference").passed)
    except TracestoreError as error:
        print(error)
"""


def start():
    return Trace().snapshot(1)


def buy(**more):
    return start().commit(action={"type": "buy", "effects": {X: 1}, **more})


NEW = [
    start().run(orders=True),
    start().run(closed=True),
    start().run(max_age={"observation": 60}),
    start().ask(clock_at=at(0)),
    start().answer(claims=[{"id": "a", "type": "rule", "holds_while": [{"path": X, "max": 1}]}]),
    buy(order_id="O-1"),
    buy(needs=["risk"]),
    start().fill(order_id="O-1"),
    start().fill(filled_at=at(0)),
    start().fill(status="expired"),
    start().set(2, "/note", 1, polled={X: 10}),
    start().set(2, "/mandate/limits/-", PRICED),
    start().set(2, "/mandate/limits/0/per_order", True),
    start().snapshot(2, desk(mandate={"limits": [PRICED]})),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder that holds the release's source."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy lacks the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="tar")
    return folder


def test_the_release_refuses_each_new_member_by_name(released, tmp_path):
    paths = []
    for number, trace in enumerate([buy().fill(status="canceled", order_id=""), *NEW]):
        paths.append(tmp_path / f"{number}.db")
        with Store(paths[-1]) as store:
            store.append(trace.data)
    command = [sys.executable, "-c", READ_EACH, *paths]
    said = subprocess.run(command, cwd=released, capture_output=True, text=True, check=True)
    old, *new = said.stdout.splitlines()
    assert old == "read 3"
    assert len(new) == len(NEW)
    for line in new:
        assert "`format` is 2, and this release reads 1. Upgrade tracestore" in line


def test_the_release_refuses_a_format_2_fixture_by_name(released, tmp_path):
    newer = stale_answer(Trace().run(orders=True))
    paths = []
    for name, trace in (("old", stale_answer()), ("new", newer)):
        (tmp_path / name).mkdir()
        paths.append(fixture_of(tmp_path / name, trace))
    assert [json.loads(path.read_text())["format"] for path in paths] == [1, 2]
    command = [sys.executable, "-c", RUN_EACH, *paths]
    said = subprocess.run(command, cwd=released, capture_output=True, text=True, check=True)
    old, new = said.stdout.splitlines()
    assert old == "passed True"
    assert paths[1].name in new
    assert "`format` is 2, and this release reads 1. Upgrade tracestore" in new
