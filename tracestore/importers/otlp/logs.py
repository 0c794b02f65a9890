"""Prompts and replies that an instrumentation sent as log events, apart from their span."""

from collections import Counter
from collections.abc import Iterator

from tracestore.importers.formats import Loose
from tracestore.importers.otlp.payloads import event_content
from tracestore.importers.otlp.spans import Attributes, LogEvent
from tracestore.replay.values.codec import encode


def loose_contents(events: Iterator[LogEvent], passed_over: Counter[str]) -> Iterator[Loose]:
    """What each event adds to the span that it names. The others are counted."""
    seen: Counter[tuple[str, int, bytes]] = Counter()
    for event in events:
        body = event.body if type(event.body) is dict else {"content": event.body}
        fields: Attributes = {**event.attributes, **body}
        content = event_content(event.name, fields)
        if not content:
            passed_over["log records that hold no prompt or reply"] += 1
        elif not event.span_key:
            passed_over["prompts and replies in log events that name no span"] += 1
        else:
            # A prompt may say one thing twice, but an export request that is sent again does not.
            key = event.span_key, event.nanos, encode(content)
            seen[key] += 1
            yield Loose(*key, seen[key])
