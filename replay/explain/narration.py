"""Records in words, for those who would rather not read JSON."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from tracestore.replay.history.extracts import is_whole_answer
from tracestore.replay.history.facts import CommitFact, Fact, RefusalFact, RequestFact
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import (
    Claim,
    Decision,
    Outcome,
    Request,
    Response,
    Run,
    State,
    Validation,
)
from tracestore.replay.records.prompts import own_messages
from tracestore.replay.text.wording import counted, duration, effects_text, listed, shown, went
from tracestore.replay.values.comparison import diff
from tracestore.replay.values.pointers import tokens


def summary(history: History, fact: Fact) -> str:
    """One line on what a record says."""
    record = history.record(fact.id)
    text = _SUMMARIES[record.kind](record, history)
    if record.lost_before:
        return f"{text} (after {counted(record.lost_before, 'lost record')})"
    return text


def _request(record: Request, history: History) -> str:
    fact = history.find(record.id, RequestFact)
    about = "" if fact is None or fact.bound is None else f" about version {fact.bound}"
    question = "" if record.input is None else f": {shown(record.input)}"
    if shares := record.shares:
        kept, own = counted(shares.length - shares.own, "message"), own_messages(record)
        question = f": {kept} from {shares.request_id}" + (f", and {shown(own)}" if own else "")
    return f"asked {record.tool}{about}{question}"


def _response(record: Response, history: History) -> str:
    request = history.find(record.request_id, RequestFact)
    verb = {
        "complete": "answered",
        "partial": "answered in part",
        "inconclusive": "was inconclusive on",
        "error": "failed on",
        "timeout": "timed out on",
    }[record.status]
    text = f"{request.tool if request else 'an unknown tool'} {verb} {record.request_id}"
    if request and (took := history.elapsed(request, history.facts[record.id])) is not None:
        text += f" after {duration(took)}"
    named = [
        one for one in record.claims or () if one.text or not is_whole_answer(one.id, one.type)
    ]
    if named:
        return f"{text}: {listed(map(_claim, named), 3)}"
    return text if record.output is None else f"{text}: {shown(record.output)}"


def _claim(claim: Claim) -> str:
    if claim.shows is not None and not claim.text:
        where = f"the rest of {claim.shows}" if "*" in tokens(claim.shows) else claim.shows
        return f"{shown(claim.value)} at {where}"
    return shown(claim.text) if claim.text else claim.id


def _decision(record: Decision, history: History) -> str:
    commit = history.find(record.id, CommitFact)
    bound = commit.bound if commit else record.snapshot_version
    text = f"{record.phase} {record.decision_id}"
    if record.phase == "proposed":
        return f"the model asked for an order in {record.decision_id}"
    if bound is not None:
        text += f" on version {bound}"
    if record.action:
        text += f": {record.action.type} {effects_text((record.action.effects or {}).items())}"
    cited = [
        use.response_id or use.request_id for use in record.uses or () if use.role == "current"
    ]
    return text.rstrip() + (f", using {listed(dict.fromkeys(cited), 3)}" if cited else "")


def _validation(record: Validation, history: History) -> str:
    verb = "passed" if record.verdict == "pass" else "failed"
    text = f"{record.validator or 'a validator'} {verb} {record.commit_id or record.decision_id}"
    if refusal := history.find(record.id, RefusalFact):
        action = f"{refusal.action_type} {effects_text(refusal.effects or ())}".rstrip()
        text = f"the gate refused {record.decision_id} its {action}"
    if record.snapshot_version is not None:
        text += f" on version {record.snapshot_version}"
    broken = [check.rule for check in record.checks or () if not check.passed]
    return f"{text}: {listed(broken, 3)}" if broken else text


def _outcome(record: Outcome, history: History) -> str:
    status = "executed in part" if record.status == "partial" else record.status
    owner = (
        record.commit_id or record.decision_id or (record.order_id and f"order {record.order_id}")
    )
    text = f"{status} {f'for {owner}' if owner else 'outside any decision'}"
    if record.fill_id:
        text += f" (fill {record.fill_id})"
    return f"{text}: {effects_text(record.effects.items())}" if record.effects else text


def _state(record: State, history: History) -> str:
    before = history.states.get(history.states.predecessor(record.version))
    after = history.states.get(record.version)
    if after is None:
        what = f"cannot be rebuilt, as {history.states.fault(record.version)}"
    elif before is None:
        what = f"a whole state, with {listed(after) or 'nothing in it'}"
    else:
        changes = [went(one.path, one.before, one.after) for one in islice(diff(before, after), 4)]
        what = ", ".join(changes[:3] + ["and more"] * (len(changes) > 3)) or "nothing changed"
    booking = f", booking {listed(record.outcome_ids, 3)}" if record.outcome_ids else ""
    if record.polled:
        polled = (f"{shown(value)} at {pointer}" for pointer, value in record.polled.items())
        booking += f"; the venue holds {listed(polled, 3)}"
    return f"version {record.version}: {what}{booking}"


def _run(record: Run, history: History) -> str:
    if record.closed:
        return "closed"
    names = {"build": record.build, "model": record.model}
    return ", ".join(["started", *(f"{key} {name}" for key, name in names.items() if name)])


_SUMMARIES: dict[str, Callable[[Any, History], str]] = {
    "request": _request,
    "response": _response,
    "decision": _decision,
    "validation": _validation,
    "outcome": _outcome,
    "state": _state,
    "run": _run,
}
