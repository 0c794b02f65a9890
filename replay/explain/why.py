"""Each change of one value, traced back through its fill and decision to the evidence."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.explain.causes import written_from
from tracestore.replay.explain.narration import summary
from tracestore.replay.explain.show import citations
from tracestore.replay.history.extracts import is_whole_answer
from tracestore.replay.history.facts import CommitFact, Fact, OutcomeFact
from tracestore.replay.history.links import Links
from tracestore.replay.rules.audit import findings_on
from tracestore.replay.rules.findings import Finding
from tracestore.replay.rules.pending_text import pending_text
from tracestore.replay.text.wording import counted, effects_text, listed
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import MISSING, all_pointers, tokens, value_at


@dataclass(frozen=True, slots=True)
class ValueChange:
    """A version at which a value changed. A side that has no value is `MISSING`."""

    version: int
    at: datetime
    record_id: str
    before: Json = MISSING
    after: Json = MISSING
    outcome_ids: list[str] = field(default_factory=list)
    decision_ids: list[str] = field(default_factory=list)
    unbooked_ids: list[str] = field(default_factory=list)
    """Fills on this value that no state books, from since the change before."""
    explanation: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """On the state, and on the outcomes and commits behind it."""
    open_order_ids: list[str] = field(default_factory=list)
    """On the last change: the commits whose orders are still open at this value."""


class NoSuchValue(TracestoreError):
    """No state of the history has a value at the pointer."""


def why(
    links: Links, pointer: str, since: datetime | None = None, until: datetime | None = None
) -> list[ValueChange]:
    """The changes of the value at `pointer`, oldest first, from when it first appeared.

    Only states and fills between the two times are told of, and open orders only with no `until`.
    """

    def is_wanted(fact: Fact) -> bool:
        return fact.position >= 0 and (since or fact.at) <= fact.at <= (until or fact.at)

    try:
        tokens(pointer)
    except ValueError as error:
        raise NoSuchValue(f"{pointer!r} {error}.{_hint(links, pointer)}") from None
    states, is_held = links.history.states, False
    changes: list[ValueChange] = []
    value, gap, first = MISSING, [], True
    for version in states.versions():
        if (state := states.get(version)) is None:
            gap += [version] if is_wanted(states.facts[version]) else []
            continue
        now = value_at(state, pointer)
        is_held = is_held or now is not MISSING
        if is_wanted(states.facts[version]) and not equal(value, now):
            changes.append(_traced(links, [*gap, version], pointer, value, now, first))
        if changes:
            changes[-1].explanation.extend(_gap_note(gap))
        value, gap, first = now, [], False
    if not is_held:
        raise NoSuchValue(
            f"No state of {links.history.agent} has a value at {pointer}.{_hint(links, pointer)}"
        )
    if changes:
        changes[-1].explanation.extend(_gap_note(gap))
        _note_unbooked(links, pointer, changes, filter(is_wanted, links.history.facts.values()))
        if until is None:
            _note_open(links, pointer, changes[-1])
    return changes


def _gap_note(versions: list[int]) -> Iterator[str]:
    if versions:
        yield (
            f"Cannot rebuild {counted(len(versions), 'version')} ({listed(versions, 3)}), so "
            "cannot tell what the value was there."
        )


def _hint(links: Links, pointer: str) -> str:
    states = links.history.states
    latest = next(filter(None, map(states.get, reversed(states.versions()))), None)
    if latest is None:
        return " It has no state to look in."
    last_step = "/" + pointer.rstrip("/").rpartition("/")[2].lower()
    known = list(all_pointers(latest))
    same_name = [name for name in known if name.lower().endswith(last_step)]
    return f" Nearest: {listed(list(dict.fromkeys(same_name + nearest(pointer, known)))[:5])}."


def _touches(links: Links, outcome: OutcomeFact, pointer: str) -> bool | None:
    """Whether the outcome's effects reach `pointer`; None if they are not known."""
    effects = links.effects_of(outcome)
    if effects is None:
        return None
    return any(_within(path, pointer) for path, _ in effects)


def _within(path: str, pointer: str) -> bool:
    return f"{path}/".startswith(f"{pointer}/")


def _traced(
    links: Links, versions: list[int], pointer: str, before: Json, after: Json, first: bool
) -> ValueChange:
    """The change seen at the last of `versions`. It may lie in the others, which are broken."""
    history = links.history
    *_, fact = facts = [history.states.facts[version] for version in versions]
    change = ValueChange(fact.version, fact.at, fact.id, before, after)
    named = {id: history.find(id, OutcomeFact) for state in facts for id in state.outcome_ids}
    followed: set[str] = set()
    reach = {id: _touches(links, one, pointer) if one else None for id, one in named.items()}
    for id, outcome in named.items():
        # Cash moves with a fill that lists only positions, so such a fill is then the best lead.
        if reach[id] is not False or True not in reach.values():
            change.outcome_ids.append(id)
            if outcome is None:
                change.explanation.append(f"It books {id}, which is not in the log.")
            else:
                _follow(links, outcome, change, followed)
    if not named:
        change.explanation.append("The first state." if first else "It books no fill.")
    own = findings_on(links, fact)
    change.findings.extend(own)
    unreconciled = any(finding.code == "unreconciled_change" for finding in own)
    if unreconciled and (source := written_from(links, fact)) is not None:
        change.explanation.append(
            f"It would reconcile from version {source}: its writer seems to have read that "
            "outdated state, which undid the changes in between."
        )
    return change


def _follow(links: Links, outcome: OutcomeFact, change: ValueChange, followed: set[str]) -> None:
    history, commit = links.history, links.commit_of(outcome)
    change.explanation.append(f"{outcome.id}: {summary(history, outcome)}")
    decision_id = commit.decision.id if commit else outcome.decision_id
    if decision_id is not None and decision_id not in change.decision_ids:
        change.decision_ids.append(decision_id)
    if commit and commit.id not in followed:
        followed.add(commit.id)
        change.explanation.extend(_grounds(links, commit))
        change.findings.extend(findings_on(links, commit))
    change.findings.extend(findings_on(links, outcome))


def _grounds(links: Links, commit: CommitFact) -> Iterator[str]:
    history = links.history
    yield f"{commit.id}: {summary(history, commit)}"
    pending = links.pending(commit, [pointer for pointer, _ in commit.effects or ()])
    if clauses := pending_text([*pending.items()], places=len(commit.effects or ()) > 1, past=True):
        yield f"When {commit.id} was placed, {listed(clauses, None)}."
    if commit.uses is None:
        yield f"{commit.id} does not say what evidence it used."
    told = set()
    for cited in citations(history, commit):
        if cited.role == "excluded":
            continue
        if cited.response_id not in told:
            told.add(cited.response_id)
            yield f"{cited.response_id}: {summary(history, history.facts[cited.response_id])}"
        claim = cited.claim
        name = "That answer" if is_whole_answer(claim.id, claim.type) else f"Claim {claim.id}"
        yield f"{name}, used as {cited.role}, was `{claim.disposition}`: {claim.reason}."


def _note_unbooked(
    links: Links, pointer: str, changes: list[ValueChange], facts: Iterable[Fact]
) -> None:
    times = [change.at for change in changes]
    for fill in facts:
        if type(fill) is not OutcomeFact or not fill.is_fill or links.booking(fill):
            continue
        if _touches(links, fill, pointer) is not False and not (
            fill.amends and links.report(fill).first
        ):
            change = changes[min(bisect_left(times, fill.at), len(changes) - 1)]
            change.unbooked_ids.append(fill.id)
            owner = "" if fill.decision_id is None else f" names decision {fill.decision_id}, but"
            change.explanation.append(
                f"Fill {fill.id}{owner or ' is in the log, but'} no state books it."
            )


def _note_open(links: Links, pointer: str, last: ValueChange) -> None:
    for order in links.executions.orders.open():
        rest = [(at, number) for at, number in order.remaining().items() if _within(at, pointer)]
        if rest and order.settings.orders:
            last.open_order_ids.append(order.id)
            last.explanation.append(f"Order {order.id} is still open for {effects_text(rest)}.")
