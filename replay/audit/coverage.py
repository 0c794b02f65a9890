"""What the audit could not check, so that "no findings" never stands for "nothing was checked"."""

from collections import defaultdict
from collections.abc import Iterator

from tracestore.replay.amounts import amount
from tracestore.replay.audit.findings import Unchecked
from tracestore.replay.codec import Json
from tracestore.replay.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    Pointers,
    RequestFact,
    ResponseFact,
    Settings,
    StateFact,
)
from tracestore.replay.links import Links
from tracestore.replay.mandate import Limits
from tracestore.replay.pointers import MISSING, moved, value_at
from tracestore.replay.wording import counted, listed, shown

# Each reason with what it counts. The names in brackets are those that spans use.
_REASONS = {
    "no_state": (
        "",
        "No state is recorded, so stale claims, outdated actions, limits and fills were not "
        "checked. Record the agent's state (in spans, a `tracestore.state` event), and what each "
        "request depends on (`tracestore.snapshot_version`, `tracestore.depends_on`).",
    ),
    "no_limits": (
        "",
        "No state has limits, so none was checked. Put them in the state at /mandate/limits.",
    ),
    "no_ledger": (
        "",
        "No run has a `ledger`, so changes of state were not reconciled with fills. Name the "
        "holdings there (in spans, `tracestore.ledger` on a `tracestore.run` event).",
    ),
    "no_commits": ("", "No decision was committed, so no use of evidence or action was judged."),
    "no_uses": (
        "commit",
        "No `uses` on {count} ({names}), so the evidence behind them was not checked. List it "
        "on each commit (in spans, `tracestore.uses`).",
    ),
    "no_action": (
        "commit",
        "No `action` on {count} ({names}), so limits and deadlines were not checked there. State "
        "it, with its effects (in spans, `tracestore.action`).",
    ),
    "no_effects": (
        "action",
        "No `effects` on {count} ({names}), so they were not held against the limits.",
    ),
    "before_state": (
        "commit",
        "No state had been recorded at {count} ({names}), so nothing could be seen to be stale.",
    ),
    "unmatched_dependency": (
        "pointer",
        "`depends_on` names {count} that the state does not hold ({names}). If misspelt, the "
        "claims that rest on them can never be seen to go stale.",
    ),
    "unmatched_effect": (
        "pointer",
        "Actions have effects at {count} that no limit covers and the state does not hold "
        "({names}). Check the spelling.",
    ),
    "unmatched_pattern": (
        "path",
        "The limits or the ledger name {count} that the state does not hold ({names}). If "
        "misspelt, they guard nothing.",
    ),
    "malformed_limit": (
        "limit",
        "Passed over {count} of another shape than {{path, min, max}} ({names}).",
    ),
    "unread_limit_member": (
        "member",
        "Limits have {count} besides path, min and max, which the audit did not read ({names}).",
    ),
    "no_amount": (
        "pointer",
        "The limits or the ledger cover {count} where the value was at times no amount ({names}), "
        "and so was passed over. Point them at numbers or numeric strings.",
    ),
    "broken_state": (
        "version",
        "Cannot rebuild {count} of the state ({names}), so its limits and fills went unchecked.",
    ),
    "unknown_effects": (
        "version",
        "Could not reconcile {count} ({names}): a fill booked there is missing, or has no "
        "`effects`.",
    ),
    "unbooked_fill": (
        "fill",
        "No state books {count} ({names}), so the state may lag behind them. Name each in the "
        "`outcome_ids` of the state that includes it.",
    ),
    "lost_records": ("record", "The writer dropped {count}, before {names}."),
    "inferred_times": (
        "record",
        "The times of {count} were made up on import, so they say nothing about latency.",
    ),
}


class Coverage:
    """Watches the facts go by, in order, and notes where a rule had nothing to work with."""

    def __init__(self, links: Links) -> None:
        self.commits = 0
        self._links, self._states = links, links.history.states
        self._gaps: defaultdict[str, dict[object, None]] = defaultdict(dict)
        self._matched: set[str] = {"", "/mandate"}
        self._patterns_matched: set[str] = set()
        self._limits: Limits | None = None
        self._settings: Settings | None = None
        self._last: Json = MISSING
        self._has_limits = self._has_ledger = False

    def see(self, fact: Fact) -> None:
        if type(fact) is StateFact:
            self._state(fact)
        elif type(fact) is RequestFact:
            self._dependencies(fact.depends_on, fact.bound)
        elif type(fact) is ResponseFact:
            for claim in fact.claims:
                self._dependencies(claim.depends_on, fact.current)
        elif type(fact) is CommitFact:
            self._commit(fact)
        elif type(fact) is OutcomeFact and fact.is_fill and not self._links.booking(fact):
            self._gaps["unbooked_fill"][fact.id] = None

    def _commit(self, commit: CommitFact) -> None:
        self.commits += 1
        if commit.uses is None:
            self._gaps["no_uses"][commit.id] = None
        if commit.action_type is None:
            self._gaps["no_action"][commit.id] = None
        elif commit.effects is None:
            self._gaps["no_effects"][commit.id] = None
        if commit.current is None:
            self._gaps["before_state"][commit.id] = None
        self._dependencies(commit.depends_on, commit.current)
        for pointer, _ in commit.effects or ():
            if self._absent(pointer, commit.current):
                state = self._states.get(commit.current)
                if not self._states.limits(state).at(pointer, state):
                    self._gaps["unmatched_effect"][pointer] = None

    def _dependencies(self, pointers: Pointers | None, version: int | None) -> None:
        for pointer in pointers or ():
            if self._absent(pointer, version):
                self._gaps["unmatched_dependency"][pointer] = None

    def _absent(self, pointer: str, version: int | None) -> bool:
        """Whether `pointer` has matched nothing yet, in this version too."""
        if pointer in self._matched or (state := self._states.get(version)) is None:
            return False
        if value_at(state, pointer) is MISSING:
            return True
        self._matched.add(pointer)
        return False

    def _state(self, fact: StateFact) -> None:
        state = self._states.get(fact.version)
        if state is None:
            self._gaps["broken_state"][fact.version] = None
            return
        limits = self._states.limits(state)
        # Only what has moved since the last state needs a look, unless the settings are new.
        since = (
            self._last if limits is self._limits and fact.settings is self._settings else MISSING
        )
        self._last, self._settings = state, fact.settings
        if limits is not self._limits:
            self._new_limits(limits, state)
        for _, pointer, value in limits.guarded(state, since):
            self._value(pointer, value)
        for pattern, _ in fact.settings.ledger:
            self._has_ledger = True
            self._pattern(pattern, state)
            for pointer, _, value in moved(pattern, since, state):
                self._value(pointer, value)
        if fact.outcome_ids and fact.settings.ledger and self._links.booked_effects(fact) is None:
            self._gaps["unknown_effects"][fact.version] = None

    def _value(self, pointer: str, value: Json) -> None:
        if value is not MISSING and amount(value) is None:
            self._gaps["no_amount"][pointer] = None

    def _new_limits(self, limits: Limits, state: Json) -> None:
        self._limits = limits
        self._has_limits |= bool(limits.all)
        for entry in limits.passed_over:
            self._gaps["malformed_limit"][shown(entry)] = None
        self._gaps["unread_limit_member"].update(dict.fromkeys(limits.unread))
        for limit in limits.all:
            self._pattern(limit.path, state)

    def _pattern(self, pattern: str, state: Json) -> None:
        if pattern not in self._patterns_matched:
            # An empty portfolio is no misspelling of "/portfolio/*".
            if any(moved(pattern.removesuffix("/*"), MISSING, state)):
                self._patterns_matched.add(pattern)
                self._gaps["unmatched_pattern"].pop(pattern, None)
            else:
                self._gaps["unmatched_pattern"][pattern] = None

    def unchecked(self) -> Iterator[Unchecked]:
        """Everything noted, once the last fact has been seen."""
        history, gaps = self._links.history, self._gaps
        for code in ("unmatched_dependency", "unmatched_effect"):
            for pointer in list(gaps[code]):
                if str(pointer) in self._matched or not self._absent(str(pointer), history.current):
                    del gaps[code][pointer]
        if (last := self._states.get(history.current)) is not None:
            for pattern in list(gaps["unmatched_pattern"]):
                self._pattern(str(pattern), last)
        stateless = history.current is None
        if stateless:
            gaps["before_state"].clear()
            gaps["unbooked_fill"].clear()
        counts = {code: len(names) for code, names in gaps.items()} | {
            "no_state": stateless,
            "no_limits": not stateless and not self._has_limits,
            "no_ledger": not stateless and not self._has_ledger,
            "no_commits": not self.commits,
            "lost_records": sum(history.lost.values()),
            "inferred_times": history.inferred_times,
        }
        gaps["lost_records"] = dict.fromkeys(history.lost)
        for code, (noun, reason) in _REASONS.items():
            if count := counts.get(code):
                text = reason.format(count=counted(count, noun), names=listed(gaps[code], 3))
                yield Unchecked(history.agent, code, text)
