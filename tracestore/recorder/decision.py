"""`LiveDecision`: the public front of one decision of a live agent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from tracestore.recorder import admitting
from tracestore.recorder.answers import Answer
from tracestore.recorder.call import Call
from tracestore.recorder.commit_results import Commit
from tracestore.recorder.commits import COMMIT_TIMEOUT_S, Commits
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.drafts import Proposal, Tools
from tracestore.recorder.gate import Verdict
from tracestore.recorder.requests import name_of, send, send_again, send_work
from tracestore.recorder.values import copied
from tracestore.recorder.waiting import Seconds
from tracestore.replay.records.models import Check
from tracestore.replay.rules.findings import Finding


class LiveDecision:
    """One decision of a live agent, as `Recorder.decision` opens it.

    Ask tools with `ask`, check their answers with `admit`, move to the current state with `rebind`,
    and act with `commit`. A decision that leaves its `with` block without a commit is recorded as
    abandoned.
    """

    def __init__(self, decision: DecisionCore) -> None:
        self.id, self.thread = decision.id, decision.thread
        self._decision, self._commits = decision, Commits(decision)
        self._core, self._journal = decision.core, decision.journal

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
        state: dict[str, Any] = copied(self._decision.bound.given)
        return state

    @property
    def version(self) -> int | None:
        """The version of `state`."""
        return self._decision.bound.number

    def rebind(self) -> dict[str, Any]:
        """Bind the decision to the current state, and return a copy of that state.

        An answer that has gone stale stays stale. Use `refresh` to ask its question again.
        """
        self._decision.rebind()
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
        conversation: str | None = None,
    ) -> Call:
        """Record a question whose replies the caller will deliver, as callback code does."""
        options = depends_on, timeout, type, cost, upstream, meta, conversation
        call = send(self._decision, tool, input, *options)
        self._core.calls.keep(call)
        return Call(call, self._core.tools)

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
        conversation: str | None = None,
    ) -> Answer:
        """Call `fn(*args, **kwargs)`, and record the request and its response.

        `depends_on` lists the pointers that the answer rests on. By default that is the whole
        state, less what is volatile. After `timeout` the answer has the status `timeout`, and the
        tool runs on. A function that is not async is run in a thread.
        """
        options = depends_on, timeout, type, cost, upstream, meta, conversation
        call, work = send_work(self._decision, fn, args, kwargs, tool, *options)
        return await self._core.tools.run(call, work)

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
        conversation: str | None = None,
    ) -> Answer:
        """Do as `ask` does, in code with no event loop. A thread is used only for a timeout."""
        options = depends_on, timeout, type, cost, upstream, meta, conversation
        call, work = send_work(self._decision, fn, args, kwargs, tool, *options)
        return self._core.tools.run_sync(call, work)

    async def refresh(self, answer: Answer) -> Answer:
        """Bind the decision to the current state, and ask the question of `answer` again.

        Once the new request is answered, a commit no longer cites the old one.
        """
        return await self._core.tools.run(*send_again(self._decision, answer))

    def refresh_sync(self, answer: Answer) -> Answer:
        """Do as `refresh` does, in code with no event loop."""
        return self._core.tools.run_sync(*send_again(self._decision, answer))

    def inbox(self) -> list[Answer]:
        """Take the answers that came too late for earlier decisions.

        Each is given out only once. This decision's commit will cite it, unless you `exclude` it.
        """
        return self._decision.take_late_answers()

    def admit(self, answer: Answer) -> Verdict:
        """Check whether an answer may still be used, as a commit would judge it now.

        The result is true if the tool answered and every claim still holds. It also gives each
        claim's disposition and the reason for it.
        """
        decision = self._decision
        self._core.lookups.wait_briefly()
        with self._journal.lock:
            delivery = decision.own(answer)
            return admitting.verdict(decision.gate_for([delivery]), decision.evidence, delivery)

    def context(self, *evidence: Answer | list[Answer]) -> str:
        """Put answers into text for a prompt, with a label on each historical claim.

        Stale claims are left out. The commit gives each claim the role that it had here.
        """
        decision = self._decision
        self._core.lookups.wait_briefly()
        with self._journal.lock:
            deliveries = [decision.own(answer) for answer in _flat(evidence)]
            return admitting.context(decision.gate_for(deliveries), decision.evidence, deliveries)

    def exclude(self, *what: Answer | Call | Callable[..., Any] | str | list[Any]) -> None:
        """Say that the commit does not rest on these answers, or on named claims of one answer.

        A tool, or its name, stands for this decision's calls to it that gave no answer.
        """
        evidence, items = self._decision.evidence, _flat(what)
        with self._journal.lock:
            if items and isinstance(items[0], Answer) and {*map(type, items[1:])} == {str}:
                evidence.exclude_claims(self._decision.own(items[0]), items[1:])
                return
            for item in items:
                if isinstance(item, Call):
                    evidence.exclude_call(item.id)
                elif isinstance(item, str) or callable(item):
                    evidence.exclude_unanswered(item if isinstance(item, str) else name_of(item))
                else:
                    evidence.receive(self._decision.own(item)).excluded.add(None)

    def check(
        self,
        type: str,
        *,
        effects: Mapping[str, Any],
        params: Any = None,
        depends_on: Iterable[str] | None = None,
        needs: Tools | None = None,
    ) -> list[Finding]:
        """Return the findings that this commit would get now. Nothing is recorded."""
        return self._commits.check(Proposal(type, effects, params, depends_on, needs=needs))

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
        order_id: object = None,
        needs: Tools | None = None,
    ) -> Commit:
        """Check the action against the current state, record it, and wait for the write.

        `effects` maps pointers to the amounts that the action would add, and is `{}` if it does
        nothing. With `enforce`, a bad commit raises CommitRefused, and you must not send its order.
        `order_id` is the id that its fills will carry. `needs` are the tools, or their names, from
        which the decision must have a current answer.
        """
        proposal = Proposal(
            type, effects, params, depends_on, rationale, meta, None, order_id, needs
        )
        return await self._commits.commit(proposal, enforce, timeout)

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
        order_id: object = None,
        needs: Tools | None = None,
    ) -> Commit:
        """Do as `commit` does, in code with no event loop."""
        proposal = Proposal(
            type, effects, params, depends_on, rationale, meta, None, order_id, needs
        )
        return self._commits.commit_sync(proposal, enforce, timeout)

    def validate(
        self,
        verdict: bool | Literal["pass", "fail"],
        *,
        validator: str = "",
        checks: Sequence[Check | Mapping[str, Any]] | None = None,
    ) -> str:
        """Record your own validator's verdict, as reached on this decision's `state`.

        It applies to the last commit. If there is none yet, it applies to the first.
        """
        return self._core.validate(
            self.id, self._commits.last_id, verdict, validator, checks, self._decision.bound.number
        )

    def abandon(self, rationale: str | None = None) -> None:
        """End the decision without a commit. After a commit this does nothing."""
        self._decision.abandon(rationale)


def _flat(items: Iterable[Any]) -> list[Any]:
    return [one for item in items for one in (item if isinstance(item, list | tuple) else [item])]
