"""What an outcome can say of an order, in our words and in brokers'."""

from typing import Any, Literal, TypeAlias

OutcomeStatus: TypeAlias = Literal[
    "executed",
    "partial",
    "rejected",
    "failed",
    "cancelled",
    "expired",
    "accepted",
    "unconfirmed",
    "replaced",
    "busted",
    "corrected",
]

FILLS = ("executed", "partial")
"""The statuses of an outcome that reports a trade."""
AMENDMENTS = ("busted", "corrected")
"""The statuses of an outcome that changes an earlier fill."""
STOPS = ("rejected", "failed", "cancelled", "expired")
"""The statuses that close an order with no trade."""
FORMAT_1_STATUSES = frozenset(["executed", "partial", "rejected", "failed", "cancelled"])

_BROKERS_WORDS = {
    "executed": "fill filled",
    "partial": "partial_fill partially_filled",
    "cancelled": "canceled api_cancelled",
    "expired": "expired_in_match",
    # After each of these the order can still trade, so they close nothing.
    "accepted": "new open pending_new pending_cancel pending_replace done_for_day suspended "
    "stopped held accepted_for_bidding order_cancel_rejected order_replace_rejected "
    "calculated submitted pre_submitted pending_submit api_pending",
    "busted": "trade_bust trade_cancel",
    "corrected": "trade_correct",
}
_OUR_WORD = {
    word.replace("_", ""): ours for ours, words in _BROKERS_WORDS.items() for word in words.split()
}
_SEPARATORS = str.maketrans("", "", " -_")


def our_status(status: Any) -> Any:
    """A broker's word for a status as ours. Anything else is left for validation to judge."""
    if not isinstance(status, str):
        return status
    word = status.lower()
    return _OUR_WORD.get(word.translate(_SEPARATORS), word)
