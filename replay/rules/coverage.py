"""What the audit could not check, so that "no findings" never stands for "nothing was checked"."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta

from tracestore.replay.history.extracts import UNREAD
from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    Pointers,
    RequestFact,
    ResponseFact,
    RunEndFact,
    Settings,
    StateFact,
    ValidationFact,
)
from tracestore.replay.history.links import Links
from tracestore.replay.history.mandate import Limits, mandate_version
from tracestore.replay.rules import sources
from tracestore.replay.rules.cases import CommitCase
from tracestore.replay.rules.covered import Covered
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.rules.findings import Unchecked
from tracestore.replay.rules.order_ids import note_order_ids
from tracestore.replay.rules.unchecked import REASONS, unchecked_entry
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import MISSING, member, moved, value_at

_NOTABLY_OLD = timedelta(hours=1)
_LOST = "lost_records"


class Coverage:
    """Watches the facts go by, in order, and notes where a rule had nothing to work with."""

    def __init__(self, links: Links, earlier: Covered | None = None) -> None:
        history = links.history
        self._links, self._states = links, history.states
        self._seen = Covered() if earlier is None else earlier.copy()
        self._gaps = defaultdict(dict, {code: dict.fromkeys(at) for code, at in self._seen.gaps})
        self._matched = self._seen.matched
        self._limits: Limits | None = None
        self._limited: set[str] = set()
        self._settings: Settings | None = None
        self._last: Json = MISSING
        if (opening := history.opening) and opening.state:
            self._last, self._limits = opening.state.value, self._states.limits(opening.state.value)
            self._limited = {limit.path for limit in self._limits.all}
            self._settings = opening.settings if self._seen.run_has_state else None
        marks: dict[str, Collection[str]] = {
            _LOST: history.lost,
            "inferred_times": history.inferred,
            "erased": set(history.erased["payloads"]),
            "erased_facts": set(history.erased["facts"]),
        }
        self._marks = [(code, ids) for code, ids in marks.items() if ids]

    @property
    def commits(self) -> int:
        return self._seen.commits

    def before(self, fact: Fact) -> Covered:
        """What has been noted so far, for a history that begins with `fact`, which is next."""
        self._seen.run_has_state = self._settings is fact.settings
        return self._seen.with_gaps(self._gaps)

    def see(self, fact: Fact) -> None:
        if type(fact) is StateFact:
            self._state(fact)
        elif type(fact) is RequestFact:
            self._request(fact)
        elif type(fact) is ValidationFact:
            self._binding(fact.snapshot_version)
        elif type(fact) is ResponseFact:
            self._claims(fact)
        elif type(fact) is CommitFact:
            self._commit(fact)
        elif type(fact) is OutcomeFact:
            self._outcome(fact)
        elif type(fact) is RunEndFact:
            self._seen.closed_run = fact.settings.run_id
            self._gaps["unclosed_run"].pop(fact.settings.run_id, None)
        if fact.settings.orders and fact.settings.run_id != self._seen.closed_run:
            self._gaps["unclosed_run"][fact.settings.run_id] = None
        for code, ids in self._marks:
            if fact.id in ids:
                self._gaps[code][fact.id] = None
                self._seen.lost += self._links.history.lost[fact.id] if code == _LOST else 0

    def _request(self, request: RequestFact) -> None:
        shows = request.in_loop and request.tool in request.settings.showing
        self._dependencies(request.depends_on, request.bound, request, shows=shows)
        self._binding(request.bound)
        if request.in_loop and request.tool not in (request.settings.tools or ()):
            self._gaps["unlisted_tool"][request.tool] = None

    def _claims(self, response: ResponseFact) -> None:
        for claim in response.claims:
            if claim.depends_on:
                # The desk gives a conclusion the pointers of its request, which have been seen.
                request = self._links.history.find(response.request_id, RequestFact)
                if claim.shown or not (request and request.in_loop):
                    shows = claim.shown is not None
                    self._dependencies(claim.depends_on, response.current, response, shows=shows)
            elif claim.id == UNREAD and claim.type == "observation":
                request = self._links.history.find(response.request_id, RequestFact)
                if request and request.in_loop:
                    self._gaps["unread_result"][request.tool] = None
            if claim.source_at and not self._seen.has_dated:
                self._seen.has_dated = response.at - claim.source_at > _NOTABLY_OLD

    def _outcome(self, outcome: OutcomeFact) -> None:
        links = self._links
        unbooked = outcome.is_fill and not links.booking(outcome)
        if unbooked and not (links.report(outcome).first and outcome.amends):
            self._gaps["unbooked_fill"][outcome.id] = None
        if outcome.settings.tools is not None:
            note_order_ids(links, outcome, self._seen, self._gaps)

    def _binding(self, version: int | None) -> None:
        if version is not None and version not in self._states.facts:
            self._gaps["missing_version"][version] = None

    def _commit(self, commit: CommitFact) -> None:
        self._seen.commits += 1
        self._binding(commit.bound)
        if commit.uses is None:
            self._gaps["no_uses"][commit.id] = None
        if commit.action_type is None:
            self._gaps["no_action"][commit.id] = None
        elif commit.effects is None:
            self._gaps["no_effects"][commit.id] = None
        if commit.current is None:
            self._gaps["before_state"][commit.id] = None
        self._dependencies(commit.depends_on, commit.current, commit)
        if commit.prompt:
            self._gaps["unrecorded_result"].update(dict.fromkeys(commit.prompt.unrecorded))
        for pointer, _ in commit.effects or ():
            if self._absent(pointer, commit.current):
                state = self._states.get(commit.current)
                if not self._states.limits(state).covering(pointer, state):
                    self._gaps["unmatched_effect"][pointer] = None
        if commit.effects and not commit.settings.orders:
            self._seen.unpromised += 1
        if commit.effects and self._limits and self._limits.derived:
            doubts = CommitCase(self._links, commit).doubts
            self._gaps["no_price"].update({one.pointer: None for one in doubts if one.is_price})
        if self._seen.has_dated:
            self._old_observations(commit)

    def _old_observations(self, commit: CommitFact) -> None:
        history = self._links.history
        if "observation" in dict(commit.settings.max_age):
            return
        for item in evidence(history, commit):
            for claim in item.claims if item.use.role == "current" else ():
                if claim.type == "observation" and claim.valid_until is None and item.response:
                    age = sources.age(history, claim, item.response, commit)
                    if age is not None and age > _NOTABLY_OLD:
                        self._gaps["no_max_age"][commit.id] = None

    def _dependencies(
        self, pointers: Pointers | None, version: int | None, of: Fact, *, shows: bool = False
    ) -> None:
        for pointer in pointers or ():
            if self._absent(pointer, version) and not self._is_unheld(
                pointer, version, of.settings
            ):
                self._gaps["unmatched_shows" if shows else "unmatched_dependency"][pointer] = None

    def _is_unheld(self, pointer: str, version: int | None, settings: Settings) -> bool:
        """A desk's pointer to a symbol that has never been held is no misspelling."""
        if settings.tools is None or settings.tolerance(pointer) is None:
            return False
        return not self._absent(pointer.rpartition("/")[0], version)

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
        # Only what has moved since the last state needs a look, unless the settings are new.
        last, since = self._last, self._last if fact.settings is self._settings else MISSING
        self._last, self._settings = state, fact.settings
        volatile = self._gaps["unmatched_volatile"]
        if since is MISSING:
            volatile.update(dict.fromkeys(fact.settings.volatile))
        if volatile:
            for pointer in [one for one in volatile if not self._absent(one, fact.version)]:
                del volatile[pointer]
        self._mandate(fact, state, since)
        for pattern, _ in fact.settings.ledger:
            self._seen.has_ledger = True
            self._pattern(pattern, state)
            if pattern not in self._limited:
                for pointer, _, value in moved(pattern, since, state):
                    self._value(pointer, value)
        if not fact.settings.ledger:
            if last is not MISSING:
                self._gaps["lapsed_ledger"][fact.version] = None
        elif fact.outcome_ids and self._links.booked_effects(fact) is None:
            self._gaps["unknown_effects"][fact.version] = None

    def _mandate(self, fact: StateFact, state: Json, since: Json) -> None:
        limits = self._states.limits(state)
        if limits is not self._limits:
            if self._limits is None or not equal(limits.stated, self._limits.stated):
                self._new_limits(limits, state)
                since = MISSING
            self._limits = limits
        if not limits.all and not limits.derived:
            self._gaps["lapsed_limits"][fact.version] = None
        for _, pointer, value in limits.guarded(state, since):
            self._value(pointer, value)
        if state.get("mandate") is not member(since, "mandate") and mandate_version(state) is None:
            stated = value_at(state, "/mandate/version")
            if stated is not MISSING:
                self._gaps["malformed_mandate"][shown(stated)] = None

    def _value(self, pointer: str, value: Json) -> None:
        if value is not MISSING and amount(value) is None:
            self._gaps["no_amount"][pointer] = None

    def _new_limits(self, limits: Limits, state: Json) -> None:
        self._limited = {limit.path for limit in limits.all}
        self._seen.has_limits |= bool(limits.all or limits.derived)
        for entry in limits.passed_over:
            self._gaps["malformed_limit"][shown(entry)] = None
        self._gaps["unread_limit_member"].update({name: None for _, name in limits.unread})
        for limit in limits.all + limits.derived:
            self._pattern(limit.path, state)

    def _pattern(self, pattern: str, state: Json) -> None:
        if pattern not in self._seen.patterns_matched:
            # An empty portfolio is no misspelling of "/portfolio/*".
            parent = pattern.removesuffix("/*")
            found = (value for _, _, value in moved(parent, MISSING, state))
            if any(parent == pattern or type(value) is dict for value in found):
                self._seen.patterns_matched.add(pattern)
                self._gaps["unmatched_pattern"].pop(pattern, None)
            else:
                self._gaps["unmatched_pattern"][pattern] = None

    def unchecked(self) -> Iterator[Unchecked]:
        """Everything noted, once the last fact has been seen."""
        history, gaps, seen = self._links.history, self._gaps, self._seen
        for code in ("unmatched_dependency", "unmatched_shows", "unmatched_effect"):
            for pointer in list(gaps[code]):
                if str(pointer) in self._matched or not self._absent(str(pointer), history.current):
                    del gaps[code][pointer]
        if (last := self._states.get(history.current)) is not None:
            for pattern in list(gaps["unmatched_pattern"]):
                self._pattern(str(pattern), last)
        found: dict[str, Collection[object]] = {**gaps, **history.import_gaps}
        if history.polls:
            disputes = self._links.executions.orders.polls.disputes
            found["open_poll"] = [pointer for pointer, one in disputes.items() if not one.told]
        if seen.has_joined or found.get("reconstructed"):
            found["unknown_order_id"] = ()
        stateless = history.current is None
        if stateless:
            found |= {"before_state": (), "unbooked_fill": (), "missing_version": ()}
        for code, ever in (
            ("lapsed_limits", seen.has_limits),
            ("lapsed_ledger", seen.has_ledger),
        ):
            found[code] = gaps[code] if ever else ()
        more = {code: count for code, count in seen.unnamed.items() if found.get(code)}
        counts = {code: len(names) + more.get(code, 0) for code, names in found.items()} | {
            "no_state": stateless,
            "no_limits": not stateless and not seen.has_limits,
            "no_ledger": not stateless and not seen.has_ledger,
            "no_commits": not self.commits,
            _LOST: seen.lost,
            "no_orders": seen.unpromised if seen.has_limits and seen.unpromised > 1 else 0,
        }
        for code in REASONS:
            if count := counts.get(code):
                names = found.get(code, ())
                yield unchecked_entry(history.agent, code, names, count, more.get(code, 0))
