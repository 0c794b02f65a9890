"""What an audit can fail to check: the noun that each counts, and what to tell the user."""

from collections.abc import Collection

from tracestore.replay.rules.covered import NAMED
from tracestore.replay.rules.findings import Unchecked
from tracestore.replay.text.wording import counted, listed

REASONS = {
    "reconstructed": (
        "",
        "This agent was rebuilt from {names}. Its states, and any orders and evidence, are "
        "inferred. An export has no cancels, and no prices between the agent's own quotes.",
    ),
    "close_call": (
        "order",
        "The verdict on {count} ({names}) hangs on less than the 2 s by which clocks may differ, "
        "or on a time with no seconds: a fill lies that near to the order or to its evidence.",
    ),
    "missing_prompt": (
        "order",
        "The prompt behind {count} ({names}) is missing or cut short, so only the results of the "
        "same run were taken as evidence. Have the instrumentor put whole messages on its spans.",
    ),
    "unread_order": (
        "order",
        "The arguments of {count} ({names}) are missing or lack what the desk names, so nothing "
        "was judged there. Have the instrumentor capture content, and check `effects`.",
    ),
    "paused_order": (
        "order",
        "No span shows {count} ({names}) going out after the wait for approval, so nothing was "
        "judged there. Some instrumentors do not trace a run that is resumed.",
    ),
    "early_fill": (
        "fill",
        "The export has {count} ({names}) from before the agent's first call. If the opening state "
        "already includes that trading, it counts twice, and the findings are wrong.",
    ),
    "unjoined_fill": (
        "fill",
        "Could not join {count} ({names}) with any order, so each counts as a trade from outside.",
    ),
    "unjoined_order": (
        "order",
        "Could not join {count} ({names}) with any fill. An order that was cancelled, or that is "
        "still open, looks the same as one whose fills are not in the export. If the export has "
        "other ids for the orders than their tool returned, take `order_id` out of [fills].",
    ),
    "guessed_join": (
        "fill",
        "No id joins {count} ({names}) with an order, so each went to the latest order that it "
        "fits. Name `order_id` under [fills] and for the order's tool.",
    ),
    "clocks_differ": (
        "fill",
        "The export puts {count} ({names}) more than 2 s before the order that each names, or "
        "whole hours after it. If its clock or its zone is wrong, so are the findings.",
    ),
    "unexplained_holding": (
        "pointer",
        "Tools showed holdings at {count} ({names}) that the fills never add up to. If the opening "
        "state is wrong or the export lacks fills, so are the findings there.",
    ),
    "no_state": (
        "",
        "No state is recorded, so stale claims, outdated actions, limits and fills were not "
        "checked. Record the agent's state (in spans, a `tracestore.state` event), and what each "
        "request depends on (`tracestore.snapshot_version`, `tracestore.depends_on`).",
    ),
    "no_limits": (
        "",
        "No state has limits, so none was checked. Put them in the state at /mandate/limits.",
    ),
    "no_ledger": (
        "",
        "No run has a `ledger`, so changes of state were not reconciled with fills. Name the "
        "holdings there (in spans, `tracestore.ledger` on a `tracestore.run` event).",
    ),
    "lapsed_limits": (
        "version",
        "No limits at {count} ({names}), though others have them, so none was checked there.",
    ),
    "lapsed_ledger": (
        "version",
        "No `ledger` held at {count} ({names}), so those were not reconciled. Name it in each run.",
    ),
    "no_commits": ("", "No decision was committed, so no use of evidence or action was judged."),
    "no_orders": (
        "order",
        "No run promised `orders` for {count}, so one that was still open counted against a limit "
        "only where a later fill proves it. Record with `orders=True`, and give each its outcome.",
    ),
    "unclosed_run": (
        "run",
        "No record closes {count} ({names}). One that is not still going ended without closing, "
        "as on SIGTERM or a crash, and its last fills may be missing.",
    ),
    "no_max_age": (
        "commit",
        "An observation over an hour old stands behind {count} ({names}), and nothing says how "
        "long it keeps. Give it a `valid_until`, or the run a `max_age`.",
    ),
    "no_uses": (
        "commit",
        "No `uses` on {count} ({names}), so the evidence behind them was not checked. List it "
        "on each commit (in spans, `tracestore.uses`).",
    ),
    "no_action": (
        "commit",
        "No `action` on {count} ({names}), so limits and deadlines were not checked there. State "
        "it, with its effects (in spans, `tracestore.action`).",
    ),
    "no_effects": (
        "action",
        "No `effects` on {count} ({names}), so they were not held against the limits.",
    ),
    "unlisted_tool": (
        "tool",
        "The desk does not describe {count} ({names}), so those results were no evidence, and "
        "those calls were not judged as orders. Give each `shows`, `depends_on` or `effects`.",
    ),
    "unread_result": (
        "tool",
        "`shows` found no value in some outputs of {count} ({names}), so those were not compared "
        "with the state. Check its pointers against what the tool returns.",
    ),
    "unread_order_id": (
        "tool",
        "`order_id` found no id in some outputs of {count} ({names}), so those orders stayed "
        "unconfirmed, and no report can name them. Check it against what the tool returns, and "
        "list errors that come as results under `not_placed`.",
    ),
    "unknown_order_id": (
        "fill",
        "No report names any of the agent's orders by the id that `order_id` gave, and {count} "
        "({names}) under other ids would fit one. Unless those are somebody else's, its orders "
        "stay open and count twice. Point `order_id` at the id that your feed reports.",
    ),
    "unrecorded_result": (
        "result",
        "Prompts held {count} that had never been recorded ({names}), so nothing could be seen "
        "to be stale there.",
    ),
    "before_state": (
        "commit",
        "No state had been recorded at {count} ({names}), so nothing could be seen to be stale.",
    ),
    "unmatched_dependency": (
        "pointer",
        "`depends_on` names {count} that the state does not hold ({names}). If misspelt, the "
        "claims that rest on them can never be seen to go stale.",
    ),
    "unmatched_shows": (
        "pointer",
        "`shows` points to {count} that the state does not hold ({names}), so what tools showed "
        "there could never be seen to go stale. Correct its right side, or record those values.",
    ),
    "unmatched_effect": (
        "pointer",
        "Actions have effects at {count} that no limit covers and the state does not hold "
        "({names}). Check the spelling.",
    ),
    "unmatched_pattern": (
        "path",
        "The limits or the ledger name {count} that the state does not hold ({names}), and so "
        "guard nothing there. Check the spelling; `*` matches no member of an array.",
    ),
    "unmatched_volatile": (
        "pointer",
        "`volatile` names {count} that the state does not hold ({names}), and so leaves nothing "
        "out. It takes pointers, with no `*`.",
    ),
    "malformed_mandate": (
        "value",
        "/mandate/version is no integer ({names}), so no `mandate_version` was held against it.",
    ),
    "malformed_limit": (
        "limit",
        "Passed over {count} of another shape than {{path, min, max, price, total, per_order}} "
        "({names}).",
    ),
    "unread_limit_member": (
        "member",
        "Limits have {count} that the audit does not know, and did not read ({names}).",
    ),
    "no_amount": (
        "pointer",
        "The limits or the ledger cover {count} where the value was at times no amount ({names}), "
        "and so was passed over. Point them at numbers or numeric strings.",
    ),
    "no_price": (
        "pointer",
        "A limit needed a price at {count} where the state had none ({names}), so orders were "
        "not held against it then.",
    ),
    "broken_state": (
        "version",
        "Cannot rebuild {count} of the state ({names}), so its limits and fills went unchecked.",
    ),
    "missing_version": (
        "version",
        "Records are bound to {count} that the log lacks ({names}), so what changed since then "
        "could not be seen.",
    ),
    "unknown_effects": (
        "version",
        "Could not reconcile {count} ({names}): a fill booked there has no `effects`.",
    ),
    "unbooked_fill": (
        "fill",
        "No state books {count} ({names}), so the state may lag behind them. Name each in the "
        "`outcome_ids` of the state that includes it.",
    ),
    "open_poll": (
        "pointer",
        "The last poll differs from the state at {count} ({names}), and no fill has closed the "
        "gap. A report may be on its way, or lost. Another poll would tell.",
    ),
    "lost_records": ("record", "The writer dropped {count}, before {names}."),
    "dropped_attributes": (
        "span",
        "The SDK dropped attributes from {count} ({names}), so a binding, a prompt or a result may "
        "be missing there. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.",
    ),
    "erased": (
        "record",
        "The payloads of {count} were erased ({names}), so those cannot be read, nor compared with "
        "any that came later. `tracestore verify` says when and why.",
    ),
    "erased_facts": (
        "record",
        "An erasure reached what the rules read, such as a state, in {count} ({names}). Findings "
        "that rest on those values may be missing or wrong.",
    ),
    "inferred_times": (
        "record",
        "The times of {count} were made up on import, so they say nothing about latency.",
    ),
}


def unchecked_entry(
    agent: str, code: str, names: Collection[object], count: int = 0, more: int = 0
) -> Unchecked:
    """`count` is needed only where it is not the number of names. `more` names are not given."""
    noun, reason = REASONS[code]
    named = listed(names, NAMED, more=more)
    text = reason.format(count=counted(count or len(names), noun), names=named)
    return Unchecked(agent, code, text)
