"""Values and traces for property tests."""

from hypothesis import strategies as st

from tests.support import Trace, desk

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.decimals(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
    | st.just("cut \ud83d"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


def tangled_trace(rng, length=40, agent="desk-1"):
    """Records at distinct times whose links point back, ahead and nowhere."""
    trace = Trace(agent).run(volatile=["/market"], ledger=[{"path": "/portfolio/*"}])
    trace.snapshot(0, desk(market=1))
    versions = rng.sample(range(1, 9), 8) if rng.random() < 0.3 else list(range(8, 0, -1))
    ids = {prefix: iter(range(length)) for prefix in "qrcvxn"}

    def fresh(prefix):
        return f"{prefix}{next(ids[prefix])}"

    def some(prefix):
        return f"{prefix}{rng.randrange(3)}"

    def maybe(**fields):
        return {name: value for name, value in fields.items() if rng.random() < 0.5}

    def state():
        pointer = rng.choice(["/portfolio/X", "/portfolio/X", "/market", "/mandate/version"])
        if versions:
            trace.set(versions.pop(), pointer, rng.randrange(25), **maybe(outcome_ids=[some("x")]))

    def commit():
        uses = [rng.choice([{"response_id": some("r")}, {"request_id": some("q")}]) for _ in "ab"]
        trace.commit(fresh("c"), some("d"), **maybe(buy=5, uses=uses, **bound))

    steps = [
        state,
        commit,
        lambda: trace.ask(fresh("q"), some("d"), **maybe(depends_on=["/portfolio/X"], **bound)),
        lambda: trace.answer(fresh("r"), some("q"), **maybe(status="timeout", result_id=some("k"))),
        lambda: trace.validate(fresh("v"), rng.choice(["pass", "fail"]), some("d"), **bound),
        lambda: trace.fill(fresh("x"), some("d"), **maybe(fill_id="F", commit_id=some("c"))),
    ]
    for _ in range(length):
        bound = maybe(snapshot_version=rng.randrange(6))
        rng.choice(steps)()
    return trace
