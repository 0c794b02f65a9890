"""When two requests ask the same, so that the answer to the later one supersedes the earlier."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from tracestore.recorder.answers import Sent
from tracestore.replay.values.comparison import fingerprint

_UNNAMED = "<lambda>"


def superseded(requests: Sequence[Sent], answered: Iterable[Sent]) -> set[str]:
    """The ids of the `requests` whose question a later one, of those `answered`, asks again."""
    asked = Counter(sent.tool for sent in requests)
    latest: dict[Hashable, int] = {}
    for sent in answered:
        if asked[sent.tool] > 1 and sent.noted is not None:
            question = question_of(sent)
            latest[question] = max(sent.serial, latest.get(question, 0))
    repeated = (sent for sent in requests if asked[sent.tool] > 1 and sent.noted is not None)
    return {sent.id for sent in repeated if latest.get(question_of(sent), 0) > sent.serial}


def question_of(sent: Sent) -> Hashable:
    """The tool and its input, with whatever else shows that two calls differ.

    A call with no input has only its dependencies to go by, a lambda has no name, and a `partial`
    has arguments that the request does not record.
    """
    if sent.question is None:
        assert sent.noted is not None
        input = sent.prompt_hash or sent.noted.given.input
        given = [input, sent.depends_on if input is None else None, sent.unrecorded]
        sent.question = sent.tool, fingerprint(given), sent.id if sent.tool == _UNNAMED else None
    return sent.question
