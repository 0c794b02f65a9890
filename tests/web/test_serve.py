"""The real server: its index, its addresses and its guards."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from base64 import b64encode
from html import unescape
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.importers.otlp.building import RISK, lines, request, span
from tests.support import Trace, desk
from tests.web.serving import serving
from tests.web.traces import late, parts, text_of
from tracestore.store import Store

TOKEN = "a-token-for-these-tests"
SPANS = {"method": "POST", "body": "{}", "Content-Type": "application/json"}


def fetch(url, path="/", *, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=120)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def links(html, label=".*?"):
    found = re.findall(f'<a [^>]*href="([^"#]*)[^"]*">{label}</a>', html)
    return ["/" + unescape(href).removeprefix("./") for href in found]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server on 60 agents, of which the first 25 have an incident each."""
    folder = tmp_path_factory.mktemp("served")
    with Store(folder / "traces.db") as store:
        traces = [late(f"desk-{number:02}") for number in range(25)]
        traces += [Trace(f"desk-{number}").snapshot(1) for number in range(25, 60)]
        store.append(record for trace in traces for record in trace.data)
        with serving(folder / "traces.db", env={"TRACESTORE_CACHE": str(folder / "cache")}) as url:
            yield url


def test_it_listens_on_loopback(served):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", served)


@pytest.mark.parametrize(("name", "total"), [("incidents", 25), ("agents", 60)])
def test_paging_reaches_each_row_once(served, name, total):
    seen, following, pages = [], ["/"], 0
    while following:
        html = fetch(served, following[0]).text
        section = re.search(f'<h2 id="{name}">(.*?)</nav>', html, re.DOTALL)[1]
        seen += [link for link in links(section) if link.startswith(("/report", "/agent"))]
        following, pages = links(html, f"Next {name}"), pages + 1
    assert (len(seen), len(set(seen)), pages) == (total, total, 2)


@pytest.mark.parametrize(
    ("query", "says"),
    [
        ("", "25 incidents among 60 agents"),
        ("agents=99999999999999999999999&incidents=-1", "51 to 60 of 60"),
        ("agents=two", "1 to 50 of 60"),
        ("search=+DESK-2", "5 incidents among 10 agents"),
        ("search=%25'%00%ff", "No agent's name holds"),
    ],
)
def test_the_index_takes_any_query(served, query, says):
    assert says in text_of(fetch(served, f"/?{query}").text)


def test_an_incident_has_an_address(served):
    response = fetch(served, "/report?agent=desk-07&around=c1")
    assert parts(response.text, "<h1.*?</h1>")[0].startswith("desk-07 relied on")
    assert "default-src 'none'" in response.getheader("Content-Security-Policy")
    assert "frame-ancestors 'none'" in response.getheader("Content-Security-Policy")


@pytest.mark.parametrize(
    ("query", "says"),
    [("", "names no agent"), ("agent=desk07", "desk-07"), ("agent=desk-07&around=c11", "c1 ")],
)
def test_an_unknown_name_gets_the_nearest(served, query, says):
    response = fetch(served, f"/report?{query}")
    assert response.status == 404
    assert says in text_of(response.text).replace(",", " ").replace(". ", " ")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9999", 200),
        ("LOCALHOST", 200),
        ("[::1]:4318", 200),
        ("other.test", 403),
        ("localhost.other.test", 403),
        ("127.0.0.1.other.test:4318", 403),
        ("[", 403),
        ("", 403),
    ],
)
def test_host_is_checked(served, host, status):
    assert fetch(served, Host=host).status == status
    assert fetch(served, "/v1/traces", **SPANS, Host=host).status == status


@pytest.mark.parametrize("path", ["agent", "conversation", "record", "state", "stats", "nothing"])
def test_every_page_is_guarded(served, path):
    address = f"/{path}?agent=desk-07&id=c1"
    assert fetch(served, address, Host="other.test").status == 403
    response = fetch(served, address)
    assert response.status == (404 if path == "nothing" else 200)
    assert "default-src 'none'" in response.getheader("Content-Security-Policy")


def test_every_page_on_postgres(postgres_url):
    with Store(postgres_url) as store, serving(postgres_url) as url:
        store.append(late().data)
        assert fetch(url, "/agent?agent=desk-1&search=risk").status == 200
        body = lines(request(span(1, RISK), resource={"service.name": "desk-1"}))
        assert fetch(url, "/v1/traces", **SPANS | {"body": body}).status == 200
        for address, says in {
            "/": "above its limit of 18",
            "/stats": "risk 2",
            "/agent?agent=desk-1&search=risk": "2 pass these filters",
            "/conversation?agent=desk-1&id=r1": "It used a stale result of risk",
            "/record?agent=desk-1&id=c1": "limit_breached",
            "/state?agent=desk-1": "/portfolio/X 16 21",
            "/report?agent=desk-1&around=s2": "desk-1 relied on",
        }.items():
            assert says in text_of(fetch(url, address).text), address
        for address in ("/agent?agent=%00", "/conversation?agent=desk-1&id=%00%ff"):
            assert fetch(url, address).status == 404


def test_a_web_page_cannot_send_spans(served):
    assert fetch(served, "/v1/traces", **SPANS, Origin="null").status == 403


def test_a_new_store_behind_a_token_follows_appends(tmp_path):
    def basic(password):
        return "Basic " + b64encode(f"anyone:{password}".encode()).decode()

    db, bearer = tmp_path / "new.db", {"Authorization": f"Bearer {TOKEN}"}
    with (
        open(tmp_path / "stderr", "w") as stderr,
        serving(db, "--host", "0.0.0.0", env={"TRACESTORE_TOKEN": TOKEN}, stderr=stderr) as url,
    ):
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic é", basic(""), TOKEN):
            assert fetch(url, Authorization=wrong).status == 401
            assert fetch(url, "/v1/traces", **SPANS, Authorization=wrong).status == 401
        assert fetch(url, "/report?agent=a").getheader("WWW-Authenticate").startswith("Basic")
        assert fetch(url, "/v1/traces", **SPANS, **bearer).status == 200
        assert "no records yet" in fetch(url, Authorization=basic(TOKEN), Host="desk.test").text
        trace = Trace().snapshot(1, desk(16))
        with Store(db, create=False) as store:
            store.append(trace.data)
            assert "0 incidents among 1 agent" in fetch(url, **bearer).text
            store.append(trace.commit(buy=5).data)
            assert "1 incident among 1 agent" in fetch(url, **bearer).text
    assert TOKEN not in url + (tmp_path / "stderr").read_text()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [(["--host", "0.0.0.0"], "needs a token"), (["--token", "short"], "16 or more")],
)
def test_a_refusal_creates_no_store(cli, tmp_path, monkeypatch, arguments, says):
    monkeypatch.delenv("TRACESTORE_TOKEN", raising=False)
    assert says in cli("serve", "--port", 0, *arguments, exits=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1], exits=2)
    assert re.search("already in use.*--port", result.stderr)


def test_only_serve_needs_the_extra(tmp_path):
    with Store(tmp_path / "traces.db") as store:
        store.append(late().data)

    def without_extra(*arguments):
        code = (
            "import sys; sys.modules.update(starlette=None, uvicorn=None, opentelemetry=None); "
            "from tracestore.cli.main import main; main()"
        )
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    refused = without_extra("serve", "--port", "0")
    assert (refused.returncode, "the extra `serve`" in refused.stderr) == (2, True)
    written = without_extra("report", "desk-1", "--out", "a.html", "--json")
    assert json.loads(written.stdout) == {"path": "a.html"}


def test_a_token_that_is_set_but_empty_is_refused(cli, tmp_path, monkeypatch):
    assert "set, but empty" in cli("serve", "--port", 0, "--token", "", exits=2).stderr
    monkeypatch.setenv("TRACESTORE_TOKEN", "")
    assert "set, but empty" in cli("serve", "--port", 0, exits=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_store_file_that_is_replaced_is_the_one_shown_and_written(tmp_path, put):
    db, other = tmp_path / "traces.db", tmp_path / "other.db"
    for path, agent in ((db, "before"), (other, "after")):
        with Store(path) as store:
            store.append(late(agent).data)

    def send(url, number):
        body = lines(request(span(number, RISK), resource={"service.name": f"sender-{number}"}))
        return fetch(url, "/v1/traces", **SPANS | {"body": body}).status

    with serving(db) as url:
        assert (send(url, 1), "before" in text_of(fetch(url).text)) == (200, True)
        put(other, db)
        assert fetch(url, "/report?agent=before").status == 404
        assert (send(url, 2), "sender-1" in fetch(url).text) == (200, False)
        with Store(db) as store:
            assert {record.agent for record in store.records()} == {"after", "sender-2"}
            assert store.verify().ok
        db.unlink()
        assert "There is no store" in fetch(url).text
        assert (send(url, 3), db.exists()) == (503, False)
