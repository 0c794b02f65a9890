"""Conversations for tests: histories that grow and change, and recording them."""

from decimal import Decimal
from itertools import count

from tracestore import Recorder

TOOLS = [{"name": "get_quote", "description": "The last price of a symbol. " * 20}]


def said(number, size=1):
    return {"role": "user", "content": f"message <{number}> " * size}


def changing_prompts(rng, calls):
    """Whole inputs of one conversation, whose history is changed in every way that agents do."""
    numbers, history, tools = count(), [], TOOLS
    for _ in range(calls):
        history = list(history)
        low, high = sorted(rng.randint(0, len(history)) for _ in range(2))
        match rng.randrange(12):
            case 0:
                del history[low:high]
            case 1:
                history[low:high] = [said(next(numbers))]
            case 2:
                history[low:high] = history[low:high][::-1]
            case 3:
                history.insert(low, rng.choice([1, True, Decimal("1.0"), None, "ok", "é"]))
            case 4:
                history += history[low:high][:3]
            case 5:
                tools = [*tools, {"limit": Decimal("0.1000000000000000000001")}]
            case 6:
                pass
            case _:
                history += [said(next(numbers)) for _ in range(rng.randint(1, 3))]
        shapes = [history, {"messages": history}, {"tools": tools, "messages": history, 'a"b': 1}]
        yield rng.choices(shapes, [1, 1, 10])[0]


def record(path, prompts, conversation="chat", **options):
    """Record a model call for each prompt, and give their ids."""
    with Recorder(path, agent="desk-1", **options) as rec:
        return [call(rec, prompt, conversation) for prompt in prompts]


def call(rec, prompt, conversation="chat"):
    with rec.decision() as d:
        asked = d.request("gpt", prompt, type="model", depends_on=[], conversation=conversation)
        asked.deliver("Hold.")
    return asked.id
