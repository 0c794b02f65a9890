"""One call of a model: its records, the marks in its prompt, and the orders in its reply."""

from collections.abc import Callable
from typing import Any, Self

from tracestore.adapters import recall, staleness
from tracestore.adapters.faults import Guard
from tracestore.adapters.memory import Asked, Reading, Recorded, Reply
from tracestore.adapters.messages import Message, Prompt, marked, text_of
from tracestore.adapters.prompts import read_prompt, result_ids
from tracestore.adapters.runs import AgentRun
from tracestore.recorder.answers import Answer
from tracestore.recorder.calls import CallCore
from tracestore.recorder.requests import call_prefix, send
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import ANSWERS


class ModelCall:
    """Use it in a `with` or an `async with` around the framework's own call.

    If `instead` is then set, that is the reply, and the model must not be called. Otherwise put
    `marks` on a copy of the prompt, call the model, and give its reply to `replied`.
    """

    def __init__(self, run: AgentRun, describe: Callable[[], Prompt], *, ends_run: bool = True):
        """`ends_run` says that an exception from the model is the end of the run."""
        self.run, self._describe, self._ends_run = run, describe, ends_run
        self._watch, self._core = run.watch, run.watch.core
        self.instead: Message | None = None
        self.marks: list[tuple[Any, str]] = []
        """Each stale result, as `Prompt.results` has it, with the text to put before it."""
        self._prompt: Prompt | None = None
        self._reading: Reading | None = None
        self._call: CallCore | None = None

    def guard(self) -> Guard:
        return self._watch.guard("record a model call")

    def __enter__(self) -> Self:
        if self._looks_up():
            self._core.lookups.wait_sync(recall.PATIENCE_S, through_outage=False)
        if call := self._stood_in_for():
            self._take(self._core.tools.wait_sync(call))
        return self

    async def __aenter__(self) -> Self:
        if self._looks_up():
            await self._core.lookups.wait(recall.PATIENCE_S, through_outage=False)
        if call := self._stood_in_for():
            self._take(await self._core.tools.wait(call))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self.guard():
            if self._call is not None and self._call.answer is None:
                self._call.fail(error) if isinstance(error, Exception) else self._call.time_out()
        if error is not None and self._ends_run:
            self.run.raised(error)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def replied(
        self,
        reply: Message,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        held_as: str | None = None,
    ) -> None:
        """`held_as` is the name under which the provider may hold the conversation from now on."""
        if self._call is not None:
            usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
            self._call.deliver(reply | {"usage": usage} if input_tokens else reply)
        self._heard(reply, held_as)

    def _looks_up(self) -> bool:
        with self.guard():
            self._prompt = self._describe()
            if ids := recall.unknown(self._watch, result_ids(self._prompt.messages)):
                recall.start_results(self._watch, ids)
                return True
        return False

    def _stood_in_for(self) -> CallCore | None:
        """Record the request, and give its call if a stand-in is to answer it."""
        self.run.answered, tools = False, self._core.tools
        with self.guard():
            if self._prompt is not None:
                self._send(self._prompt)
        if tools.stands_in(self._call):
            assert self._call is not None
            return self._call
        if self._prompt is not None and self._prompt.hosted:
            tools.hosted(list(self._prompt.hosted))
        return None

    def _send(self, prompt: Prompt) -> None:
        watch, decision, messages = self._watch, self.run.decision, prompt.messages
        with decision.journal.lock:
            self._reading, results = read_prompt(watch, messages, prompt.follows, self.run.asked)
            unrecorded = self.run.unrecorded = self._reading.unrecorded
            hosted = (f"any result of the provider's own tool {name}" for name in prompt.hosted)
            unrecorded += [name for name in hosted if name not in unrecorded]
            marks = staleness.marks(decision, self._reading, results) if watch.marks_stale else {}
            names = self._names(prompt, results)
            decision.rebind()
        if marks:
            places = [at for at, message in enumerate(messages) if "tool_call_id" in message]
            for place, mark in marks.items():
                message = messages[places[place]]
                messages[places[place]] = message | {"content": marked(message["content"], mark)}
            self.marks = [(prompt.results[place], mark) for place, mark in marks.items()]
        given = {"messages": messages, "tools": prompt.tools}
        given |= {"follows": prompt.follows} if prompt.follows else {}
        self._call = send(decision, prompt.model, given, [], type="model", conversation=names)
        self._call.marks_decimals = False

    def _names(self, prompt: Prompt, results: list[Recorded | None]) -> list[str]:
        """The names of the conversation, by which it goes on from an earlier call."""
        if prompt.conversation:
            return [f"named {prompt.conversation}"]
        names = [self.run.decision.id]
        if last := next(filter(None, reversed(results)), None):
            return [*names, last.run]
        replies = [at for at, one in enumerate(prompt.messages) if one["role"] == "assistant"]
        if replies:
            said = _hash(prompt.messages[: replies[-1]], prompt.messages[replies[-1]])
            names += filter(None, [self._watch.memory.decisions.get(said)])
        return names

    def _take(self, answer: Answer) -> None:
        if answer.status not in ANSWERS:
            raise TracestoreError(f"The model has no reply to {answer.request_id}: {answer.output}")
        self.instead = answer.output
        with self.guard():
            self._heard(answer.output, None)

    def _heard(self, said: Message, held_as: str | None) -> None:
        watch, calls, prompt = self._watch, said.get("tool_calls") or (), self._prompt
        self.run.answered = not calls
        reply = Reply(self._call.id if self._call else None, None)
        with self._core.journal.lock:
            for call in calls:
                asked = Asked(call["name"], reply)
                watch.memory.with_id(call["id"]).asked = self.run.asked[call["id"]] = asked
                if (tool := watch.desk.tools.get(call["name"])) and tool.effects:
                    reply.reading, reply.waiting = self._reading, reply.waiting + 1
                    self._propose(call["id"], reply)
            if held_as and self._reading:
                watch.memory.held.put(held_as, self._reading)
            if prompt and not calls and not prompt.conversation and not prompt.results:
                watch.memory.decisions.put(_hash(prompt.messages, said), self.run.decision.id)

    def _propose(self, call_id: str, reply: Reply) -> None:
        """Lets another process find the prompt behind an order that waits for a person."""
        decision = self.run.decision
        step = decision.step("proposed", "", prompt={"request_id": reply.id})
        id = call_prefix(call_id) + decision.journal.new_id("p")
        decision.journal.record(step.model_copy(update={"id": id}))


def _hash(before: list[Message], reply: Message) -> int:
    return hash((*(str(message["content"]) for message in before), text_of(reply)))
