"""An OpenAI-compatible endpoint on a loopback port, for the scripted models."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.experiments.models import MODELS


class Provider(ThreadingHTTPServer):
    """`fault(request)` may return a status and a body to send in place of the model's reply."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.key, self.fault = dict(MODELS), None, lambda request: None
        self.requests = []

    def answer(self, path, key, request):
        if path not in ("/v1/models", "/v1/chat/completions"):
            return 404, "<html>Not found</html>"
        if request:
            self.requests.append(request)
        if self.key and key != self.key:
            return error(401, f"Incorrect API key provided: {key}")
        if request is None:
            return 200, {"object": "list", "data": [{"id": name} for name in self.models]}
        if fault := self.fault(request):
            return fault
        if (name := request["model"]) not in self.models:
            return error(404, f"The model `{name}` does not exist.")
        return completion(name, self.models[name](request["messages"]))


def error(status, message, **more):
    return status, {"error": {"message": message, **more}}


def completion(model, text, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, {"object": "chat.completion", "model": model, "choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(None)

    def do_POST(self):
        self._answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _answer(self, request):
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, body = self.server.answer(self.path, key, request)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):  # The client may have timed out.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def providing():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
