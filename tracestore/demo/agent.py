"""A trading agent that a fill catches out, and the same agent once it is fixed."""

import asyncio

from tracestore import Recorder

LIMIT = 18
STATE = {
    "portfolio": {"X": 10},
    "mandate": {"version": 1, "limits": [{"path": "/portfolio/X", "max": LIMIT}]},
}


async def room_for(units: int, held: int) -> dict[str, bool]:
    """A slow tool. Its answer is right for the position that it was asked about."""
    await asyncio.sleep(0.2)
    return {"fits": held + units <= LIMIT}


async def naive(rec: Recorder) -> None:
    with rec.decision(expires_in=30) as d:
        held = d.state["portfolio"]["X"]
        answer = await d.ask(room_for, 5, held, depends_on=["/portfolio/X"], timeout=25)
        if answer.status == "complete" and answer.output["fits"]:
            rec.fill(await d.commit("buy", effects={"/portfolio/X": 5}))
        else:
            await d.commit("hold", effects={})


async def fixed(rec: Recorder) -> None:
    with rec.decision(expires_in=30) as d:
        held = d.state["portfolio"]["X"]
        answer = await d.ask(room_for, 5, held, depends_on=["/portfolio/X"], timeout=25)
        if d.admit(answer).usable and answer.output["fits"]:
            d.rebind()
            rec.fill(await d.commit("buy", effects={"/portfolio/X": 5}))
        else:
            await d.commit("hold", effects={})


async def resting_order_fills(rec: Recorder) -> None:
    await asyncio.sleep(0.05)
    rec.fill(effects={"/portfolio/X": 6})


async def main(store: str = "traces.db") -> None:
    async with Recorder(store, agent="desk-1", orders=True) as rec:
        rec.state(STATE)
        await asyncio.gather(naive(rec), resting_order_fills(rec))


if __name__ == "__main__":
    asyncio.run(main())
