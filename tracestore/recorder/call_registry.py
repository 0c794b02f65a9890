"""A run's calls by their ids, so that a reply finds its request however late it comes."""

import logging
from collections import deque
from weakref import WeakValueDictionary

from tracestore.recorder.answers import WINDOW, Inbox, Sent
from tracestore.recorder.calls import Asker, CallCore, deliveries_prefix
from tracestore.recorder.current_state import CurrentState, Version
from tracestore.recorder.journal import Journal, Noted
from tracestore.replay.errors import TracestoreError

logger = logging.getLogger("tracestore")


class CallRegistry:
    """Holds a call for as long as anything else does, and looks older ones up in the sink."""

    def __init__(self, journal: Journal, state: CurrentState) -> None:
        self._journal, self._state = journal, state
        self.inbox = Inbox()
        self._calls: WeakValueDictionary[str, CallCore] = WeakValueDictionary()
        self._awaited: deque[CallCore] = deque(maxlen=WINDOW)

    def add(self, sent: Sent, asker: Asker) -> CallCore:
        """The call of a request that has just been recorded."""
        call = self._calls[sent.id] = CallCore(self._journal, self.inbox, sent, asker)
        return call

    def keep(self, call: CallCore) -> None:
        """Hold a call for a while, as its reply is likely to come with only its id."""
        self._awaited.append(call)

    def find(self, request_id: str) -> CallCore:
        """The call with this id. This may read the store, so do not hold the journal's lock."""
        return self._calls.get(request_id) or self._recall(request_id)

    def version(self, number: int | None) -> Version | None:
        """The version that a request was asked about, if it can be had."""
        if number is None:
            return None
        if number == self._state.current.number:
            return self._state.current
        state = self._journal.sink.version(number)
        return None if state is None else Version(number, state, state)

    def _recall(self, request_id: str) -> CallCore:
        """A request that is no longer in memory. What cannot be read leaves it unverifiable."""
        sink, agent = self._journal.sink, self._journal.agent
        sent, earlier = Sent(request_id), []
        try:
            found = sink.find(request_id)
            earlier = sink.starting_with(deliveries_prefix(request_id))
            if found is not None and found.kind == "request":
                number = found.snapshot_version
                if number is None:
                    number = sink.version_at(found.at)
                request = found.model_copy(update={"snapshot_version": number})
                sent = Sent.of(request, self.version(number))
        except TracestoreError as error:
            logger.error("Agent %s cannot look up %s: %s", agent, request_id, error)
        call = CallCore(self._journal, self.inbox, sent)
        for place, record in enumerate(earlier):
            if record.kind == "response" and record.request_id == request_id:
                noted, serial = Noted(pair=(record, record)), place - len(earlier)
                call.remember(record.id, record.status, record.output, noted, serial)
        with self._journal.lock:
            self._awaited.append(call := self._calls.setdefault(request_id, call))
        return call
