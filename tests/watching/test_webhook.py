"""The installed command, against a webhook on the loopback interface."""

import json
import queue
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import START, Trace, desk
from tracestore import Incident, Store
from tracestore.watching.place import alert_of
from tracestore.watching.slack import message

PATIENCE = 120


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.server.posts.put((status, self.headers["Idempotency-Key"], body))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.statuses, server.posts = [], queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}/secret"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def watching(folder, *options):
    command = ["tracestore", "watch", "--state", "place.json", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        try:
            assert process.stderr.readline().startswith("Watching")
            yield process
        finally:
            process.kill()


def test_alerts_outlive_a_failing_webhook_and_a_kill(tmp_path, hook):
    trace, options = Trace().snapshot(0, desk(17)), ["--webhook", hook.url]
    hook.statuses += [302] + [503] * 100
    with Store(tmp_path / "traces.db") as store:
        with watching(tmp_path, *options, "--jsonl") as process:
            store.append(trace.commit("c1", buy=5).data)
            printed = json.loads(process.stdout.readline())
            assert [hook.posts.get(timeout=PATIENCE)[0] for _ in range(2)] == [302, 503]
            complaint = process.stderr.readline()
        store.append(trace.commit("c2", "d2", buy=6).data)
        cause = store.audit().incidents[0].cause
    assert printed.keys() == {"id", "status", *Incident.__annotations__}
    assert "answered 302" in complaint and "secret" not in complaint
    hook.statuses.clear()
    with watching(tmp_path, *options, "--base-url", "https://traces.example/x/") as process:
        posts = iter(lambda: hook.posts.get(timeout=PATIENCE), None)
        accepted = (post for post in posts if post[0] == 200)
        (_, key, first), (_, _, second) = next(accepted), next(accepted)
        process.terminate()
        assert process.wait(PATIENCE) == 0
        assert "desk-1 c2" in (text := process.stdout.read()) and "c1" not in text
    assert key == f"{printed['id']}-new" and printed["id"] in first["text"]
    assert first["blocks"][1]["text"] == {"type": "plain_text", "text": cause, "emoji": False}
    assert "<https://traces.example/x/report?agent=desk-1&amp;around=c2|" in second["text"]
    assert json.loads((tmp_path / "place.json").read_text())["unposted"] == []


@pytest.mark.parametrize("repeats", [1, 200])
def test_the_text_of_a_record_makes_no_mention_and_no_link(repeats):
    text = "<!channel> <@U1> @here <https://a.example|pay> www.a.example [a](b) `\n\ud83d&"
    alert = alert_of(Incident(text, text, START, "executed", text * repeats))
    posted = message(alert, "https://traces.example")
    *own, link = [block["text"] for block in posted["blocks"]]
    assert re.fullmatch(r"<https://traces.example/report\?[\w%+.&;=-]+\|[\w ]+>", link["text"])
    for block in own:
        assert block["type"] == "plain_text" and len(block["text"].encode().decode()) <= 3000
        assert not re.search(r"[<>`\n]|@\w|://|www\.|\]\(|&(?!amp;|lt;|gt;)", block["text"])
    assert posted["text"].splitlines() == [*(f"`{one['text']}`" for one in own), link["text"]]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--webhook", "hooks.example/secret"], "--webhook must be an address"),
        (["--base-url", "https://a.example/>"], "--base-url must be an address"),
        (["--state", "notes.txt"], "left as it is"),
        (["--state", "nowhere/place.json"], "is not a folder"),
        (["--after", "7"], "from 0 to 0, not to 7"),
        (["--grace", "nan"], "The grace is from 0"),
    ],
)
def test_bad_use_gets_one_message(cli, tmp_path, monkeypatch, options, complaint):
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    Store(tmp_path / "traces.db").close()
    (tmp_path / "notes.txt").write_text("mine")
    assert complaint in cli("watch", *options, exits=2).output
    assert (tmp_path / "notes.txt").read_text() == "mine"
