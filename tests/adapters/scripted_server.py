"""An OpenAI-compatible server on loopback, whose models are generators.

A script yields each reply: text, a call, or a list of calls. It is sent the texts of the results
that have come since its last reply. The server speaks Chat Completions and Responses, streamed or
not, and a request's `model` chooses the script.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


class Failure:
    """A reply that is an HTTP error."""

    def __init__(self, status=400):
        self.status = status


class ScriptedServer:
    def __init__(self):
        self.scripts, self.requests, self.errors = {}, [], []
        self.reset()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._http.shutdown()
        self._http.server_close()

    def reset(self):
        self.scripts, self.requests, self.errors = {}, [], []
        self.call_ids = (f"call_{number}" for number in count(1))
        self._replies, self._started = count(1), set()

    def play(self, script, model="scripted"):
        """Let `script` answer for `model`. Once it ends, the model says "Done."."""
        self.scripts[model] = script
        self._started.discard(model)

    def reply(self, body):
        """The next reply, as (number, text, calls), or a Failure."""
        self.requests.append(body)
        model, script = body["model"], self.scripts[body["model"]]
        results = _new_results(body) if model in self._started else None
        self._started.add(model)
        try:
            said = script.send(results)
        except StopIteration:
            said = "Done."
        except Exception as error:
            self.errors.append(error)
            return Failure()
        if isinstance(said, Failure):
            return said
        calls = [] if isinstance(said, str) else [said] if isinstance(said, dict) else said
        named = [{"id": next(self.call_ids), **one} for one in calls]
        return next(self._replies), None if calls else said, named


def results_in(body):
    """The text of each tool result in a request, by the id of its call."""
    return dict(filter(None, map(_result, body.get("messages") or body["input"])))


def _result(item):
    if item.get("role") == "tool":
        return item["tool_call_id"], _text(item["content"])
    if item.get("type") == "function_call_output":
        return item["call_id"], _text(item["output"])
    return None


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _new_results(body):
    results = []
    for item in reversed(body.get("messages") or body["input"]):
        if (result := _result(item)) is None:
            break
        results.insert(0, result[1])
    return results


class _Handler(BaseHTTPRequestHandler):
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.owner.reply(body)
        if isinstance(reply, Failure):
            self._send(reply.status, "application/json", '{"error": {"message": "scripted"}}')
            return
        whole, events = (_response if self.path.endswith("/responses") else _chat)(body, *reply)
        if body.get("stream"):
            lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
            self._send(200, "text/event-stream", f"{lines}data: [DONE]\n\n")
        else:
            self._send(200, "application/json", json.dumps(whole))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data := text.encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        """Tests read `requests` instead."""


def _chat(body, number, text, calls):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": body["model"]}
    finish = "tool_calls" if calls else "stop"
    message, deltas = {"role": "assistant", "content": text}, [{"role": "assistant"}]
    if text:
        deltas += [{"content": text[:2]}, {"content": text[2:]}]
    for index, one in enumerate(calls):
        start, arguments = {"id": one["id"], "type": "function"}, one["arguments"]
        function = {"name": one["name"], "arguments": arguments}
        message.setdefault("tool_calls", []).append(start | {"function": function})
        first = start | {"index": index, "function": function | {"arguments": arguments[:5]}}
        rest = {"index": index, "function": {"arguments": arguments[5:]}}
        deltas += [{"tool_calls": [first]}, {"tool_calls": [rest]}]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [choice]} for choice in choices]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": USAGE}
    return whole, [*events, chunk | {"choices": [], "usage": USAGE}]


def _response(body, number, text, calls):
    done = {"status": "completed"}
    output = [
        done | one | {"type": "function_call", "id": f"fc_{one['id']}", "call_id": one["id"]}
        for one in calls
    ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        output.append(done | message | {"content": content})
    whole = done | {"id": f"resp_{number}", "object": "response", "created_at": 1}
    whole |= {"model": body["model"], "output": output, "tools": [], "tool_choice": "auto"}
    whole |= {"parallel_tool_calls": True}
    events = [{"type": "response.created", "response": whole | {"output": []}}]
    for index, item in enumerate(output):
        for stage in ("added", "done"):
            kind = f"response.output_item.{stage}"
            events.append({"type": kind, "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": place} for place, event in enumerate(events)]
