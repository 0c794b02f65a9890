"""The routes of `serve` and their parameters, found by asking a real server."""

import gzip
import json
import os
import re
import subprocess
import sys
import zlib
from base64 import b64encode
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

import tracestore
from tests.promises.pinning import SAMPLES, keys

_TOKEN = "a-token-for-the-tests"
_BEARER = {"Authorization": f"Bearer {_TOKEN}"}
_AGENTS = 120
"""More than a page holds, so that asking for the second page has an effect."""
_PARAMETERS = [
    ("/?", "search=desk-11"),
    ("/?", "agents=2"),
    ("/?", "incidents=2"),
    ("/report?", "agent=desk-1"),
    ("/report?agent=desk-1&", "around=no-such-record"),
]


def server_lines():
    story = list(map(json.loads, (SAMPLES / "late_answer.jsonl").read_bytes().splitlines()))
    with tracestore.Store("served.db") as store:
        store.append(one | {"agent": f"desk-{n}"} for n in range(_AGENTS) for one in story)
    command = [sys.executable, "-m", "tracestore", "--db", "served.db", "serve", "--port", "0"]
    env = os.environ | {"TRACESTORE_TOKEN": _TOKEN}
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, env=env) as server:
        try:
            started = json.loads(server.stdout.readline())
            ask = partial(_ask, urlsplit(started["url"]).netloc)
            found = [f"json serve: {key}" for key in keys(started)]
            return [*found, *_page_lines(ask), *_span_lines(ask)]
        finally:
            server.kill()


def _ask(address, path, body=None, headers=_BEARER):
    connection = HTTPConnection(address, timeout=120)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


def _page_lines(ask):
    def read(path):
        """A page less its tags, since links carry on any parameter, heeded or not."""
        status, page = ask(path)
        return status, re.sub(rb"<[^>]*>", b"", page).split()

    for path in ("/", "/report?agent=desk-1", "/report?agent=nobody"):
        yield f"route GET {path}: answers {ask(path)[0]}"
    for path, parameter in _PARAMETERS:
        without = read(path)
        assert without == read(f"{path}unknown=1"), f"{path} differs each time, which hides effects"
        if read(path + parameter) != without:
            yield f"route GET {path.partition('?')[0]}: {parameter.partition('=')[0]}="
    if ask("/", headers={})[0] == 401:
        yield "environment TRACESTORE_TOKEN"
    password = b64encode(f"anyone:{_TOKEN}".encode()).decode()
    if ask("/", headers={"Authorization": f"Basic {password}"})[0] == 200:
        yield "route GET /: takes the token as a password"


def _span_lines(ask):
    def post(body, media="application/json", encoding="identity"):
        headers = {"Content-Type": media, "Content-Encoding": encoding}
        return ask("/v1/traces", body, _BEARER | headers)

    route = "route POST /v1/traces"
    for media, empty in [("application/json", b"{}"), ("application/x-protobuf", b"")]:
        for encoding, pack in [
            ("identity", bytes),
            ("gzip", gzip.compress),
            ("deflate", zlib.compress),
        ]:
            if post(pack(empty), media, encoding)[0] == 200:
                yield f"{route}: takes {media}, {encoding}"
    span = {"attributes": [{"key": "tracestore.kind", "value": {"stringValue": "tool"}}]}
    bad_span = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    for name, body in [("a bad span", bad_span), ("a bad body", b"{")]:
        status, reply = post(body)
        yield f"{route}: answers {name} with {status}"
        if status != 404:
            yield from (f"{route}: {key}" for key in keys(json.loads(reply)))
