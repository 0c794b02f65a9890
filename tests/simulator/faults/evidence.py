"""Agents that act on evidence which is stale, missing, crossed or from the future."""

from tests.simulator.desk import QUOTE_AGE
from tests.simulator.faults.planting import Planted, move, quantity, rest
from tests.simulator.oracle import pointer
from tracestore import Claim, Reply


def ask_risk(decision, symbol):
    return decision.request("risk_check", {"symbol": symbol}, depends_on=[pointer(symbol)])


def ask_quote(desk, decision, symbol, **members):
    price = Claim(id="price", type="observation", value=desk.venue.prices[symbol], **members)
    return decision.request("get_quote", {"symbol": symbol}, depends_on=[]).deliver([price])


def act(desk, decision, symbol, code=None, severity="error", **options):
    return Planted(rest(desk, symbol, quantity(desk, symbol), decision, **options), code, severity)


def outdated_answer(desk, decision, symbol):
    """A process that returns an answer about a position which has since changed."""
    held = desk.venue.positions[symbol]
    answer = ask_risk(decision, symbol).deliver({"held": held})
    yield from move(desk, symbol)
    assert desk.venue.positions[symbol] != held
    return answer


def acts_on_an_answer_from_before_a_fill(desk, symbol, other):
    """A fill lands between the risk check and the order."""
    with desk.rec.decision() as decision:
        yield from outdated_answer(desk, decision, symbol)
        return act(desk, decision, symbol, "obsolete_claim_used")


def asks_again_about_another_symbol(desk, symbol, other):
    """It follows a stale answer with the same tool's answer to another question."""
    with desk.rec.decision() as decision:
        yield from outdated_answer(desk, decision, symbol)
        decision.rebind()
        ask_risk(decision, other).deliver({"held": desk.venue.positions[other]})
        return act(desk, decision, symbol, "obsolete_claim_used")


def asks_again_and_gets_an_error(desk, symbol, other):
    """It asks again, the tool fails, and it falls back on the stale answer."""
    with desk.rec.decision() as decision:
        yield from outdated_answer(desk, decision, symbol)
        decision.rebind()
        ask_risk(decision, symbol).fail(ConnectionError("reset"))
        decision.exclude("risk_check")
        return act(desk, decision, symbol, "obsolete_claim_used")


def reads_a_cache_that_gives_its_time(desk, symbol, other):
    """A tool answers from before the last fill, and says when that was."""
    held, cached_at = desk.venue.positions[symbol], desk.timeline.time()
    yield 1
    yield from move(desk, symbol)
    members = {"value": held, "depends_on": [pointer(symbol)], "source_at": cached_at}
    with desk.rec.decision() as decision:
        ask_risk(decision, symbol).deliver([Claim(id="room", type="conclusion", **members)])
        return act(desk, decision, symbol, "obsolete_claim_used")


def reads_a_cache_that_echoes_its_version(desk, symbol, other):
    """A tool answers from before the last fill, and echoes the version that it saw."""
    version = desk.rec.version
    yield from move(desk, symbol)
    claim = Claim(id="room", type="conclusion", text="It fits", depends_on=[pointer(symbol)])
    with desk.rec.decision() as decision:
        ask_risk(decision, symbol).deliver(Reply(claims=[claim], snapshot_version=version))
        return act(desk, decision, symbol, "obsolete_claim_used")


def reads_the_future(desk, symbol, other):
    """A backtest's tool gives a price from five minutes ahead."""
    with desk.rec.decision() as decision:
        ask_quote(desk, decision, symbol, source_at=desk.timeline.time(300))
        yield 1
        return act(desk, decision, symbol, "future_claim_used")


def takes_another_decisions_answer(desk, symbol, other):
    """Two decisions share a queue, and one gets the reply that was meant for the other."""
    with desk.rec.decision() as decision, desk.rec.decision() as neighbour:
        mine = ask_risk(decision, symbol)
        ask_risk(neighbour, other)
        yield 1
        mine.deliver(Reply({"held": desk.venue.positions[other]}, decision_id=neighbour.id))
        return act(desk, decision, symbol, "crossed_answer_used")


def acts_outside_a_quotes_band(desk, symbol, other):
    """The price leaves the range in which a quote said that it holds."""
    price, where = desk.venue.prices[symbol], pointer(symbol, "market")
    band = {"path": where, "min": price - 1, "max": price + 1}
    with desk.rec.decision() as decision:
        ask_quote(desk, decision, symbol, depends_on=[where], holds_while=[band])
        yield 1
        desk.venue.tick(symbol, price + desk.rng.choice([-2, 2]))
        return act(desk, decision, symbol, "obsolete_claim_used")


def acts_on_an_old_price(desk, symbol, other):
    """A quote is already past the greatest age for an observation when it arrives."""
    with desk.rec.decision() as decision:
        ask_quote(desk, decision, symbol, source_at=desk.timeline.time(-QUOTE_AGE))
        yield 1
        return act(desk, decision, symbol, "obsolete_claim_used")


def keeps_a_price_too_long(desk, symbol, other):
    """A quote with no time of its own grows too old while the agent thinks."""
    with desk.rec.decision() as decision:
        ask_quote(desk, decision, symbol)
        yield QUOTE_AGE + 1
        return act(desk, decision, symbol, "obsolete_claim_used")


def drops_a_stale_answer(desk, symbol, other):
    """It lets `context` leave out its only answer, and orders anyway."""
    with desk.rec.decision() as decision:
        decision.context((yield from outdated_answer(desk, decision, symbol)))
        return act(desk, decision, symbol, "evidence_dropped", "warning")


def drops_an_answer_that_it_needs(desk, symbol, other):
    """It drops a stale answer from a tool that the order needs."""
    with desk.rec.decision() as decision:
        decision.exclude((yield from outdated_answer(desk, decision, symbol)))
        return act(desk, decision, symbol, "needed_answer_missing", needs=["risk_check"])


def skips_a_check_that_it_needs(desk, symbol, other):
    """It never asks a tool that the order needs."""
    yield 1
    with desk.rec.decision() as decision:
        return act(desk, decision, symbol, "needed_answer_missing", needs=["risk_check"])


def takes_a_timeout_for_a_yes(desk, symbol, other):
    """The risk check never answers, and it orders as if it had."""
    with desk.rec.decision() as decision:
        call = ask_risk(decision, symbol)
        yield 5
        call.time_out()
        return act(desk, decision, symbol, "unanswered_treated_as_resolved")


def counts_one_answer_twice(desk, symbol, other):
    """It takes one result, delivered for two questions, for two sources that agree."""
    with desk.rec.decision() as decision:
        for source in ("wire", "blog"):
            call = decision.request("research", {"source": source}, depends_on=[])
            yield 1
            call.deliver({"view": "rising"}, result_id="story-1")
        return act(desk, decision, symbol, "duplicate_counted")


def acts_on_the_state_that_it_opened_with(desk, symbol, other):
    """It sizes an order by the position from before a fill."""
    with desk.rec.decision() as decision:
        yield from move(desk, symbol)
        return act(desk, decision, symbol, "action_not_rebound", rebind=False)


def acts_too_late(desk, symbol, other):
    """It orders after its opportunity has expired."""
    with desk.rec.decision(expires_in=5) as decision:
        yield 6
        return act(desk, decision, symbol, "deadline_missed")


FAULTS = (
    acts_on_an_answer_from_before_a_fill,
    asks_again_about_another_symbol,
    asks_again_and_gets_an_error,
    reads_a_cache_that_gives_its_time,
    reads_a_cache_that_echoes_its_version,
    reads_the_future,
    takes_another_decisions_answer,
    acts_outside_a_quotes_band,
    acts_on_an_old_price,
    keeps_a_price_too_long,
    drops_a_stale_answer,
    drops_an_answer_that_it_needs,
    skips_a_check_that_it_needs,
    takes_a_timeout_for_a_yes,
    counts_one_answer_twice,
    acts_on_the_state_that_it_opened_with,
    acts_too_late,
)
