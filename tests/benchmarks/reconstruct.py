"""`reconstruct` on a tenth of a million fills and on a million, in no order."""

import random

from tests.benchmarks.measure import TRACESTORE, Figure, process
from tests.importers.reconstruct.spans import TOML
from tests.support import at


def _export(path, total):
    dice = random.Random(1)
    with path.open("w") as file:
        file.write("Fills\n\ntransaction_time;id;order_id;side;symbol;qty;price\n")
        for number in dice.sample(range(total), total):
            side, symbol = dice.choice(["BOT", "SLD"]), f"S{dice.randrange(500)}"
            sizes = f"{dice.randrange(1, 99)},5;52,10"
            file.write(f"{at(number / 4)};F{number};O{number // 3};{side};{symbol};{sizes}\n")
    return path


def run(work, scale):
    (desk := work / "desk.toml").write_text(TOML)
    totals, usages = [int(100_000 * scale), int(1_000_000 * scale)], []
    for total in totals:
        given = "--desk", desk, "--fills", _export(work / "fills.csv", total)
        usages.append(process(TRACESTORE, "--db", work / f"{total}.db", "reconstruct", *given))
    few, many = usages
    detail = f"{many.seconds:.1f} s for {totals[1]:,} against {few.seconds:.1f} s"
    ratio = many.seconds / few.seconds
    yield Figure("reconstruct, at ten times the fills", ratio, at_most=12, detail=detail)
    yield Figure("reconstruct memory", many.megabytes, "MB", at_most=500)
