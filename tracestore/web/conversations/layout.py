"""The records of a conversation, laid out as its turns."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from tracestore.replay.explain.narration import summary
from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    RefusalFact,
    RequestFact,
    ResponseFact,
    StateFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import Decision, Outcome, Record, Request, Response
from tracestore.replay.records.prompts import own_messages
from tracestore.replay.records.shares import messages_in
from tracestore.replay.records.statuses import STOPS
from tracestore.replay.rules.admission import lateness
from tracestore.replay.text.wording import duration, effects_text
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import fingerprint
from tracestore.web.conversations.messages import ChatMessage, ToolResult, read_messages, result_in
from tracestore.web.conversations.stale import StaleResult, stale_in_commit, stale_in_prompt
from tracestore.web.conversations.turns import Call, Happened, Reply, Said, Turn
from tracestore.web.conversations.twins import Twins
from tracestore.web.readable import readable, unpacked
from tracestore.web.state_changes import change_text

_STALE_MARK = "[STALE: "
_RUN_INPUTS = ("gen_ai.input.messages", "input.value", "ai.prompt", "traceloop.entity.input")
_RUN_OUTPUTS = ("gen_ai.output.messages", "output.value", "traceloop.entity.output")


def heard_in(record: Record) -> list[ChatMessage]:
    """The messages to the model that a record holds itself."""
    if record.kind == "request" and record.type == "model":
        return list(read_messages(own_messages(record) if record.shares else record.input, "user"))
    if record.kind == "decision" and type(held := (record.meta or {}).get("messages")) is list:
        return list(read_messages(held, "note"))
    return []


def of_run(record: Record, *, ending: bool = False) -> list[ChatMessage]:
    """What the span of a whole run says that it was given, or that it gave."""
    attributes = (record.meta or {}).get("attributes")
    if record.kind != "decision" or type(attributes) is not dict:
        return []
    said = next(filter(None, map(attributes.get, _RUN_OUTPUTS if ending else _RUN_INPUTS)), None)
    return list(read_messages(unpacked(said), "assistant" if ending else "user"))


class Layout:
    """Give it records in reading order. Every prompt repeats the past, which is told only once.

    `ids` are all the records that it will be given. `noted` holds the ids of those that get a
    turn even if they say nothing.
    """

    def __init__(self, history: History, ids: Sequence[str], noted: Container[str]) -> None:
        self._history, self._prompts = history, history.prompts()
        self._noted, self._twins = noted, Twins(history, ids)
        requests = filter(None, (history.find(id, RequestFact) for id in ids))
        self._has_model_calls = any(request.is_model for request in requests)
        self._told: Counter[tuple[str, str]] = Counter()
        self._calls: dict[str, Call] = {}
        self._by_call_id: dict[str, tuple[RequestFact, bytes]] = {}
        self._tools_ran = False
        self._orders: list[str] = []
        self._marked: set[str] = set()

    def turns(self, ids: Iterable[str]) -> Iterator[Turn]:
        """A span that repeats another is no part of the history, and gets no turn."""
        for fact in filter(None, map(self._history.facts.get, ids)):
            if isinstance(fact, ResponseFact):
                if self._history.find(fact.request_id, RequestFact) is None:
                    yield Call(fact, None, [self._reply(None, fact)])
                continue
            record = self._history.record(fact.id)
            if isinstance(fact, RequestFact) and record.kind == "request":
                yield from self._call(fact, record)
            elif isinstance(fact, RefusalFact):
                yield self._commit(fact, self._history.commit_record(fact))
            elif record.kind == "decision":
                yield from self._step(fact, record)
            elif record.kind == "outcome":
                yield _outcome(fact, record)
            elif isinstance(fact, StateFact):
                text = change_text(self._history, fact, with_fills=False)
                yield Happened(fact, "State", text, version=fact.version)
            elif record.kind == "validation":
                tone = "error" if record.verdict == "fail" else ""
                yield Happened(fact, "Validation", summary(self._history, fact), tone)

    def _call(self, fact: RequestFact, record: Request) -> Iterator[Turn]:
        replies = [self._reply(record, one) for one in self._history.deliveries.get(fact.id, ())]
        call_id, record = _call_id(record), self._twins.fullest(record, record)
        call = self._calls[fact.id] = Call(fact, record, replies, fact.is_model)
        if fact.is_model:
            yield from (Said(fact, message, record.id) for message in self._news(call, record))
            self._mark(call, fact, record)
            self._told.update(_key(one) for reply in replies[:1] for one in reply.messages)
        elif call_id:
            self._by_call_id[call_id] = fact, fingerprint([record.tool, record.input])
        self._tools_ran = not fact.is_model
        yield call

    def _reply(self, request: Request | None, fact: ResponseFact) -> Reply:
        history, record = self._history, self._history.record(fact.id)
        assert isinstance(record, Response)
        took = history.elapsed(history.facts[request.id], fact) if request else None
        speaks = request is not None and request.type == "model" and fact.is_answer
        fullest = self._twins.fullest(request, record) if request else record
        return Reply(
            record,
            None if took is None else duration(took),
            list(lateness(history, fact).values()),
            fact.repeats is not None,
            list(read_messages(fullest.output, "assistant")) if speaks else [],
            result_in(fullest.output),
            fullest.id,
        )

    def _news(self, call: Call, record: Request) -> Iterator[ChatMessage]:
        """What a prompt holds that no earlier turn has told."""
        seen: Counter[tuple[str, str]] = Counter()
        for message in heard_in(record):
            results, message.results = message.results, []
            for result in results:
                seen[key := ("result", result.call_id or readable(result.value))] += 1
                if mark := _stale_mark(result):
                    if not self._told["mark", f"{key[1]} {mark}"]:
                        call.warned.append(mark)
                    self._told["mark", f"{key[1]} {mark}"] = 1
                has_turn = self._tools_ran or result.call_id in self._by_call_id
                if seen[key] > self._told[key] and not has_turn:
                    yield ChatMessage("tool", [readable(result.value)])
            seen[key := _key(message)] += 1
            # A request that shares holds only new messages, and the last reply is among those.
            is_new = seen[key] > self._told[key] or (record.shares and message.role == "user")
            if is_new and (message.texts or (message.calls and not self._tools_ran)):
                yield message
        self._told |= seen

    def _mark(self, call: Call, fact: RequestFact, record: Request) -> None:
        """Of several answers to one question, the latest counts."""
        if not self._by_call_id or fact.current is None:
            return
        whole = self._prompts.whole(record).input
        messages = messages_in(whole) if record.shares else None
        ids: Iterable[Json] = (
            (one.get("tool_call_id") for one in messages if type(one) is dict)
            if messages is not None
            else (r.call_id for one in read_messages(whole, "user") for r in one.results)
        )
        known = (self._by_call_id.get(id) for id in ids if type(id) is str)
        latest = {question: request for request, question in filter(None, known)}
        fresh = [request for request in latest.values() if request.id not in self._marked]
        call.read_stale = self._noting(
            fact, stale_in_prompt(self._history, fact, fresh, self._orders)
        )
        self._marked.update(one.request.id for one in call.read_stale)

    def _noting(self, reader: Fact, found: Iterable[StaleResult]) -> list[StaleResult]:
        """Also mark each result in its own turn."""
        results = list(found)
        for request, reason in results:
            if request.id in self._calls:
                self._calls[request.id].went_stale.append((reader, reason))
        return results

    def _step(self, fact: Fact, record: Decision) -> Iterator[Turn]:
        said, meta = heard_in(record), record.meta or {}
        if not self._has_model_calls:
            said += of_run(record)
            opening = self._history.facts.get(fact.id.removesuffix(":closed") + ":opened")
            if opening and fact.id.endswith(":closed"):
                said += of_run(self._history.record(opening.id), ending=True)
        if record.action is None and record.rationale:
            said.append(ChatMessage("assistant", [record.rationale]))
        yield from (Said(fact, message, fact.id) for message in said)
        if unrun := meta.get("unrun_calls"):
            yield Happened(fact, "Not run", "The model asked for these.", "warning", unrun)
        if isinstance(fact, CommitFact) and (record.action or record.uses):
            yield self._commit(fact, record)
        elif record.phase == "abandoned":
            error = meta.get("error") or ("The reply was cut off." if meta.get("cut_off") else "")
            yield Happened(fact, "Abandoned", error and readable(error), "error" if error else "")
        elif not said and (fact.id in self._noted or record.erased):
            yield Happened(fact, record.phase.capitalize())

    def _commit(self, fact: CommitFact, record: Decision) -> Happened:
        refused, action = isinstance(fact, RefusalFact), record.action
        if fact.acts and not refused:
            self._orders.append(fact.id)
        return Happened(
            fact,
            "Order refused" if refused else "Order" if fact.acts else "Decided",
            f"{fact.action_type or ''} {effects_text(fact.effects or ())}".strip(),
            "warning" if refused else "key" if fact.acts else "",
            action and action.params,
            record.rationale if action else None,
            fact.bound,
            self._noting(fact, stale_in_commit(self._history, fact)),
        )


def _outcome(fact: Fact, record: Outcome) -> Happened:
    names = {"order": record.order_id, "fill": record.fill_id}
    parts = [effects_text((record.effects or {}).items())]
    parts += [f"{kind} {name}" for kind, name in names.items() if name]
    label = "Executed in part" if record.status == "partial" else record.status.capitalize()
    failed = record.status in ("failed", "rejected")
    tone = "error" if failed else "warning" if record.status in (*STOPS, "unconfirmed") else ""
    return Happened(fact, label, ", ".join(filter(None, parts)), tone, record.details)


def _key(message: ChatMessage) -> tuple[str, str]:
    return message.role, message.text.strip() or " ".join(one.tool for one in message.calls)


def _call_id(record: Request) -> str | None:
    """The id under which the model asked for a tool."""
    meta = record.meta or {}
    attributes = meta["attributes"] if type(meta.get("attributes")) is dict else {}
    stated = record.call_id, meta.get("call_id"), attributes.get("gen_ai.tool.call.id")
    return next((id for id in stated if type(id) is str), None)


def _stale_mark(result: ToolResult) -> str | None:
    """The mark that an adapter put before a result, which is text or a list of parts."""
    first = result.value[0] if result.value and type(result.value) is list else result.value
    text = first.get("text") if type(first) is dict else first
    return text.partition("\n")[0] if type(text) is str and text.startswith(_STALE_MARK) else None
