"""Taking the payloads out of one record, and leaving all that the rules read."""

import os
from hashlib import blake2b
from typing import NamedTuple, TypeAlias

from tracestore.reading.span_roles import role_meta
from tracestore.replay.records.decimal_marks import Mark
from tracestore.replay.records.erased import is_marker, marker
from tracestore.replay.records.refusals import GATE
from tracestore.replay.records.shares import MESSAGES, messages_in
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import fingerprint

Data: TypeAlias = dict[str, Json]

_MAIN_PAYLOADS = {"request": "input", "response": "output", "outcome": "details"}


class Markers:
    """Gives equal values one marker. Its key is never stored, so nobody can test a guess later."""

    def __init__(self) -> None:
        self._key = os.urandom(32)

    def of(self, value: Json) -> Json:
        if value is None or is_marker(value):
            return value
        return marker(blake2b(fingerprint(value), key=self._key, digest_size=8).digest())


class Spared(NamedTuple):
    """What stays of a chosen record, because a record that is kept needs it."""

    whole: bool = False
    compared: bool = False
    """Its input, or its output and claims, which equal those of a kept record."""
    messages: int = 0
    """A bit for each of the messages that the request itself stores, lowest first."""
    members: frozenset[str] = frozenset()
    """The other members of its input."""


NOTHING = Spared()


def without_payloads(record: Data, markers: Markers, spared: Spared = NOTHING) -> Data:
    """A copy of a stored record, with a marker for each payload."""
    data, kind = dict(record), record["kind"]
    if "meta" in data:
        # A state stays, and so does the mark of its Decimals.
        kept = Mark.read(data["meta"] if kind == "state" else None).added_to({})
        if not kept or kept != data["meta"]:
            data["meta"] = {**role_meta(data["meta"], kind), **kept, "erased": True}
    if spared.compared:
        return data
    if kind == "request" and _is_prompt(data, spared):
        data["input"] = _prompt(data["input"], markers, spared)
    elif kind in _MAIN_PAYLOADS:
        _mark(data, markers, _MAIN_PAYLOADS[kind])
    if "claims" in data:
        data["claims"] = [_claim(dict(claim), markers) for claim in data["claims"]]
    elif kind == "decision":
        _commit(data, markers)
    elif "checks" in data:
        is_gate = data.get("validator") == GATE
        data["checks"] = [_check(dict(check), markers, is_gate) for check in data["checks"]]
    return data


def _mark(owner: Data, markers: Markers, *names: str) -> Data:
    for name in names:
        if name in owner:
            owner[name] = markers.of(owner[name])
    return owner


def _is_prompt(request: Data, spared: Spared) -> bool:
    may_share = request.get("type") == "model" or "shares" in request or spared != NOTHING
    return may_share and messages_in(request.get("input")) is not None


def _prompt(input: Json, markers: Markers, spared: Spared) -> Json:
    """A prompt keeps its shape, as later prompts name its messages by their places."""
    messages = [
        message if spared.messages >> place & 1 else markers.of(message)
        for place, message in enumerate(messages_in(input) or ())
    ]
    if type(input) is list:
        return messages
    others = input.keys() - spared.members - {MESSAGES}
    return _mark({**input, MESSAGES: messages}, markers, *others)


def _claim(claim: Data, markers: Markers) -> Data:
    """The rules hold what a claim shows, or observes at one pointer, against the state."""
    observes_one = claim["type"] == "observation" and len(claim.get("depends_on") or ()) == 1
    is_read = observes_one or "shows" in claim
    return _mark(claim, markers, "text", *(() if is_read else ("value",)))


def _commit(commit: Data, markers: Markers) -> Data:
    if type(commit.get("action")) is dict:
        commit["action"] = _mark(dict(commit["action"]), markers, "params")
    return _mark(commit, markers, "rationale")


def _check(check: Data, markers: Markers, is_gate: bool) -> Data:
    """The gate's refusal holds the commit that it refused, which the audit judges."""
    detail = check.get("detail")
    if not is_gate or type(detail) is not dict:
        return _mark(check, markers, "detail")
    detail = _commit(dict(detail), markers)
    if type(detail.get("commit")) is dict:
        detail["commit"] = _commit(dict(detail["commit"]), markers)
    return {**check, "detail": _mark(detail, markers, *detail.keys() - {"action", "commit"})}
