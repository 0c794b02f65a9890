"""What the user must know of an erasure: what stays, and what can no longer be checked."""

from collections.abc import Iterator

from tracestore.erasing.changed_findings import ChangedFinding
from tracestore.erasing.choice import Choice
from tracestore.erasing.stretches import MOST_NAMED, Tally
from tracestore.replay.text.wording import counted, listed

_BY_COUNT = {
    "in_incidents": "The records of incidents stay whole ({records}), unless incidents are "
    "included.",
    "needed": "A part of {records} stays, as a record that is kept shares or repeats it.",
    "repeats": "A chosen payload is repeated by {records} outside the choice. Those are erased "
    "too, so that they still compare equal.",
    "unchosen": "A text stays in {records} that the rest of the choice leaves out or keeps. To "
    "erase it everywhere, choose by the text alone.",
    "inferred": "The times of {records} were made up on import, and may be older than the truth.",
    "digest_ids": "The ids of {records} came from transcripts, and must stay. Each is a digest of "
    "its conversation, so whoever knows the rest of that can test a guess at what was erased.",
}


def warnings_of(
    tally: Tally, choice: Choice | None, changes: list[ChangedFinding]
) -> Iterator[str]:
    """No sentence quotes a record's content or a text."""
    counts = tally.counts
    if counts["stuck"]:
        places = (
            f"position {seq} ({listed(fields) or 'its field names'})" for seq, fields in tally.stuck
        )
        more = ", among others" if counts["stuck"] > MOST_NAMED else ""
        partly = choice is not None and not choice.takes_whole_agents
        yield (
            f"A text cannot be erased from {counted(counts['stuck'], 'record')}: "
            f"{listed(places, None)}{more}. Agents' names, ids, times, amounts, the words of the "
            "record format and of limits, and the reasons of earlier erasures always stay."
        ) + (" Keys, pointers and names go only if no time or id narrows the choice." * partly)
    if counts["facts"]:
        yield (
            f"A text was in what the rules read, such as a state, in "
            f"{counted(counts['facts'], 'record')}. A marker stands there now, which equals only "
            "itself: an amount there can no longer be checked, and a recorder that resumes finds "
            f"the marker in its state. {_changes(changes)}"
        )
    for name, sentence in _BY_COUNT.items():
        if counts[name]:
            yield sentence.format(records=counted(counts[name], "record"))
    if choice is not None and choice.texts is None:
        yield "States, ids, names and amounts stay. Only a choice by text reaches into states."


def _changes(changes: list[ChangedFinding]) -> str:
    said = []
    for lost, verb in ((True, "no longer finds"), (False, "now finds")):
        named = [f"{c.code} on {c.record_id} of {c.agent}" for c in changes if c.lost == lost]
        if named:
            said.append(f"The audit {verb} {listed(named)}.")
    return " ".join(said) or "Both stores were audited, and give the same findings."
