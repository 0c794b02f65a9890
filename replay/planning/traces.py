"""Episodes as ordinary records: one agent for a policy, and one decision for each episode."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from tracestore.replay.errors import TracestoreError
from tracestore.replay.planning.episodes import Choice, Episode, EpisodeStage
from tracestore.replay.planning.numbers import MICROS, decimal
from tracestore.replay.planning.plans import CONFIRMED, CRASHED, EXCUSED, REFUTED
from tracestore.replay.planning.scenario import data_of
from tracestore.replay.planning.values import Ask, longest
from tracestore.replay.records.fields import MAX_AGENT_LENGTH
from tracestore.replay.records.models import (
    ANSWERS,
    Action,
    Claim,
    Decision,
    Record,
    Request,
    Response,
    Run,
    State,
    Use,
)
from tracestore.replay.values.comparison import fingerprint

EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
"""Where the virtual clock starts."""
BUILD = "tracestore planning lab"
"""The `build` of a run record that the lab wrote."""
RUN_ID = "lab"

_ROOM = (datetime(9999, 1, 1, tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)


def agent_name(run: int, policy: str) -> str:
    return f"lab{run}.{policy}"[:MAX_AGENT_LENGTH]


def decision_id(episode: Episode) -> str:
    return f"e{episode.draw.episode}"


def _period(stage: EpisodeStage) -> int:
    """From one episode's start to the next one's: past the latest receipt, in whole seconds."""
    return (2 * stage.expiry // MICROS + 1) * MICROS


def require_room(stage: EpisodeStage, episodes: int) -> None:
    if episodes > (most := _ROOM // _period(stage)):
        raise TracestoreError(
            f"With this `expires_after_s`, the clock has room for {most:,} episodes before the "
            "year 9999. Play fewer, or shorten the expiry."
        )


class Tracer:
    """Writes one policy's episodes. They leave the state alone, so each stands by itself."""

    def __init__(self, stage: EpisodeStage, agent: str, policy: str, seed: int) -> None:
        self.agent, self._stage, scenario = agent, stage, stage.scenario
        self._horizon = 2 * stage.expiry
        self._period = _period(stage)
        odds = [[tool.name, tool.wait_s, tool.upstream, tool.outcomes] for tool in scenario.tools]
        digest = fingerprint(data_of([odds, scenario.upstreams]))
        self._schedule = f"{digest.hex()[:12]}/{seed}"
        meta = {"scenario": stage.data, "policy": policy, "seed": seed}
        self.run = Run(agent=agent, id=RUN_ID, at=EPOCH, build=BUILD, model=policy, meta=meta)
        self.state = State(agent=agent, id="state", at=EPOCH, version=1, snapshot=scenario.state)

    def records(self, episode: Episode) -> list[Record]:
        """One episode's records, in order."""
        name = decision_id(episode)
        start = EPOCH + timedelta(microseconds=(episode.draw.episode - 1) * self._period)

        def place(suffix: str, after: int) -> dict[str, Any]:
            at = start + timedelta(microseconds=min(after, self._horizon))
            return {"agent": self.agent, "id": f"{name}.{suffix}", "at": at}

        records: list[Record] = [
            Decision(
                **place("plan", 0),
                decision_id=name,
                phase="opened",
                snapshot_version=1,
                expires_at=start + timedelta(microseconds=self._stage.expiry),
                plan=episode.stated and episode.stated.data,
            )
        ]
        for number, ask in enumerate(episode.asks, 1):
            request = self._request(episode, ask, place(f"ask{number}", 0))
            status, after, _ = episode.draw.receipts[ask.tool]
            records.append(request)
            if episode.statuses[number - 1] == "late":
                timeout = place(f"timeout{number}", self._stage.deadline(ask))
                records.append(Response(**timeout, request_id=request.id, status="timeout"))
            reply = place(f"reply{number}", after)
            records.append(_reply(reply, request.id, status, episode.draw.says(ask.tool)))
        wait = longest(episode.asks)
        end: dict[str, Any]
        if episode.choice is None:
            reason = {EXCUSED if episode.excused else CRASHED: episode.failure}
            end = place("failed", wait) | {"phase": "abandoned", "plan": reason}
        else:
            end = place("commit", wait) | self._commit(episode, episode.choice)
        records.append(Decision(**end, decision_id=name))
        return sorted(records, key=lambda record: record.at)

    def _request(self, episode: Episode, ask: Ask, place: dict[str, Any]) -> Request:
        tool = self._stage.scenario.by_name[ask.tool]
        return Request(
            **place,
            decision_id=decision_id(episode),
            tool=tool.name,
            # Names the luck that it met, which other policies and later runs may meet again.
            input=f"{self._schedule}/{episode.draw.episode}",
            snapshot_version=1,
            deadline=place["at"] + timedelta(microseconds=self._stage.deadline(ask)),
            cost=decimal(tool.cost),
            upstream=tool.upstream,
        )

    def _commit(self, episode: Episode, choice: Choice) -> dict[str, Any]:
        known = self._stage.scenario.actions.get(choice.type)
        effects = known.effects if known and choice.effects is None else choice.effects
        return {
            "action": Action(type=choice.type, params=choice.params, effects=effects),
            "uses": list(_uses(episode, self._stage.ground(choice), choice.uses)),
            "rationale": choice.rationale,
        }


def _reply(place: dict[str, Any], request_id: str, status: Any, confirmed: bool) -> Response:
    status = "complete" if status == "late" else status
    if status not in ANSWERS:
        return Response(**place, request_id=request_id, status=status)
    claim = Claim(id=CONFIRMED if confirmed else REFUTED, type="conclusion")
    output = {CONFIRMED: confirmed}
    return Response(**place, request_id=request_id, status=status, output=output, claims=[claim])


def _uses(episode: Episode, ground: str | None, named: list[str]) -> Iterator[Use]:
    """What the action takes for granted, cited, so that the audit finds whether it was said.

    The lab writes this and not the policy, which could otherwise bet and cite nothing.
    """
    name, claim = decision_id(episode), {"yes": CONFIRMED, "no": REFUTED}.get(ground or "")
    answers = episode.answers
    answered = any(answers)
    for number, (ask, status) in enumerate(zip(episode.asks, episode.statuses, strict=True), 1):
        response_id = f"{name}.{'timeout' if status == 'late' else 'reply'}{number}"
        if status in ANSWERS and ground in answers and answers[number - 1] != ground:
            yield Use(response_id=response_id, role="excluded")  # Another tool bears it out.
        elif status in ANSWERS:
            yield Use(response_id=response_id, claim_id=claim)
        elif ask.tool in named or (claim and not answered):
            yield Use(response_id=response_id)
        else:
            yield Use(response_id=response_id, role="excluded")
    if set(named) - {ask.tool for ask in episode.asks} or (claim and not episode.asks):
        yield Use(request_id=f"{name}.unasked")
