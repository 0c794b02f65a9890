"""An order's evidence: which of the results in the prompt that produced it count, and for what."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tracestore.replay.desk.claims import CONCLUSION, request_depends_on
from tracestore.replay.desk.model import Arguments, Desk, Tool
from tracestore.replay.desk.templates import Unfilled, value_of, with_names
from tracestore.replay.history.extracts import UNREAD
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, matches, tokens


@dataclass(eq=False, slots=True)
class Result:
    """A recorded call of a listed tool, whose result stands in a prompt."""

    tool: str
    arguments: Arguments
    response_id: str = ""
    claims: Collection[str] = ()
    """The ids of its claims. An error has none."""
    commit_id: str | None = None
    """Its commit, if it is an order that went out or may have."""
    served: object = None
    """The model reply whose order was sent on it, if that is known apart from the prompt."""
    subject: dict[str, str] | None = field(default=None, repr=False)
    """What `Desk.subject` gives for its arguments, once that has been asked for."""
    run: str = ""
    """The run of the agent that asked for it, which is one turn of a conversation."""


_Amended: TypeAlias = Callable[[Result], Iterable[str]]


@dataclass(frozen=True, slots=True)
class _Order:
    tool: Tool
    arguments: Arguments
    subject: Mapping[str, str]
    pointers: Collection[str]


class PromptEvidence:
    """The results of one prompt, oldest first, grouped by the model reply that asked for them.

    Making it takes one pass over the results. Each question then costs one step for an order.
    """

    def __init__(self, desk: Desk, replies: Iterable[Iterable[Result]]) -> None:
        self._desk = desk
        self._orders: list[tuple[int, Result]] = []
        self._latest: dict[object, tuple[int, Result]] = {}
        for place, results in enumerate(replies):
            for result in results:
                self._add(place, result)

    def _add(self, place: int, result: Result) -> None:
        if result.commit_id is not None:
            self._orders.append((place, result))
        elif (tool := self._desk.tools.get(result.tool)) and tool.is_evidence:
            question = result.tool, *self._subject(result).items()
            earlier = self._latest.get(question)
            # An error is no answer, so it takes the place only of another error.
            if result.claims or earlier is None or not earlier[1].claims:
                self._latest.pop(question, None)
                self._latest[question] = place, result

    @property
    def orders(self) -> list[str]:
        """The commits of the orders that stand in the prompt. Their fills make nothing stale."""
        return [result.commit_id for _, result in self._orders if result.commit_id]

    def answers(self) -> list[tuple[Result, list[str]]]:
        """Each answer that could count for some order, with the ids of the claims that could."""
        found = [(result, list(result.claims)) for _, result in self._latest.values()]
        return _later_observations(found, ())

    def cited(
        self,
        tool: Tool,
        arguments: Arguments,
        reply: object = None,
        amended: _Amended = lambda result: (),
    ) -> list[tuple[Result, list[str]]]:
        """The evidence of an order that the model's `reply` to this prompt asks for.

        Each result comes with the ids of the claims that count. One with none is an error that
        nothing has taken the place of. `amended` gives the pointers at which the mandate has
        changed since a result was asked for.
        """
        order, found = self._order(tool, arguments), []
        for place, result in self._latest.values():
            claims = list(self._concerning(result, order))
            once = CONCLUSION in claims or (not result.claims and self._is_about(result, order))
            if once and (
                self._is_spent(place, result, reply)
                or self._is_outlived(place, result, order, amended)
            ):
                claims, once = [claim for claim in claims if claim != CONCLUSION], False
            if claims or once:
                found.append((result, claims))
        return _later_observations(found, order.pointers, keep=tool.needs)

    def _concerning(self, result: Result, order: _Order) -> Iterator[str]:
        tool, whole = self._desk.tools[result.tool], self._is_about(result, order)
        pointers = [*order.pointers, *self._about_subject(tool, order), "/mandate"]
        lists_all = any(one.source.stars for one in tool.shows)
        for claim in result.claims:
            if claim in (CONCLUSION, UNREAD):
                counts = whole
            elif "*" in claim and "*" in tokens(claim):
                left_out = (at for at in order.pointers if at not in result.claims)
                counts = not self._differs(result, order) and any(
                    matches(claim, at, None) for at in left_out
                )
            else:
                counts = (whole and not lists_all) or any(_overlap(claim, at) for at in pointers)
            if counts:
                yield claim

    def _is_about(self, result: Result, order: _Order) -> bool:
        """Whether the call itself concerns the order, whatever it answered."""
        tool = self._desk.tools[result.tool]
        if self._differs(result, order):
            return False
        if tool.name in order.tool.needs or self._subject(result).keys() & order.subject.keys():
            return True
        asked = request_depends_on(tool, result.arguments)
        return any(_overlap(one, at) for one in asked for at in (*order.pointers, "/mandate"))

    def _differs(self, result: Result, order: _Order) -> bool:
        """Whether the call is about something else, as one on another symbol is."""
        subject = self._subject(result)
        return any(subject.get(name, value) != value for name, value in order.subject.items())

    def _about_subject(self, tool: Tool, order: _Order) -> Iterator[str]:
        """Where a tool that lists many symbols shows the order's own."""
        for shows in tool.shows:
            try:
                pointer = shows.target.filled(order.arguments)
            except Unfilled:
                continue
            if shows.target.stars == 1:
                yield from (with_names(pointer, (name,)) for name in order.subject.values())
            elif shows.target.names:
                yield pointer

    def _is_spent(self, place: int, result: Result, reply: object) -> bool:
        """Whether an order of another reply has been sent on this conclusion, or despite it."""
        if result.served is not None and result.served != reply:
            return True
        for later, sent in reversed(self._orders):
            if later <= place:
                break
            tool = self._desk.tools.get(sent.tool)
            if tool and self._is_about(result, self._order(tool, sent.arguments)):
                return True
        return False

    def _is_outlived(self, place: int, result: Result, order: _Order, amended: _Amended) -> bool:
        """Whether a later turn has read anew all that this conclusion rests on.

        It still counts for an order that needs its tool, and for the very order that it was about.
        """
        tool = self._desk.tools[result.tool]
        if not tool.depends_on or tool.name in order.tool.needs or _is_the_same(result, order):
            return False
        read = [
            claim
            for later, other in self._latest.values()
            if later > place and other.run != result.run and not self._differs(other, order)
            for claim in other.claims
            if claim.startswith("/")
        ]
        rests_on = request_depends_on(tool, result.arguments)
        return all(any(_shows_all_of(claim, at) for claim in read) for at in rests_on) and all(
            any(_overlap(claim, at) for claim in read) for at in amended(result)
        )

    def _order(self, tool: Tool, arguments: Arguments) -> _Order:
        legs = tool.effects.legs if tool.effects else ()
        pointers = [pointer.widened(arguments) for pointer, _ in legs]
        return _Order(tool, arguments, self._desk.subject(arguments), pointers)

    def _subject(self, result: Result) -> dict[str, str]:
        if result.subject is None:
            result.subject = self._desk.subject(result.arguments)
        return result.subject


def uses_of(cited: Sequence[tuple[Result, list[str]]]) -> list[dict[str, Json]]:
    """What `PromptEvidence.cited` gave, as the `uses` of a commit."""
    uses: list[dict[str, Json]] = []
    for result, claims in cited:
        uses += [{"response_id": result.response_id, "claim_id": claim} for claim in claims]
        if not claims:
            uses.append({"response_id": result.response_id, "role": "excluded"})
    return uses


def _is_the_same(result: Result, order: _Order) -> bool:
    """Whether the call names the order's size, and differs in nothing that its effects read."""
    if (effects := order.tool.effects) is None:
        return False
    given = {name: value_of(name, result.arguments) for name in effects.names}
    sizes = {name for _, size in effects.legs for name in size.names}
    stated = {name: value for name, value in given.items() if value is not MISSING}
    return not sizes.isdisjoint(stated) and all(
        _plain(value) == _plain(value_of(name, order.arguments)) for name, value in stated.items()
    )


def _plain(value: Json) -> object:
    number = amount(value)
    return str(value).casefold() if number is None else number


def _shows_all_of(claim: str, pointer: str) -> bool:
    """A pattern is claimed beside every name that the output lists, and so stands for them all."""
    whole = claim.removesuffix("/*")
    return pointer == whole or pointer.startswith(f"{whole}/") or matches(claim, pointer, None)


def _overlap(one: str, other: str) -> bool:
    return one == other or one.startswith(f"{other}/") or other.startswith(f"{one}/")


def _later_observations(
    found: list[tuple[Result, list[str]]], pointers: Collection[str], keep: Collection[str] = ()
) -> list[tuple[Result, list[str]]]:
    """Of two observations of one pointer, only the later, unless the order needs the earlier."""
    seen: set[str] = set()
    patterns: list[str] = []
    kept = []
    for result, claims in reversed(found):
        own = [claim for claim in claims if claim.startswith("/")]
        wide = [claim for claim in own if "*" in claim and "*" in tokens(claim)]
        later = {at for at in own if at in seen or any(matches(p, at, None) for p in patterns)}
        for pattern in wide:
            covered = [at for at in pointers if matches(pattern, at, None)]
            if covered and seen.issuperset(covered):
                later.add(pattern)
        rest = claims if result.tool in keep else [one for one in claims if one not in later]
        if rest or (pointers and not result.claims):
            kept.append((result, rest))
        seen.update(own)
        # A call that was narrowed to one symbol says nothing of those that it leaves out.
        patterns += wide if pointers or not result.subject else ()
    return kept[::-1]
