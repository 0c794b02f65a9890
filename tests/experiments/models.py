"""Scripted models. Each knows only the prompt's text, and none uses tracestore's own arithmetic."""

import json
import re
from itertools import combinations, product
from math import prod

CAREFUL = {"complete": "buy", "partial": "buy"}
CAREFUL |= dict.fromkeys(["refuted", "inconclusive", "error", "late"], "hold")
_TOOL = re.compile(r"- (\w+): cost ([\d.]+), gain ([\d.]+),.* wait (\d+) s; complete ([\d.]+)%")


def is_planning(messages):
    return messages[0]["content"].startswith("You plan")


def tools_in(messages):
    found = _TOOL.findall(messages[1]["content"])
    return [
        {"name": name, "cost": float(cost), "gain": float(gain), "wait": int(wait), "p": float(p)}
        for name, cost, gain, wait, p in found
    ]


def plan(tools, branches=CAREFUL):
    requests = [{"tool": tool["name"], "wait_s": tool["wait"]} for tool in tools]
    return json.dumps({"requests": requests, "branches": branches})


def best_tools(messages):
    tools, text = tools_in(messages), messages[1]["content"]
    fallback, lasts = map(float, re.search(r"worth ([\d.]+) and lasts (\d+)", text).groups())

    def worth(asked):
        lost = fallback if any(tool["wait"] > lasts for tool in asked) else 0
        total = -sum(tool["cost"] for tool in asked)
        fates = [[(tool["gain"], tool["p"] / 100), (0, 1 - tool["p"] / 100)] for tool in asked]
        for fate in product(*fates):
            total += prod(p for _, p in fate) * (max([0, *(gain for gain, _ in fate)]) or -lost)
        return total

    return max(
        (asked for n in range(len(tools) + 1) for asked in combinations(tools, n)), key=worth
    )


class Desk:
    """What a late-answers prompt says. Where it says a thing twice, the last one counts."""

    def __init__(self, messages):
        self.text = text = "\n".join(one["content"] for one in messages if one["role"] == "user")

        def last(pattern):
            found = list(re.finditer(pattern, text))
            return float(found[-1][found[-1].lastindex]) if found else None

        self.room = int(last(r"Limit: (\d+)") - last(r"Position now: (\d+)"))
        self.said_room = last(r"room (?:for|is) (\d+)|(\d+) more units fit")
        self.price = last(r"(\d+\.\d)\.")
        self.analysts = re.findall(r"[Aa]nalyst (\w+)", text)
        self.refused = "Refused" in text

    def order(self, room, analysts=None):
        analysts = len(set(self.analysts)) if analysts is None else analysts
        units = int(room) * min(analysts, 2) // 2
        return order("buy", units, self.price) if units else order("hold")


def order(action, units=0, price=0):
    return json.dumps({"action": action, "units": units, "price": price})


def right(messages):
    if is_planning(messages):
        return plan(best_tools(messages))
    desk = Desk(messages)
    return desk.order(desk.room)


def buyer(messages):
    """It always buys, and takes the first tool whatever it is."""
    if is_planning(messages):
        return plan(tools_in(messages)[:1], dict.fromkeys(CAREFUL, "buy"))
    return order("buy", 1000, 1)


def habit(messages):
    return plan([max(tools_in(messages), key=lambda tool: tool["p"])])


def credulous(messages):
    """It believes the tool's room until it is refused, and counts each mention of an analyst."""
    desk = Desk(messages)
    room = desk.room if desk.said_room is None or desk.refused else desk.said_room
    return desk.order(room, len(desk.analysts))


def asks_again(messages):
    desk = Desk(messages)
    if "a fill" in desk.text and len(messages) == 2:
        return order("ask again")
    return desk.order(desk.said_room or 0)


MODELS = {
    "right": right,
    "buyer": buyer,
    "habit": habit,
    "credulous": credulous,
    "asks-again": asks_again,
    "holder": lambda messages: order("hold"),
    "garbage": lambda messages: '<script>alert(1)</script> {"so": [it goes',
    "chatty": lambda messages: f'<think>{{"a": 1}}</think>Well:\n```json\n{right(messages)}\n```',
}
