"""The messages that kept prompts take from earlier requests, which must then keep them too."""

from collections import defaultdict

from tracestore.erasing.payloads import Spared
from tracestore.replay.records.models import Request
from tracestore.replay.records.shares import Shares


class SharedMessages:
    """Is shown one agent's requests in order. A set of messages is an integer, a bit for each."""

    def __init__(self) -> None:
        self._shares: dict[str, Shares] = {}

    def see(self, request: Request) -> None:
        if request.shares is not None:
            self._shares[request.id] = request.shares

    def needed(self, chosen: set[str]) -> dict[str, Spared]:
        """What each of the `chosen` requests holds for a prompt that is not chosen."""
        messages: defaultdict[str, int] = defaultdict(int)
        members: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        for id, shares in reversed(self._shares.items()):
            wanted, names = -1, frozenset(shares.members or ())
            if id in chosen:
                wanted, names = messages[id], names & members[id]
            if shares.request_id in chosen:
                members[shares.request_id] |= names
                for run in shares.runs:
                    messages[shares.request_id] |= _part(wanted, run.at, run.count) << run.start
        return {
            id: Spared(messages=self._own(id, messages[id]), members=names)
            for id, names in members.items()
            if messages[id] or names
        }

    def _own(self, id: str, wanted: int) -> int:
        """From places in the whole prompt to places among the messages that the request stores."""
        for run in reversed(self._shares[id].runs) if id in self._shares else ():
            wanted = wanted >> run.at + run.count << run.at | _part(wanted, 0, run.at)
        return wanted


def _part(bits: int, start: int, count: int) -> int:
    return bits >> start & (1 << count) - 1
