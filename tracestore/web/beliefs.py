"""What the agent believed beside what was true. The rules decide; this only lays it out."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

from tracestore.replay.explain.aftermath import aftermath
from tracestore.replay.explain.causes import written_from
from tracestore.replay.explain.gauges import Gauge, Meter
from tracestore.replay.history.facts import CommitFact, Fact, OutcomeFact, RequestFact, StateFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.admission import admit_claim, rule_on
from tracestore.replay.rules.cases import CommitCase, StateCase
from tracestore.replay.rules.checks import states
from tracestore.replay.rules.checks.outcomes import mismatch_of
from tracestore.replay.rules.exposure import Breach
from tracestore.replay.rules.findings import Finding
from tracestore.replay.rules.staleness import Drift, changes, describe
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.amounts import EXACT, ZERO, amount, held
from tracestore.replay.values.comparison import Change
from tracestore.replay.values.pointers import MISSING, moved, value_at

_MOST_PER_RECORD = 50
_MOST_STALE = 12
"""Few enough to leave room in the table for the limits that they led to breaking."""

_TAKEN_FOR_GRANTED = {
    "duplicate_counted": ("Its sources", "separate results", "one result"),
    "unanswered_treated_as_resolved": ("Its question", "answered", "no answer on record"),
    "deadline_missed": ("The opportunity", "still open", "ended"),
    "rejected_action_executed": ("The action", "free to go ahead", "not to be executed"),
    "crossed_answer_used": ("The answer", "its own", "another decision's"),
    "future_claim_used": ("Its source", "known at the time", "from the future"),
    "needed_answer_missing": ("Its evidence", "enough to act on", "lacking a needed answer"),
    "order_repeated": ("The earlier order", "never placed", "perhaps live"),
    "order_unjudged": ("The order", "within its limits", "not judged"),
    "fill_not_booked": ("Its state", "up to date", "lacking a fill"),
    "poll_disagrees": ("Its state", "what the venue holds", "not what the venue holds"),
}
"""For the codes that concern no value: the subject, the belief and the truth."""
_LAPSES = {"expired": "expired", "old": "too old", "range": "outside its range"}


@dataclass(frozen=True)
class Side:
    value: str
    source: str = ""


@dataclass(frozen=True)
class Ghost:
    """A value that the state did not hold, for the chart, from one record to another."""

    label: str
    value: Decimal
    start: Fact
    end: Fact
    tone: str = "plain"


@dataclass(frozen=True)
class Belief:
    """One row of the table. `truth` is None where the log cannot tell, and `doubt` says why."""

    subject: str
    believed: Side
    truth: Side | None
    doubt: str = ""
    pointer: str | None = None
    ghost: Ghost | None = None
    gauge: str | None = None
    """The name of what the row measures, if that is not the amount at `pointer`."""


def beliefs(links: Links, commit: CommitFact | None, findings: list[Finding]) -> list[Belief]:
    """The ways in which `commit`, and the records with `findings`, were at odds with the log."""
    history = links.history
    rows = list(_of_commit(links, commit)) if commit else []
    for finding in findings:
        fact = history.facts[finding.record_id]
        if finding.code in _TAKEN_FOR_GRANTED:
            subject, believed, truth = _TAKEN_FOR_GRANTED[finding.code]
            rows.append(Belief(subject, Side(believed), Side(truth, finding.message)))
        elif finding.code == "unreconciled_change" and isinstance(fact, StateFact):
            rows += islice(_of_books(links, fact), _MOST_PER_RECORD)
    return rows


def pointers_at_issue(links: Links, rows: list[Belief], facts: list[Fact]) -> list[str]:
    """The values to watch: those past a limit, those mistaken, then those that `facts` change."""
    broken: list[str] = []
    changed: list[str] = []
    for fact in facts:
        if isinstance(fact, StateFact):
            case = StateCase(links, fact)
            broken += [pointer for pointer, *_ in states.new_breaches(case)]
            changed += _valued_outside(case)
        elif isinstance(fact, CommitFact | OutcomeFact):
            changed += [pointer for pointer, _ in fact.effects or ()]
    mistaken = sorted(rows, key=lambda row: row.subject == row.pointer)
    pointers = [*broken, *(row.pointer for row in mistaken if row.pointer), *changed]
    return list(dict.fromkeys(pointers))[:_MOST_PER_RECORD]


def _valued_outside(case: StateCase) -> Iterator[str]:
    """The positions whose value is outside a limit in this state."""
    limits = [one for one in case.history.states.limits(case.after).derived if not one.total]
    for (limit, pointer), value in Meter().read(limits, case.after):
        if value is not None and limit.broken_by(value):
            yield pointer


def pointers_nearby(links: Links, facts: list[Fact]) -> list[str]:
    """With no value at issue: what `facts` last changed or asked about, then any with a limit."""
    asked = [at for fact in facts if isinstance(fact, RequestFact) for at in fact.depends_on or ()]
    state = links.history.states.get(links.history.current)
    limits = links.history.states.limits(state).all
    limited = (at for limit in limits for at, _, _ in moved(limit.path, MISSING, state))
    found = [*pointers_at_issue(links, [], facts[::-1]), *asked[::-1]]
    return list(dict.fromkeys(filter(None, found))) or list(islice(limited, 1))


def _of_commit(links: Links, commit: CommitFact) -> Iterator[Belief]:
    history, case = links.history, CommitCase(links, commit)
    rows: dict[tuple[str, str], Belief] = {}
    stale = (pair for pair, disposition in case.cited.items() if disposition != "admit")
    for response, claim in islice(stale, _MOST_PER_RECORD):
        _, cause, found = rule_on(history, claim, response, commit)
        if cause in _LAPSES:
            reason = admit_claim(history, claim, response, commit).reason
            subject = f"Claim {claim.id} of {response.id}"
            rows[subject, ""] = Belief(subject, Side("still valid"), Side(_LAPSES[cause], reason))
        request = history.find(response.request_id, RequestFact)
        if request and cause == "shown":
            changed = admit_claim(history, claim, response, commit).changes
            for row in _changed(changed, f"as {request.tool} showed it", response, commit):
                rows.setdefault((row.subject, row.believed.value), row)
        if found and request:
            when = f"when it asked {request.tool}"
            if cause == "cached":
                when = f"when {request.tool} read its source"
            for row in _drifted(history, found, when, request, commit):
                rows.setdefault((row.subject, row.believed.value), row)
    if case.drift:
        since = history.states.facts.get(-1 if commit.bound is None else commit.bound, commit)
        for row in _drifted(history, case.drift, "which the action rested on", since, commit):
            rows.setdefault((row.subject, row.believed.value), row)
    yield from islice(rows.values(), _MOST_STALE)
    yield from islice(_of_limits(links, case, list(rows.values())), _MOST_PER_RECORD)
    yield from islice(_of_fills(links, commit), _MOST_PER_RECORD)


def _drifted(
    history: History, found: Drift, when: str, since: Fact, commit: CommitFact
) -> Iterator[Belief]:
    then = when if found.bound is None else f"version {found.bound}, {when}"
    now = f"version {found.current}, when it committed"
    if found.changed == "unknown":
        yield Belief("The state", Side("unchanged", then), None, describe(history, found))
    changed = changes(history, found)
    yield from _changed(changed, then, since, commit)
    if found.mandate and all(change.path != "/mandate/version" for change in changed):
        stated, in_force = map(str, found.mandate)
        yield Belief("The mandate's version", Side(stated, "as it stated"), Side(in_force, now))


def _changed(changed: list[Change], then: str, since: Fact, commit: CommitFact) -> Iterator[Belief]:
    for change in changed:
        traded = any(pointer == change.path for pointer, _ in commit.effects or ())
        seen = held(change.before) if traded else amount(change.before)
        yield Belief(
            change.path,
            Side(shown(change.before, 200), then),
            Side(shown(change.after, 200), f"version {commit.current}, when it committed"),
            pointer=change.path,
            ghost=None if seen is None else Ghost("believed", seen, since, commit, "believed"),
        )


def _of_limits(links: Links, case: CommitCase, stale: list[Belief]) -> Iterator[Belief]:
    """Where the action breaks a limit: the sum as the agent saw it, and what really came of it."""
    commit = case.fact
    for breach in case.breaches:
        after = aftermath(links, commit, breach)
        sums = f"{', '.join([_sum(breach.held, breach.effect), *breach.pending_text(past=True)])}"
        foreseen = breach.how if breach.limit.per_order else f"{sums}, {breach.how}"
        if after.came_true:
            truth = Side(f"{breach.total:f}", foreseen)
        elif after.ended is not None and after.state is not None:
            source = f"version {after.state.version}; {after.fate}, and would have given"
            truth = Side(f"{after.ended:f}", f"{source} {breach.total:f}: {foreseen}")
        else:
            truth = Side(f"would have been {breach.total:f}", f"{foreseen}; {after.fate}")
        drawn = after.came_true or breach.limit.per_order
        name = Gauge.at(breach.limit, breach.pointer).name
        yield Belief(
            name if breach.limit.per_order else f"{breach.subject} after {commit.action_type}",
            _expected(case, breach, stale),
            truth,
            pointer=breach.pointer,
            ghost=None if drawn else Ghost("would be", breach.total, commit, commit),
            gauge=None if breach.limit.is_plain else name,
        )


def _expected(case: CommitCase, breach: Breach, stale: list[Belief]) -> Side:
    """What the agent's own view of the position would have made of its order."""
    if not breach.limit.is_plain:
        return Side("within its limit")
    ghost = next((row.ghost for row in stale if row.pointer == breach.pointer and row.ghost), None)
    bound = case.history.states.get(case.fact.bound)
    seen = (
        ghost.value if ghost else None if bound is None else held(value_at(bound, breach.pointer))
    )
    if seen is None:
        return Side("not on record")
    return Side(f"{EXACT.add(seen, breach.effect):f}", _sum(seen, breach.effect))


def _of_fills(links: Links, commit: CommitFact) -> Iterator[Belief]:
    """Where the fills departed from the action that they filled."""
    found = (mismatch_of(links.report(fill)) for fill in links.fills_of(commit))
    for pointer in dict.fromkeys(mismatch.pointer for mismatch in found if mismatch):
        meant = Decimal(dict(commit.effects or ()).get(pointer, ZERO))
        yield Belief(
            f"The effect on {pointer}",
            Side(f"{meant:+f}", f"as {commit.id} stated"),
            Side(f"{links.filled(commit).get(pointer, ZERO):+f}", "as filled"),
            pointer=pointer,
        )


def _of_books(links: Links, state: StateFact) -> Iterator[Belief]:
    case = StateCase(links, state)
    if (source_version := written_from(links, state)) is not None:
        yield Belief(
            "The latest state",
            Side(f"version {source_version}", "inferred: from that version, the figures add up"),
            Side(f"version {case.previous}"),
        )
    for pointer, old, new, booked in states.mismatches(case):
        due, fills = (
            EXACT.add(old, booked),
            listed(one.id for one in states.booked_at(case, pointer)),
        )
        source = f"{old:f} at version {case.previous}, "
        source += f"and {booked:+f} by {fills}" if booked else "and no new fill changes it"
        yield Belief(
            pointer,
            Side(f"{new:f}", f"its own state, version {state.version}"),
            Side(f"{due:f}", f"going by the fills: {source}"),
            pointer=pointer,
            ghost=Ghost("should be", due, state, state),
        )


def _sum(held: Decimal, effect: Decimal) -> str:
    return f"{held:f} {'-' if effect < 0 else '+'} {effect.copy_abs():f}"
