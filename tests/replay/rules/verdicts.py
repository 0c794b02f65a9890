"""Short ways to ask what the rules make of a trace."""

from tests.support import Trace, desk
from tracestore.replay.explain.causes import headline
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.audit import audit
from tracestore.replay.rules.incidents import worst_first

X, Y = "/portfolio/X", "/portfolio/Y"


def links_of(trace):
    return Links(History.of(trace.records()))


def faults(trace):
    """Each error and warning, as "record code". A warning ends in a question mark."""
    return [
        f"{one.record_id} {one.code}{'?' * (one.severity == 'warning')}"
        for one in audit(links_of(trace)).findings
        if one.severity != "info"
    ]


def message(trace, code):
    [text] = [one.message for one in audit(links_of(trace)).findings if one.code == code]
    return text


def unchecked(trace):
    return {gap.code: gap.reason for gap in audit(links_of(trace)).unchecked}


def causes(trace):
    links = links_of(trace)
    return [headline(links, group) for group in worst_first(audit(links).findings)]


class Desk(Trace):
    """A run with a ledger, whose state is kept in step with the fills that it books."""

    def __init__(self, state=None, tolerance=0, **run):
        super().__init__()
        state = desk() if state is None else state
        self.held = {f"/portfolio/{name}": n for name, n in state.get("portfolio", {}).items()}
        self.version, ledger = 1, [{"path": "/portfolio/*", "tolerance": tolerance}]
        self.run(ledger=ledger, volatile=["/market"], **run).snapshot(1, state)

    def order(self, id, effects, uses=(), t=None, **action):
        effects = effects if isinstance(effects, dict) else {X: effects}
        action = {"type": "buy", "effects": effects, **action}
        return self.commit(id, f"{id}.d", action=action, uses=list(uses), t=t)

    def report(self, id, commit=None, effects=None, status="partial", **fields):
        effects = effects if effects is None or isinstance(effects, dict) else {X: effects}
        return self.fill(id, None, status, commit_id=commit, effects=effects, **fields)

    def booked(self, id, commit, effects, status="partial", moves=None, **fields):
        """An outcome, and the state that books it. `moves` is the change, if not the effects."""
        self.report(id, commit, effects, status, **fields)
        moves = effects if moves is None else moves
        for pointer, added in (moves if isinstance(moves, dict) else {X: moves}).items():
            self.held[pointer] = self.held.get(pointer, 0) + added
        patch = [{"op": "add", "path": at, "value": value} for at, value in self.held.items()]
        return self.step(patch, outcome_ids=[id])

    def change(self, pointer, value, **fields):
        if pointer in self.held:
            self.held[pointer] = value
        return self.step([{"op": "add", "path": pointer, "value": value}], **fields)

    def step(self, patch=(), **fields):
        self.version += 1
        return self.add("state", f"s{self.version}", version=self.version, patch=[*patch], **fields)


def promised(state=None, **run):
    return Desk(state, orders=True, **run)
