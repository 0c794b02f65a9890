"""A run's calls by their ids, so that a reply finds its request however late it comes."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from weakref import WeakValueDictionary

from tracestore.recorder.answers import WINDOW, Delivery, Inbox, Sent
from tracestore.recorder.calls import Asker, CallCore, deliveries_prefix
from tracestore.recorder.current_state import CurrentState
from tracestore.recorder.earlier_versions import EarlierVersions
from tracestore.recorder.journal import Journal, Noted
from tracestore.recorder.lookups import Lookup, Lookups
from tracestore.recorder.order_book import OrderBook
from tracestore.recorder.order_entries import Replied
from tracestore.replay.records.models import ANSWERS

_MOST_ANSWERED = 64
"""So many of the latest calls are held even if they have been answered, as a repeat may follow."""


class CallRegistry:
    """Holds a call for as long as anything else does, and looks older ones up in the sink."""

    def __init__(
        self, journal: Journal, state: CurrentState, book: OrderBook, lookups: Lookups
    ) -> None:
        self._journal, self._book, self._lookups = journal, book, lookups
        self.past = EarlierVersions(journal, state.recent, lookups)
        self.inbox = Inbox()
        self._calls: WeakValueDictionary[str, CallCore] = WeakValueDictionary()
        self._latest: deque[CallCore] = deque()
        self._awaited: deque[CallCore] = deque(maxlen=WINDOW)

    def add(self, sent: Sent, asker: Asker) -> CallCore:
        """The call of a request that has just been recorded."""
        call = self._calls[sent.id] = CallCore(self._journal, self, sent, asker)
        return call

    def keep(self, call: CallCore) -> None:
        """Hold a call for a while, as its reply is likely to come with only its id."""
        self._latest.append(call)
        if len(self._latest) > min(_MOST_ANSWERED, WINDOW):
            older = self._latest.popleft()
            if older.answer is None or older.answer.status != "complete":
                self._awaited.append(older)

    def find(self, request_id: str) -> CallCore:
        """The call with this id. This may wait for the store, so do not hold the journal's lock.

        If the store is slow to answer, the call takes deliveries meanwhile, and learns of its
        request later.
        """
        with self._journal.lock:
            if call := self._calls.get(request_id):
                return call
            call = self._calls[request_id] = CallCore(self._journal, self, Sent(request_id))
            self.keep(call)
        lookup = Lookup(partial(self._recall, call), f"look up the request {request_id}")
        self._lookups.start(lookup)
        self._lookups.wait_briefly(lookup)
        return call

    def with_answers(self, deliveries: Iterable[Delivery]) -> Iterator[Delivery]:
        """Each delivery, and after one that is no answer, any answer that its request has had."""
        for delivery in deliveries:
            yield delivery
            if delivery.status not in ANSWERS:
                call = self._calls.get(delivery.sent.id)
                if answer := delivery.sent.answered_by or (call and call.sent.answered_by):
                    yield answer

    def delivered(self, call: CallCore, delivery: Delivery, *, plain: bool) -> None:
        """Hear of a delivery that has just been recorded. A `plain` one names no version."""
        if call.follows_order:
            self._book.hear(Replied(delivery.id, call.id, delivery.status in ANSWERS))
        if not plain:
            self.past.attach(delivery)

    def _recall(self, call: CallCore) -> None:
        """Read a request that is no longer in memory. One that the log lacks is unverifiable."""
        sink, sent = self._journal.sink, call.sent
        found, records = sink.find(call.id), sink.starting_with(deliveries_prefix(call.id))
        if found is not None and found.kind == "request":
            number = found.snapshot_version
            if number is None:
                number = sink.version_at(found.at)
            bound = self.past.numbered(number)
            with self._journal.lock:
                sent.read(found.model_copy(update={"snapshot_version": number}), bound)
        earlier = [
            Delivery(one.id, one.status, sent, Noted(pair=(one, one)), place - len(records))
            for place, one in enumerate(records)
            if one.kind == "response" and one.request_id == call.id
        ]
        with self._journal.lock:
            call.learn(earlier)
            # The request may have come after an order, whose sending this reply now settles.
            call.follows_order = self._book.tally().has_asked(call.id)
