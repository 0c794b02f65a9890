"""Whether the cached views say what the log says."""

from collections import defaultdict
from pathlib import Path

import duckdb

from tracestore.analytics.columns import KEPT_VIEWS
from tracestore.analytics.engine import open_engine, rows_in
from tracestore.analytics.files import Pin, ViewFolder, checksum_of
from tracestore.analytics.refresh import Scratch, build_apart, views_root
from tracestore.log.log import Log
from tracestore.replay.text.wording import listed


def check_cache(log: Log) -> list[str]:
    """A sentence for each cached view that is damaged, or differs from one made afresh.

    A view that is only behind is compared at its own position. One from another store or
    release is passed over, since no query would read it.
    """
    root = views_root(log)
    if root is None:
        return []
    faults: dict[str, str] = {}
    by_position: dict[int, dict[str, Pin]] = defaultdict(dict)
    for view in KEPT_VIEWS:
        if (root / view).is_dir():
            try:
                if found := _sound_files(ViewFolder(root, view), log):
                    by_position[found[0]][view] = found[1]
            except (OSError, _Damaged) as error:
                faults[view] = f"is damaged ({error})"
    for upto, pins in by_position.items():
        scratch = Scratch()
        for view, fresh in build_apart(log, pins, upto, scratch.path).items():
            if fault := _difference(view, pins[view].paths, fresh):
                faults[view] = fault
    return [
        f"The cached view {view} {fault}. Delete {root / view}: the next query makes it again."
        for view, fault in faults.items()
    ]


class _Damaged(Exception):
    pass


def _sound_files(folder: ViewFolder, log: Log) -> tuple[int, Pin] | None:
    """The position and files of a view that a query would use, with every byte read."""
    with folder.lock:
        manifest = folder.read()
        if manifest is None and folder.manifest_path.exists():
            raise _Damaged("its manifest cannot be read")
        if manifest is None or not folder.describes(manifest, log):
            return None
        pin = Pin(folder.path, manifest.segments)
    for segment, path in zip(manifest.segments, pin.paths, strict=True):
        if not path.exists() or checksum_of(path) != segment.checksum:
            raise _Damaged(f"{segment.name} is not as it was written")
    return manifest.head.seq, pin


def _difference(view: str, cached: list[Path], fresh: list[Path]) -> str | None:
    try:
        differing = _digests(view, cached) ^ _digests(view, fresh)
    except duckdb.Error as error:
        return f"cannot be read ({str(error).splitlines()[0]})"
    agents = sorted({str(agent) for agent, *_ in differing})
    return f"differs from the log in the rows of {listed(agents)}" if agents else None


def _digests(view: str, paths: list[Path]) -> set[tuple[object, ...]]:
    """For each agent, a digest of its rows that does not depend on their order."""
    digest = "sum(('0x' || sha256(viewed::VARCHAR)[:16])::UBIGINT)"
    source = rows_in(view, paths)
    with open_engine(None) as engine:
        grouped = f"SELECT agent, count(*), {digest} FROM ({source}) AS viewed GROUP BY agent"
        return set(engine.execute(grouped).fetchall())
