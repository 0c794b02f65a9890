"""OTLP/HTTP, against the real `serve`."""

import gzip
import json
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
import requests
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from tests.importers.otlp.building import (
    AGENT,
    RISK,
    binary,
    late_answer,
    lines,
    note,
    ours,
    records,
    request,
    span,
    span_id,
)
from tests.support import desk
from tests.web.serving import serving
from tracestore.replay.records.parsing import data_of
from tracestore.store import Store
from tracestore.web.otlp_limits import MAX_BODY_BYTES
from tracestore.web.otlp_replies import JSON, PROTOBUF

FORMS = {JSON: lines, PROTOBUF: binary}
both = pytest.mark.parametrize("media", FORMS)


class Server:
    def __init__(self, url, target):
        self.url, self.target, self._names = f"{url}/v1/traces", target, count()

    def agent(self):
        return f"desk-{next(self._names)}"

    def post(self, body, media=JSON, encoding=None):
        headers = {"Content-Type": media, "Content-Encoding": encoding}
        return requests.post(self.url, body, headers=headers, timeout=120)

    def send(self, agent, *spans, media=JSON):
        return self.post(FORMS[media](request(*spans, resource={"service.name": agent})), media)

    def stored(self, agent):
        with Store(self.target) as store:
            return [data_of(record) for record in store.records() if record.agent == agent]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    target = tmp_path_factory.mktemp("otlp") / "traces.db"
    with serving(target) as url:
        yield Server(url, target)


def partial_success(reply, media):
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, media)
    if media == JSON:
        told = reply.json()["partialSuccess"]
        return int(told["rejectedSpans"]), told["errorMessage"]
    told = ExportTraceServiceResponse.FromString(reply.content).partial_success
    return told.rejected_spans, told.error_message


def failure(reply, media):
    assert reply.headers["Content-Type"] == media
    status = Status(**reply.json()) if media == JSON else Status.FromString(reply.content)
    return reply.status_code, status.message


@pytest.mark.parametrize(
    ("processor", "compression"),
    [(BatchSpanProcessor, Compression.Gzip), (SimpleSpanProcessor, Compression.NoCompression)],
)
def test_the_audit_finds_the_late_answer_that_the_real_sdk_sent(server, processor, compression):
    agent = server.agent()
    provider = TracerProvider(resource=Resource.create({"service.name": agent}))
    exporter = OTLPSpanExporter(server.url, compression=compression, timeout=120)
    provider.add_span_processor(processor(exporter))
    start = provider.get_tracer("desk").start_as_current_span

    with start("start-up") as up:
        up.add_event("tracestore.run", ours(ledger=["/portfolio/*"]))
        up.add_event("tracestore.state", ours(version=1, snapshot=json.dumps(desk())))
    with start("add X", attributes=AGENT | ours(snapshot_version=1)) as decision:
        asked = RISK | ours(snapshot_version=1, depends_on=["/portfolio/X"])
        with start("execute_tool risk", attributes=asked) as risk:
            with start("fill") as fill:
                effects = '{"/portfolio/X": 6}'
                fill.add_event(
                    "tracestore.outcome", ours(id="f", status="executed", effects=effects)
                )
                state = ours(version=2, snapshot=json.dumps(desk(16)), outcome_ids=["f"])
                fill.add_event("tracestore.state", state)
            claims = [{"id": "fits", "type": "conclusion", "text": "5 more fit"}]
            risk.set_attribute("tracestore.claims", json.dumps(claims))
        buy = json.dumps({"type": "buy", "effects": {"/portfolio/X": 5}})
        decision.set_attributes(ours(action=buy, uses=[span_id(risk.get_span_context().span_id)]))
    provider.shutdown()

    with Store(server.target) as store:
        report = store.audit(agent)
    found = {finding.code: finding.message for finding in report.findings}
    assert {*found} == {
        "late_response",
        "obsolete_claim_used",
        "action_not_rebound",
        "limit_breached",
    }
    assert "5 more fit" in found["obsolete_claim_used"]
    assert report.unchecked == []


@both
def test_what_is_acknowledged_is_stored_once_and_as_from_a_file(server, media):
    agent = server.agent()
    expected = records(lines(request(*late_answer(), resource={"service.name": agent})))
    for _ in range(2):
        reply = server.send(agent, *late_answer(), media=media)
        assert (reply.status_code, reply.headers["Content-Type"]) == (200, media)
        assert reply.content == (b"{}" if media == JSON else b"")
        assert server.stored(agent) == expected


@pytest.mark.parametrize(
    ("encoding", "pack"), [("GZIP", gzip.compress), ("deflate", zlib.compress)]
)
def test_compression(server, encoding, pack):
    agent = server.agent()
    body = pack(lines(request(span(1, RISK), resource={"service.name": agent})))
    assert failure(server.post(body[:-6], JSON, encoding), JSON)[0] == 400
    assert server.stored(agent) == []
    assert server.post(body, "Application/JSON; charset=utf-8", encoding).status_code == 200
    assert len(server.stored(agent)) == 2


@pytest.mark.parametrize(("body", "media"), [(b"", PROTOBUF), (b"{}", JSON), (b"", JSON)])
def test_an_empty_request_succeeds(server, body, media):
    assert server.post(body, media).status_code == 200


def test_unknown_fields_are_ignored(server):
    assert partial_success(server.post(b'{"later": 1}'), JSON)[0] == 0


@both
def test_a_malformed_span_is_rejected_whole_and_alone(server, media):
    agent = server.agent()
    reply = server.send(agent, span(1, RISK), span(2, RISK | ours(claims="[{")), media=media)
    rejected, message = partial_success(reply, media)
    assert rejected == 1
    assert f'span {span_id(2)} ("span 2"): `tracestore.claims`' in message
    assert len(server.stored(agent)) == 2


def test_a_changed_span_is_a_warning(server):
    agent = server.agent()
    server.send(agent, span(1, RISK))
    rejected, message = partial_success(server.send(agent, span(1, RISK, end=3)), JSON)
    assert (rejected, "`at` was" in message, len(server.stored(agent))) == (0, True, 2)


def stating(number, version):
    return span(number, {}, events=[note("state", 1, version=version, snapshot={"by": number})])


def test_a_state_version_that_is_taken_rejects_only_its_span(server):
    agent = server.agent()
    server.send(agent, stating(1, 1))
    reply = server.send(agent, stating(1, 1), stating(2, 1), stating(3, 2), stating(4, 2))
    rejected, message = partial_success(reply, JSON)
    assert (rejected, "state `version` 1" in message) == (2, True)
    assert [state["snapshot"] for state in server.stored(agent)] == [{"by": 1}, {"by": 3}]


def test_of_senders_that_race_for_a_version_one_wins(server):
    agent = server.agent()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: server.send(agent, stating(n, 1)), range(1, 9)))
    assert {reply.status_code for reply in replies} == {200}
    assert [reply.json() for reply in replies].count({}) == len(server.stored(agent)) == 1


@pytest.mark.parametrize(
    ("body", "media"),
    [(b"\xff\xff", PROTOBUF), (b"{", JSON), (b"[]", JSON), (b'{"resourceSpans": 1}', JSON)],
)
def test_a_malformed_body_gets_400(server, body, media):
    status, message = failure(server.post(body, media), media)
    assert (status, message.startswith("The body")) == (400, True)


def test_other_types_encodings_and_methods(server):
    assert failure(server.post(b"{}", "text/plain"), JSON)[0] == 415
    assert failure(server.post(b"", PROTOBUF, "br"), PROTOBUF)[0] == 415
    reply = requests.get(server.url, timeout=120)
    assert (failure(reply, JSON)[0], reply.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize("how", ["declared", "chunked", "gzip", "deflate"])
def test_a_body_past_the_limit_gets_413(server, how):
    body = bytes(MAX_BODY_BYTES + 1)
    if how in ("gzip", "deflate"):
        reply = server.post({"gzip": gzip, "deflate": zlib}[how].compress(body, 1), PROTOBUF, how)
    else:
        reply = server.post(body if how == "declared" else iter([body]), PROTOBUF)
    status, message = failure(reply, PROTOBUF)
    assert (status, "64 MiB" in message) == (413, True)


def test_a_small_body_that_would_store_far_more_gets_413(server):
    agent = server.agent()
    resource = {"service.name": agent, "ballast": "x" * 2**21}
    body = lines(request(*(span(n, RISK) for n in range(1, 200)), resource=resource))
    assert failure(server.post(body), JSON)[0] == 413
    assert server.stored(agent) == []


def test_a_sender_that_waits_for_the_store_holds_up_no_other(server):
    agent = server.agent()
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(server.target)) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(server.send, agent, span(1, RISK))
        for _ in range(20):
            assert server.post(b"{}").status_code == 200
        assert not waiting.done()
        other.rollback()
        assert waiting.result().status_code == 200
    assert len(server.stored(agent)) == 2


def test_503_while_the_database_is_down_and_a_retry_then_succeeds(postgres_server, postgres_url):
    with serving(postgres_url) as url:
        server = Server(url, postgres_url)
        postgres_server.stop()
        try:
            reply = server.send("desk", span(1, RISK), media=PROTOBUF)
        finally:
            postgres_server.start()
        assert (failure(reply, PROTOBUF)[0], reply.headers["Retry-After"]) == (503, "1")
        assert server.send("desk", span(1, RISK)).status_code == 200
        assert len(server.stored("desk")) == 2
