"""Conversations for the pages to show, and a way to ask for a page without a server."""

import json
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.testclient import TestClient

from tracestore.adapters import messages
from tracestore.adapters.messages import Prompt, Returned
from tracestore.adapters.model_calls import ModelCall
from tracestore.adapters.runs import AgentRun
from tracestore.adapters.tool_calls import ToolCall
from tracestore.adapters.watch import Watch
from tracestore.demo.tool_loop import DESK
from tracestore.log.log import Log
from tracestore.recorder.recorder import Recorder
from tracestore.web.routes import not_found, page_routes

SYSTEM = "You trade for the desk.\n" + "Mind the limits. " * 600 + "The last rule."


@contextmanager
def browsing(db):
    """Yields `get(path, **query)`, which gives the page's HTML."""
    with Log(db) as log:
        app = Starlette(routes=page_routes(log), exception_handlers={404: not_found})
        client = TestClient(app)

        def get(path, status=200, **query):
            response = client.get(path, params=query or None)
            assert response.status_code == status, response.text[-600:]
            return response.text

        yield get


def transcript(path, *chats):
    """A file of OpenAI chats. Each is a question, and the result of the one call that it led to."""
    lines = []
    for number, (question, result) in enumerate(chats):
        function = {"name": "look_up", "arguments": json.dumps({"page": number})}
        asked = {"id": f"call_{number}", "type": "function", "function": function}
        said = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": question},
            {"role": "assistant", "content": None, "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": asked["id"], "content": result},
            {"role": "assistant", "content": f"That is all on page {number}."},
        ]
        lines.append(json.dumps({"messages": said}))
    path.write_text("\n".join(lines))
    return path


def trade(db, *, outside_fill=True, enforce=False):
    """Two runs of one chat: the model reads its positions, and orders when it is next asked."""
    held = {"ACME": 60}
    history = [{"role": "system", "content": SYSTEM}]
    with Recorder(db, agent="trader", desk=DESK, enforce=enforce) as rec:
        limits = [{"path": "/positions/*", "max": 100}]
        rec.state({"positions": held, "mandate": {"version": 1, "limits": limits}})
        watch = Watch(rec, mark_stale=True)

        def place_order(symbol, qty):
            rec.fill(effects={"/positions/ACME": qty}, order_id="O-1", fill_id="F-2")
            return {"order_id": "O-1"}

        def prompt():
            results = [message for message in history if message["role"] == "tool"]
            return Prompt("scripted", list(history), results=results)

        def run(question, tool, arguments, work, answer):
            this = AgentRun(watch)
            history.append({"role": "user", "content": question})
            asked = messages.tool_call(f"call_{len(history)}", tool, arguments)
            with ModelCall(this, prompt) as thinking:
                thinking.replied(reply := messages.assistant(None, [asked]))
            with ToolCall(this, tool, asked.copy, lambda error: "failed") as call:
                instead = call.instead
                result = instead.output if instead else call.returned(work(**arguments), Returned)
            history.extend([reply, messages.tool_result(asked["id"], messages.as_text(result))])
            with ModelCall(this, prompt) as thinking:
                thinking.replied(reply := messages.assistant(answer, []))
            history.append(reply)
            this.returned()

        run("What do we hold?", "get_positions", {}, held.copy, "We hold 60 ACME.")
        if outside_fill:
            rec.fill(effects={"/positions/ACME": 30}, fill_id="F-1")
        run("Fill our limit.", "place_order", {"symbol": "ACME", "qty": 40}, place_order, "Done.")
