"""The endpoint under requests that are too large, senders that stall and a store that is stuck."""

import gzip
import socket
import sqlite3
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
import requests
import uvicorn
from starlette.applications import Starlette

from tests.importers.otlp.building import RISK, binary, lines, request, span
from tests.importers.otlp.test_endpoint import FORMS, Server, both, failure
from tests.log.faults import wait_for
from tests.log.tools import row
from tests.web.serving import serving
from tracestore.log.log import Log
from tracestore.web import otlp, otlp_bodies, otlp_limits
from tracestore.web.connections import ImpatientProtocol
from tracestore.web.otlp_replies import JSON, PROTOBUF, Refusal
from tracestore.web.otlp_storing import store_spans


def field(number, content):
    """One length-delimited field of protobuf."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def scope(content):
    return field(1, field(2, content))


def in_json(spans):
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b{}]}]}]}' % spans


def with_text(text):
    return request(span(1, RISK | {"gen_ai.tool.call.result": text}))


MANY = 200_000
SWOLLEN = {
    "empty spans": (PROTOBUF, "spans", lambda: scope(b"\x12\0" * MANY)),
    "tags spelt long": (PROTOBUF, "spans", lambda: scope(b"\x92\0\0" * MANY)),
    "empty resources": (PROTOBUF, "values", lambda: b"\n\0" * MANY),
    "empty attributes": (PROTOBUF, "values", lambda: scope(field(2, b"\x4a\0" * MANY))),
    "a long list": (PROTOBUF, "values", lambda: binary(with_text([0.5] * 30_000))),
    "empty events": (PROTOBUF, "values", lambda: scope(field(2, b"\x5a\0" * MANY))),
    "one field again": (PROTOBUF, "values", lambda: scope(field(2, b"\x30\1" * MANY))),
    "JSON in a text": (PROTOBUF, "values", lambda: binary(with_text("[" + "[]," * MANY + "0]"))),
    "JSON spans": (JSON, "spans", lambda: in_json(b'{"name":"x"},' * 21_000)),
    "JSON values": (JSON, "values", lambda: in_json(b'{"x":[%b0]},' % (b"0.1," * MANY))),
    "escaped commas": (
        JSON,
        "values",
        lambda: lines(with_text("[" + "0;" * MANY + "0]")).replace(b";", rb"\u002C"),
    ),
}


@pytest.mark.parametrize("shape", SWOLLEN)
def test_a_swollen_request_is_refused_before_it_is_built(shape, monkeypatch):
    monkeypatch.setattr(otlp_limits, "MAX_VALUES", 25_000)
    monkeypatch.setattr(otlp_limits, "MAX_JSON_VALUES", 60_000)
    media, counted, make = SWOLLEN[shape]
    body = make()
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match=f"over [0-9,]+ {counted}") as refused:
            store_spans(None, body, media, "")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (refused.value.status, peak < 2**20) == (413, True)


def test_spans_are_counted_in_any_spelling():
    body = in_json(b"{}," * otlp_limits.MAX_SPANS).replace(b"resourceSpans", b"batches")
    with pytest.raises(Refusal, match="over 20,000 spans"):
        store_spans(None, body, JSON, "")


@both
def test_a_collectors_largest_default_batch_is_within_the_limits(media, monkeypatch):
    wide = FORMS[media](request(span(1, RISK | {f"k{n}": "v" for n in range(100)})))
    if media == JSON:
        assert sum(map(wide.count, b",[{")) * 8192 < otlp_limits.MAX_JSON_VALUES
    else:
        monkeypatch.setattr(otlp_limits, "MAX_VALUES", otlp_limits.MAX_VALUES // 64)
        otlp_limits.limit_contents(wide * (8192 // 64), media)


def test_the_real_server_refuses_a_small_gzip_of_empty_spans_and_goes_on(tmp_path):
    with serving(tmp_path / "traces.db") as url:
        server = Server(url, tmp_path / "traces.db")
        body = gzip.compress(scope(b"\x12\0" * 8_000_000))
        assert len(body) < 20_000
        status, message = failure(server.post(body, PROTOBUF, "gzip"), PROTOBUF)
        assert (status, "20,000 spans" in message) == (413, True)
        assert server.send("desk", span(1, RISK)).status_code == 200


@contextmanager
def in_this_process(log):
    """The endpoint on a real socket, where a test can shorten its patience."""
    app = Starlette(routes=[otlp.traces_route(log)])
    config = uvicorn.Config(app, http=ImpatientProtocol, lifespan="off", ws="none", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield Server(f"http://127.0.0.1:{listener.getsockname()[1]}", log.target)
        finally:
            server.should_exit = True
            thread.join()


START = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"", b""),
        (START, b""),
        (START + b"Content-Length: 9\r\n\r\n{", b"HTTP/1.1 408"),
        (START + b"Content-Length: 2\r\n\r\n{}" + START, b"HTTP/1.1 200"),
    ],
)
def test_a_sender_that_stalls_is_cut_off(tmp_path, monkeypatch, sent, answer):
    monkeypatch.setattr(otlp_bodies, "SILENCE_S", 0.3)
    with Log(tmp_path / "traces.db") as log, in_this_process(log) as server:
        address = ("127.0.0.1", urlsplit(server.url).port)
        with socket.create_connection(address, timeout=60) as sender, sender.makefile("rb") as said:
            sender.sendall(sent)
            assert said.read()[:12] == answer


def test_every_sender_behind_a_stuck_store_hears_503_and_its_retry_succeeds(tmp_path, monkeypatch):
    monkeypatch.setattr(otlp, "_ANSWER_S", 0.2)
    conversions = []
    monkeypatch.setattr(otlp, "store_spans", lambda *a: conversions.append(1) or store_spans(*a))
    with Log(tmp_path / "traces.db") as log, in_this_process(log) as server:

        def send_all():
            with ThreadPoolExecutor(4) as pool:
                replies = pool.map(lambda n: server.send("desk", span(n, RISK)), range(1, 5))
                return {reply.status_code for reply in replies}

        with closing(sqlite3.connect(log.target)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert send_all() == {503}
        monkeypatch.setattr(otlp, "_ANSWER_S", 60)
        assert send_all() == {200}
        assert (len(server.stored("desk")), len(conversions)) == (8, 4)


def test_bodies_do_not_pile_up_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(otlp, "_MOST_WAITING_BYTES", 1000)
    with Log(tmp_path / "traces.db") as log, in_this_process(log) as server:
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as slow:
            slow.sendall(START + b"Content-Length: 900\r\n\r\n" + b" " * 800)
            wait_for(lambda: server.post(b"{}" + b" " * 500).status_code == 503, "the refusal")
        wait_for(lambda: server.post(b"{}" + b" " * 500).status_code == 200, "room")


def test_a_live_commit_gets_in_while_a_large_request_is_stored(tmp_path, monkeypatch):
    body = binary(request(*(span(n, RISK) for n in range(1, 1500))))
    with Log(tmp_path / "traces.db") as log, Log(log.target) as live, ThreadPoolExecutor() as pool:
        insert, commits = log.database.insert, []

        def while_a_commit_waits(*arguments):
            if not commits:
                commits.append(pool.submit(live.append, [row("commit", agent="live")]))
                time.sleep(0.5)
            insert(*arguments)

        monkeypatch.setattr(log.database, "insert", while_a_commit_waits)
        store_spans(log, body, PROTOBUF, "")
        assert commits[0].result().appended == 1
        assert live.find("live", "commit").seq < live.head().seq == 2999


def test_401_and_403_are_printed_and_answered_as_otlp(tmp_path):
    token = "a-token-for-these-tests"
    with (
        open(tmp_path / "stderr", "w") as stderr,
        serving(tmp_path / "traces.db", "--token", token, stderr=stderr) as url,
    ):
        for media in FORMS:
            for status, says, headers in (
                (401, "none was given", {}),
                (401, "another was given", {"Authorization": "Bearer mistyped"}),
                (403, "desk.test", {"Authorization": f"Bearer {token}", "Host": "desk.test"}),
            ):
                headers = {"Content-Type": media, **headers}
                reply = requests.post(f"{url}/v1/traces", b"", headers=headers, timeout=120)
                assert failure(reply, media)[0] == status
                assert says in failure(reply, media)[1]
        assert requests.get(url, timeout=120).status_code == 401
    printed = (tmp_path / "stderr").read_text()
    assert [printed.count(f"nswered {status} to 127.0.0.1") for status in (401, 403)] == [5, 2]
    assert token not in printed
    assert "mistyped" not in printed
