"""A policy that has a model state its response tree, and then keeps to that tree."""

from collections.abc import Iterator
from typing import Any

from tracestore.experiments.chat import ChatModel, NoUsableReply
from tracestore.experiments.replies import Prompt, object_schema
from tracestore.experiments.settings import MAX_TOKENS, TIMEOUT_S, ModelSettings
from tracestore.replay.planning.plans import REFUTED, UnreadablePlan, read_plan
from tracestore.replay.planning.scenario import STATUSES
from tracestore.replay.planning.views import NoPlan, Receipts, view
from tracestore.replay.values.codec import InvalidJson, dumps, exact

INSTRUCTIONS = """\
You plan research for a trader. Choose which tools to ask (none, one or several, all at once), \
how long to wait for each, and what to do for each outcome. Choose the plan with the highest \
expected value.
- Asking nothing keeps the fallback, and is worth 0.
- You pay the cost of every tool that you ask.
- You earn the largest gain among the answers that come in time, if your plan acts on answers.
- A tool's answers come evenly over its wait. Waiting less loses that share of them.
- If your longest wait outlasts the fallback and no gain comes, you lose the fallback's value.
- An answer says yes or no. Never take an action without the answer that it needs.
The branches are: complete (a full answer says yes), partial (a partial answer says yes), \
refuted (an answer says no), inconclusive, error, and late (nothing came, or you asked nothing).
End your reply with the plan as JSON on one line:
{"requests": [{"tool": NAME, "wait_s": SECONDS}], "branches": {"complete": ACTION, \
"partial": ACTION, "refuted": ACTION, "inconclusive": ACTION, "error": ACTION, "late": ACTION}}"""

_BRANCHES = ("complete", "partial", REFUTED, "inconclusive", "error", "late")
_NEEDS = {"yes": "needs a yes", "no": "needs a no", "nothing": "needs no answer"}


class Planner:
    """After `plan`, `prompt` and `reply` hold what was said. No reply makes `reply` None."""

    def __init__(self, model: ChatModel) -> None:
        self._model, self._scenario = model, view({})
        self.prompt = Prompt([], {})
        self.reply: str | None = None

    def plan(self, scenario: Any, /) -> Any:
        """The model's plan. Raises NoPlan if the provider fails or the reply cannot be read."""
        if scenario != self._scenario:
            self._scenario, self.prompt = scenario, prompt_for(scenario)
        try:
            plan, completion = self._model.ask(self.prompt, _read)
        except NoUsableReply as lapse:
            self.reply = lapse.text
            raise NoPlan(str(lapse)) from None
        self.reply = completion.text
        return plan

    def act(self, plan: Any, receipts: Receipts, /) -> Any:
        """The action of the plan's branch. Where that is missing, it does nothing."""
        branches, scenario = plan["branches"], self._scenario
        branch = REFUTED if receipts.confirmed is False and REFUTED in branches else receipts.status
        if branch in branches:
            return branches[branch]
        if not plan["requests"]:
            return scenario.fallback.action
        actions = scenario.actions.items()
        return next(name for name, one in actions if one.rests_on == "nothing" and not one.effects)


class PromptedPlanner(Planner):
    """A policy for `Lab.run` and `Lab.sweep` that asks a model at an OpenAI-compatible endpoint.

    The key is `OPENAI_API_KEY`. Each scenario costs one call, and its reply is cached.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        max_tokens: int = MAX_TOKENS,
        timeout: float = TIMEOUT_S,
        schema: bool = True,
    ) -> None:
        super().__init__(ChatModel(model, ModelSettings(base_url, max_tokens, timeout, schema)))
        self.__name__ = model


def _read(found: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(found.get("requests"), list):
        raise ValueError("it has no list of requests")
    try:
        plan = read_plan(data := exact(found))
    except (InvalidJson, UnreadablePlan) as error:
        raise ValueError(error) from None
    requests = [{"tool": one["tool"], "wait_s": one.get("wait_s")} for one in data["requests"]]
    return {"requests": requests, "branches": plan.branches}


def prompt_for(scenario: Any) -> Prompt:
    """The prompt for a scenario, as a policy is shown it."""
    action = {"type": "string", "enum": list(scenario.actions)}
    tool = {"type": "string", "enum": [tool.name for tool in scenario.tools] or ["none"]}
    request = object_schema(tool=tool, wait_s={"type": "number"})
    schema = object_schema(
        requests={"type": "array", "items": request, "maxItems": len(scenario.tools)},
        branches=object_schema(**dict.fromkeys(_BRANCHES, action)),
    )
    messages = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": "\n".join(_lines(scenario))},
    ]
    return Prompt(messages, schema)


def _lines(scenario: Any) -> Iterator[str]:
    fallback, limited = scenario.fallback, bool(scenario.state.get("mandate"))
    if scenario.description:
        yield scenario.description
    yield f"The opportunity expires after {_number(scenario.expires_after_s)} s."
    yield (
        f"The fallback, {fallback.action}, is worth {_number(fallback.value)} and lasts "
        f"{_number(fallback.available_for_s)} s."
    )
    yield "Tools:"
    yield from map(_tool, scenario.tools)
    for name, upstream in scenario.upstreams.items():
        yield (
            f"Upstream {name} is down {_percent(upstream.outage)} of the time. All its tools then "
            "give an error, which their odds include."
        )
    yield "Actions:"
    for name, action in scenario.actions.items():
        text = f"- {name}: {_NEEDS[action.rests_on]}"
        if limited and action.effects:
            text += f", adds {dumps(exact(action.effects))}"
        if payoff := action.get("payoff"):
            text += (
                f", pays {_number(payoff.yes)} if the truth is yes and {_number(payoff.no)} if no"
            )
        yield f"{text}."
    if any("payoff" in action for action in scenario.actions.values()):
        yield f"The truth is yes {_percent(scenario.p_confirmed)} of the time."
    if limited:
        yield f"An action must keep the limits in this state: {dumps(exact(scenario.state))}"


def _tool(tool: Any) -> str:
    facts = [f"cost {_number(tool.cost)}", f"gain {_number(tool.gain)}"]
    if tool.outcomes.partial:
        facts.append(f"gain if partial {_number(tool.partial_gain)}")
    facts.append(f"wait {_number(tool.wait_s)} s")
    if tool.upstream is not None:
        facts.append(f"upstream {tool.upstream}")
    if "accuracy" in tool:
        facts.append(f"{_percent(tool.accuracy)} of its answers are true")
    odds = [f"{one} {_percent(tool.outcomes[one])}" for one in STATUSES if tool.outcomes[one]]
    return f"- {tool.name}: {', '.join(facts)}; {', '.join(odds)}."


def _number(value: float) -> str:
    return f"{value:.10g}"


def _percent(share: float) -> str:
    return f"{share * 100:.6g}%"
