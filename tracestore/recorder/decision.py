"""One decision of a live agent: its requests, what it may believe, and its commit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from tracestore.recorder import prompts
from tracestore.recorder.calls import Answer, Call
from tracestore.recorder.commits import COMMIT_TIMEOUT_S, Commit, Commits
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.gate import Gate, Verdict
from tracestore.recorder.requests import input_of, name_of, send, work_of
from tracestore.recorder.values import copied
from tracestore.recorder.waiting import Seconds, Waiter, seconds
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import ANSWERS, Check, Decision, Role
from tracestore.replay.rules.admission import ClaimAdmission
from tracestore.replay.rules.findings import Finding

if TYPE_CHECKING:
    from tracestore.recorder.recorder import Recorder

_ROLES: dict[str, Role] = {"admit": "current", "historical": "historical"}


class LiveDecision:
    """What `Recorder.decision` gives. Leaving its `with` block uncommitted abandons it."""

    def __init__(self, recorder: "Recorder", opened: Decision) -> None:
        self.id, self.thread = opened.decision_id, opened.thread
        self._recorder, self._journal, self._opened = recorder, recorder._journal, opened
        self._bound = recorder._book.current
        self._evidence = DecisionEvidence(self._journal.serial)
        self._commits = Commits()
        self._settled = False
        """Whether it has been committed or abandoned."""

    def __repr__(self) -> str:
        return f"LiveDecision({self.id!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exc_info: object) -> None:
        if not self._journal.inherited:
            self.abandon(f"raised {kind.__name__}" if kind else None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exc_info: object) -> None:
        self.__exit__(kind)

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the state that the decision is bound to."""
        state: dict[str, Any] = copied(self._bound.given)
        return state

    @property
    def version(self) -> int | None:
        """The version of `state`."""
        return self._bound.number

    def rebind(self) -> dict[str, Any]:
        """Bind the decision to the current state, and return a copy of that."""
        self._bound = self._recorder._book.current
        return self.state

    def request(
        self,
        tool: str,
        input: Any = None,
        *,
        depends_on: Iterable[str] | None = None,
        timeout: Seconds | None = None,
        type: Literal["tool", "model"] = "tool",
        cost: Any = None,
        upstream: str | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Call:
        """Record a question whose replies the caller will deliver, as callback code does."""
        call = send(self, tool, input, depends_on, timeout, type, cost, upstream, meta)
        self._recorder._awaited.append(call)
        return call

    async def ask(
        self,
        fn: Callable[..., Any],
        /,
        *args: Any,
        tool: str | None = None,
        kwargs: Mapping[str, Any] | None = None,
        depends_on: Iterable[str] | None = None,
        timeout: Seconds | None = None,
        type: Literal["tool", "model"] = "tool",
        cost: Any = None,
        upstream: str | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Answer:
        """Call `fn(*args, **kwargs)`, and record both ends. A plain function gets a thread."""
        work = work_of(fn, args, kwargs)
        input, name = input_of(args, dict(kwargs or {})), tool or name_of(fn)
        call = send(self, name, input, depends_on, timeout, type, cost, upstream, meta)
        call._once = True
        return await self._recorder._invoke(call, work)

    def ask_sync(
        self,
        fn: Callable[..., Any],
        /,
        *args: Any,
        tool: str | None = None,
        kwargs: Mapping[str, Any] | None = None,
        depends_on: Iterable[str] | None = None,
        timeout: Seconds | None = None,
        type: Literal["tool", "model"] = "tool",
        cost: Any = None,
        upstream: str | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> Answer:
        """`ask`, for code with no event loop. Only a call with a timeout gets a thread."""
        work = work_of(fn, args, kwargs)
        input, name = input_of(args, dict(kwargs or {})), tool or name_of(fn)
        call = send(self, name, input, depends_on, timeout, type, cost, upstream, meta)
        call._once = True
        return self._recorder._invoke_sync(call, work)

    def inbox(self) -> list[Answer]:
        """Late answers to earlier decisions. Each is offered once, and counts as received."""
        with self._journal.lock:
            answers = self._recorder._inbox.take(self._evidence.serial)
            for answer in answers:
                self._evidence.receive(answer)
            return answers

    def admit(self, answer: Answer) -> Verdict:
        """Each claim's disposition, as a commit would see it now."""
        with self._journal.lock:
            claims = self._judge(self._gate_for([answer]), answer)
        if answer.status not in ANSWERS:
            return Verdict(False, f"it is no answer: its status is {answer.status}", claims)
        faults = [f"{c.id}: {c.reason}" for c in claims if c.disposition != "admit"]
        return Verdict(not faults, "; ".join(faults) or "every claim is admitted", claims)

    def context(self, *evidence: Answer | list[Answer]) -> str:
        """Text for a prompt. What is historical is labelled, and what is stale is left out.

        The commit gives each claim the role that it had here.
        """
        answers = _flat(evidence)
        with self._journal.lock:
            gate = self._gate_for(answers)
            texts, shown = {}, set()
            # Newest first, so that a correction takes the place of what it corrects.
            for answer in sorted(set(answers), key=Answer._order, reverse=True):
                held, kept = self._evidence.held[answer.id], []
                held.roles[None] = "excluded"
                for place, claim in enumerate(self._judge(gate, answer)):
                    role, key = _ROLES.get(claim.disposition), (gate.result(answer), claim.id)
                    repeated = key in shown or self._repeats(answer, claim)
                    if role is None or repeated or held.is_excluded(claim.id):
                        role = "excluded"
                    else:
                        shown.add(key)
                        kept.append((place, claim, role))
                    held.roles[claim.id] = role
                texts[answer] = [] if held.is_excluded(None) else prompts.lines(answer, kept)
        return "\n".join(line for answer in dict.fromkeys(answers) for line in texts[answer])

    def exclude(self, *what: Answer | Call | Callable[..., Any] | str | list[Any]) -> None:
        """Say that the commit does not rest on these answers, or on named claims of one answer.

        A tool, or its name, stands for this decision's calls to it that gave no answer.
        """
        evidence, items = self._evidence, _flat(what)
        with self._journal.lock:
            if items and isinstance(items[0], Answer) and {*map(type, items[1:])} == {str}:
                evidence.exclude_claims(self._own(items[0]), items[1:])
                return
            for item in items:
                if isinstance(item, Call):
                    evidence.exclude_call(item)
                elif isinstance(item, str) or callable(item):
                    evidence.exclude_unanswered(item if isinstance(item, str) else name_of(item))
                else:
                    evidence.receive(self._own(item)).excluded.add(None)

    def check(
        self,
        type: str,
        *,
        effects: Mapping[str, Any],
        params: Any = None,
        depends_on: Iterable[str] | None = None,
    ) -> list[Finding]:
        """The findings that this commit would get now. Nothing is recorded."""
        with self._journal.lock:
            return self._commits.draft(self, type, effects, params, depends_on).findings

    async def commit(
        self,
        type: str,
        *,
        effects: Mapping[str, Any],
        params: Any = None,
        depends_on: Iterable[str] | None = None,
        rationale: str | None = None,
        meta: Mapping[str, Any] | None = None,
        enforce: bool | None = None,
        timeout: Seconds | None = COMMIT_TIMEOUT_S,
    ) -> Commit:
        """Check the action against the current state, record it, and wait for the write."""
        wait, waiter = seconds(timeout, "timeout"), Waiter()
        with self._journal.lock:
            draft = self._commits.draft(self, type, effects, params, depends_on, rationale, meta)
            self._commits.submit(self, draft, enforce)
        if draft.ticket is not None:
            self._journal.sink.watch(draft.ticket, waiter.wake)
            try:
                await waiter.wait(wait)
            finally:
                self._journal.sink.unwatch(waiter.wake)
        return self._commits.conclude(self, draft, durable=waiter.woken)

    def commit_sync(
        self,
        type: str,
        *,
        effects: Mapping[str, Any],
        params: Any = None,
        depends_on: Iterable[str] | None = None,
        rationale: str | None = None,
        meta: Mapping[str, Any] | None = None,
        enforce: bool | None = None,
        timeout: Seconds | None = COMMIT_TIMEOUT_S,
    ) -> Commit:
        """`commit`, for code with no event loop."""
        wait = seconds(timeout, "timeout")
        with self._journal.lock:
            draft = self._commits.draft(self, type, effects, params, depends_on, rationale, meta)
            self._commits.submit(self, draft, enforce)
        durable = draft.ticket is not None and self._journal.sink.wait(draft.ticket, wait)
        return self._commits.conclude(self, draft, durable=durable)

    def validate(
        self,
        verdict: bool | Literal["pass", "fail"],
        *,
        validator: str = "",
        checks: Sequence[Check | Mapping[str, Any]] | None = None,
    ) -> str:
        """Record a verdict, reached on `state`, on the last commit or else on the coming one."""
        return self._recorder._validate(
            self.id, self._commits.last_id, verdict, validator, checks, self._bound.number
        )

    def abandon(self, rationale: str | None = None) -> None:
        """End the decision without a commit. After a commit this does nothing."""
        with self._journal.lock:
            if not self._settled:
                self._journal.record(self._step("abandoned", "abandon", rationale=rationale))
                self._settle(True)

    def _settle(self, settled: bool) -> None:
        self._settled = self._evidence.ended = settled
        if settled:
            self._recorder._open.pop(self.id, None)
        else:
            self._recorder._open[self.id] = self

    def _step(self, phase: str, suffix: str, **fields: Any) -> Decision:
        bound = self._bound
        return self._journal.make(
            Decision,
            f"{self.id}.{suffix}",
            None,
            decision_id=self.id,
            phase=phase,
            thread=self.thread or None,
            snapshot_version=bound.number,
            mandate_version=bound.mandate,
            **fields,
        )

    def _own(self, answer: Answer) -> Answer:
        if not isinstance(answer, Answer):
            raise TracestoreError(
                f"Expected an answer from `ask` or `inbox`, not a {type(answer).__name__}."
                + (" Is an `await` missing?" if hasattr(answer, "__await__") else "")
            )
        if answer._stored.agent != self._journal.agent:
            raise TracestoreError(
                f"Answer {answer.id} was given to agent {answer._stored.agent}, so agent "
                f"{self._journal.agent} cannot cite it. Pass it on as a tool's result."
            )
        return answer

    def _gate(
        self, commit: Decision, answers: Iterable[Answer], calls: Iterable[Call] = ()
    ) -> Gate:
        versions = self._bound, self._recorder._book.current
        return Gate(self._recorder._run, self._opened, commit, versions, answers, calls)

    def _gate_for(self, answers: Sequence[Answer]) -> Gate:
        for answer in answers:
            self._evidence.receive(self._own(answer))
        return self._gate(self._step("committed", "commit"), answers)

    def _judge(self, gate: Gate, answer: Answer) -> list[ClaimAdmission]:
        claims = gate.claims(answer)
        for place, claim in enumerate(claims):
            if claim.disposition == "admit" and (twin := self._repeats(answer, claim)):
                reason = f"{answer.id} repeats {twin.id}, which this decision already has"
                claims[place] = replace(claim, disposition="duplicate", reason=reason)
        self._evidence.held[answer.id].verdicts = {c.id: c.disposition for c in claims}
        return claims

    def _repeats(self, answer: Answer, claim: ClaimAdmission) -> Answer | None:
        """The earlier delivery through which the decision already counts this claim."""
        twin = self._evidence.twin_of(answer)
        return twin.answer if twin and not twin.is_excluded(claim.id) else None


def _flat(items: Iterable[Any]) -> list[Any]:
    return [one for item in items for one in (item if isinstance(item, list | tuple) else [item])]
