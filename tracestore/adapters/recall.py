"""Reads back from the log the calls that memory lacks, as it does after a restart."""

from collections.abc import Iterable, Sequence
from functools import partial

from tracestore.adapters.memory import Asked, CallsWithId, Recorded, Reply, slim
from tracestore.adapters.prompts import read_prompt, result_ids
from tracestore.adapters.watch import Watch
from tracestore.recorder.answers import Delivery, Sent
from tracestore.recorder.journal import Noted
from tracestore.recorder.lookups import Lookup
from tracestore.recorder.requests import call_prefix
from tracestore.replay.desk.orders import receipt_of
from tracestore.replay.records.models import ANSWERS, Decision, Record, Request, Response
from tracestore.replay.records.prompts import Prompts
from tracestore.replay.text.wording import shown

PATIENCE_S = 5.0
"""After this the agent goes on, and what the store has not told counts as unrecorded."""


def unknown(watch: Watch, call_ids: Iterable[str]) -> list[str]:
    with watch.core.journal.lock:
        return [id for id in dict.fromkeys(call_ids) if watch.memory.calls.get(id) is None]


def start_results(watch: Watch, call_ids: Sequence[str]) -> None:
    """Begin to read the results with these ids. The core's `lookups` says when that is done."""
    work = partial(_results, watch, call_ids)
    watch.core.lookups.start(Lookup(work, "look up the results in a prompt"))


def start_order(watch: Watch, call_id: str) -> None:
    """Begin to read the reply that asked for an order, and what stood in its prompt."""
    work = partial(_order, watch, call_id)
    watch.core.lookups.start(Lookup(work, f"look up the prompt behind the call {call_id}"))


def _results(watch: Watch, call_ids: Sequence[str]) -> None:
    """The latest first, as those are the ones that count."""
    answered: set[object] = set()
    for id in reversed(unknown(watch, call_ids)):
        records, found = watch.core.journal.sink.starting_with(call_prefix(id)), CallsWithId()
        for result, output in _recorded(watch, records, answered if len(records) == 2 else None):
            found.add(result, output)
        with watch.core.journal.lock:
            if watch.memory.calls.get(id) is None:
                watch.memory.calls.put(id, found)


def _recorded(
    watch: Watch, records: Sequence[Record], answered: set[object] | None = None
) -> Iterable[tuple[Recorded, object]]:
    requests = {record.id: record for record in records if record.kind == "request"}
    for response in records:
        if response.kind == "response" and (request := requests.pop(response.request_id, None)):
            yield _result(watch, request, response, answered), response.output


def _result(
    watch: Watch, request: Request, response: Response, later: set[object] | None
) -> Recorded:
    """`later` gathers the questions that later results answer, for which no state is rebuilt."""
    arguments = request.input if type(request.input) is dict else {}
    result = Recorded(request.tool, arguments, response.id, run=request.decision_id)
    tool, answered = watch.desk.tools.get(request.tool), response.status in ANSWERS
    if tool and tool.effects and response.status != "inconclusive":
        status = receipt_of(tool, arguments, response.output, failed=not answered).status
        result.commit_id = None if status == "rejected" else request.commit_id
        result.receipt = shown(response.output, 500) if status == "accepted" else None
    elif tool and tool.is_evidence:
        sent = Sent(request.id)
        question = request.tool, *watch.desk.subject(arguments).items()
        version = None if later and question in later else request.snapshot_version
        sent.read(request, watch.core.calls.past.numbered(version))
        if later is not None and answered:
            later.add(question)
        noted = Noted(pair=(response, response))
        result.delivery = slim(Delivery(response.id, response.status, sent, noted, 0))
        result.claims = dict.fromkeys(claim.id for claim in response.claims or ())
    return result


def _order(watch: Watch, call_id: str) -> None:
    sink = watch.core.journal.sink
    records = sink.starting_with(call_prefix(call_id))
    steps = [place for place, record in enumerate(records) if record.kind == "decision"]
    step = records[steps[-1]] if steps else None
    if not isinstance(step, Decision) or not step.prompt or not step.prompt.request_id:
        return
    asked = sink.find(step.prompt.request_id)
    request = asked and Prompts(sink.find).whole(asked)
    if not isinstance(request, Request) or type(request.input) is not dict:
        return
    given = request.input.get("messages") or []
    messages = [one for one in given if type(one) is dict and "role" in one]
    replies = [one for one in sink.starting_with(f"{request.id}.") if one.kind == "response"]
    if any(one.erased for one in replies):
        return
    said = replies[0].output if replies else None
    calls = (said.get("tool_calls") or []) if type(said) is dict else []
    _results(watch, result_ids(messages))
    ran = {
        call["id"]: _since(watch, call["id"], request)
        for call in calls
        if (tool := watch.desk.tools.get(call["name"])) and tool.effects
    }
    with watch.core.journal.lock:
        reading = read_prompt(watch, messages, request.input.get("follows"), {})[0]
        if len(messages) < len(given):
            reading.unrecorded.append("messages that the log has lost")
        reply = Reply(request.id, reading, waiting=len(ran))
        for call in (call for call in calls if call["id"] in ran):
            known = watch.memory.with_id(call["id"])
            done = ran[call["id"]]
            known.asked = Asked(call["name"], reply, done and done[0])
            if done:
                known.add(*done)
                reply.orders += [done[0].commit_id] if done[0].commit_id else []


def _since(watch: Watch, call_id: str, prompt: Request) -> tuple[Recorded, object] | None:
    """The last result of a call that the reply to `prompt` asked for, if it has been made."""
    records = watch.core.journal.sink.starting_with(call_prefix(call_id))
    for place, record in reversed(list(enumerate(records))):
        if record.kind == "decision" and record.prompt and record.prompt.request_id == prompt.id:
            return next(reversed(list(_recorded(watch, records[place:]))), None)
    return None
