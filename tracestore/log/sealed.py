"""Copies of the log: plain records for `ingest`, or sealed ones that `restore` rebuilds exactly.

A sealed export is JSON Lines. The first line states the head, so a cut-off file shows. Each other
line is one record, with its body as a string, so that any JSON reader gets the hashed bytes back.
"""

import os
import shutil
import tempfile
from codecs import BOM_UTF8, iterdecode
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Annotated, BinaryIO

import msgspec

from tracestore.decoding import encoding_of
from tracestore.log import queries
from tracestore.log.chain import GENESIS, SALT_BYTES, Sealed
from tracestore.log.erasures import CheckingWalk
from tracestore.log.errors import KeyTaken, StoreDamaged
from tracestore.log.files import File, whole_file
from tracestore.log.log import Log
from tracestore.log.new_store import not_empty, refuse_used
from tracestore.log.rows import Head, columns_of
from tracestore.log.targets import database_at
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.parsing import MAX_RECORD_BYTES

FORMAT = 2
_NEEDS_EMPTY = "`restore` needs an empty store. Name a new one with --db."
_MAX_LINE_BYTES = 2 * MAX_RECORD_BYTES + 1024


class _Version(msgspec.Struct):
    tracestore_sealed: Annotated[int, msgspec.Meta(ge=1)]


class _Header(_Version, forbid_unknown_fields=True):
    seq: int
    hash: str


class _Line(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    seq: int
    recorded_at: int
    salt: str
    hash: str
    body: str
    digest: str = ""
    """Of the original, if the record was erased."""


_encode = msgspec.json.Encoder().encode
_decode_line = msgspec.json.Decoder(_Line).decode


def export_native(log: Log, out: File, agent: str | None = None) -> int:
    """Write the records as JSON Lines, in log order, and return how many there were."""
    written = 0
    if agent is not None:
        log.require_agent(agent)
    with whole_file(out, log) as file:
        for entry in log.records(agent):
            file.write(entry.body + b"\n")
            written += 1
    return written


def export_sealed(log: Log, out: File) -> Head:
    """Write the log up to its present head, with positions, times and hashes. Writers go on.

    Raises StoreDamaged rather than finish a backup that could never be restored.
    """
    head, walk = log.head(), CheckingWalk()
    version = _format_for(log.last_erasure(head.seq) > 0)
    with whole_file(out, log) as file:
        file.write(_encode(_Header(version, head.seq, head.hash)) + b"\n")
        for seq, _, _, _, _, _, body, recorded_at, salt, stored in log.sealed(head.seq):
            expected = walk.seq + 1
            if walk.step(seq, recorded_at, salt, body, stored):
                raise _unrestorable(log, expected)
            own, original = salt[:SALT_BYTES].hex(), salt[SALT_BYTES:].hex()
            try:
                line = _Line(seq, recorded_at, own, stored.hex(), body.decode(), original)
            except UnicodeDecodeError:
                raise _unrestorable(log, seq) from None
            file.write(_encode(line) + b"\n")
        if unvouched := walk.end():
            raise _unrestorable(log, unvouched[0])
    return head


def _format_for(has_erasures: bool) -> int:
    """The oldest that will do, so that the first release can restore a log that it could hold."""
    return 2 if has_erasures else 1


def _unrestorable(log: Log, seq: int) -> StoreDamaged:
    return StoreDamaged(
        f"The chain of {log.name} breaks at record {seq}, so a sealed export could not be "
        "restored. Run `tracestore verify`. A plain `export` still works.",
        seq=seq,
    )


def restore(source: File, target: str | os.PathLike[str]) -> Head:
    """Rebuild a sealed export in an empty store, all of it or none, and return its head."""
    with closing(database_at(target)) as database:
        refuse_used(database, _NEEDS_EMPTY)
    with _rereadable(source) as (file, name):
        # The whole file is checked before there is a store, so a refusal leaves nothing behind.
        for _ in _checked_rows(file, name):
            pass
        file.seek(0)
        with Log(target) as log:
            log.upgrade()
            try:
                with log.database.writing() as connection:
                    if log.database.run(connection, queries.head, {}).fetchall():
                        raise not_empty(log.name, log.head().seq, _NEEDS_EMPTY)
                    log.database.insert(connection, _checked_rows(file, name))
                    last = log.database.run(connection, queries.head, {}).fetchall()
            except KeyTaken:
                raise TracestoreError(
                    f"{name} holds an id or a state version twice, which no log does. Nothing was "
                    "restored."
                ) from None
    return Head(last[0][0], last[0][1].hex()) if last else Head(0, GENESIS.hex())


@contextmanager
def _rereadable(source: File) -> Iterator[tuple[BinaryIO, str]]:
    """The source as a file that can be read twice, and its name. A pipe is copied to disk."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            file: BinaryIO = stack.enter_context(open(source, "rb"))
            name = os.fspath(source)
        else:
            file, name = source, "<input>"
        if not file.seekable() or file.tell():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            file = copy
        encoding = encoding_of(file.read(2))
        file.seek(0)
        if encoding == "utf-16":
            file = stack.enter_context(_as_utf_8(file, name))
        yield file, name


@contextmanager
def _as_utf_8(file: BinaryIO, name: str) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        try:
            blocks = iterdecode(iter(partial(file.read, 2**20), b""), "utf-16")
            copy.writelines(block.encode() for block in blocks)
        except UnicodeError:
            raise _refusal(f"{name} is cut off or damaged: it is not valid UTF-16") from None
        copy.seek(0)
        yield copy


def _header(line: bytes, name: str) -> _Header:
    try:
        version = msgspec.json.decode(line, type=_Version).tracestore_sealed
        if version <= FORMAT:
            return msgspec.json.decode(line, type=_Header)
    except (ValueError, RecursionError):
        raise TracestoreError(
            f"{name} does not start with the first line of a sealed export. Give the file as "
            "`tracestore export --sealed` wrote it: uncompressed and not reformatted. "
            "Plain records go in with `tracestore ingest`."
        ) from None
    raise TracestoreError(
        f"{name} is a sealed export of format {version}, and this release reads {FORMAT}. "
        "Upgrade tracestore."
    )


def _checked_rows(file: BinaryIO, name: str) -> Iterator[Sealed]:
    """The rows of an export. It raises at the first fault, which may be at the very end."""
    every_line = enumerate(iter(partial(file.readline, _MAX_LINE_BYTES), b""), 1)
    lines = ((number, line) for number, line in every_line if not line.isspace())
    header = _header(next(lines, (1, b""))[1].removeprefix(BOM_UTF8), name)
    walk = CheckingWalk()
    for seq, (number, text) in enumerate(lines, 1):
        try:
            if seq > header.seq:
                raise ValueError(f"it comes after the head, which is at {header.seq}")
            line = _decode_line(text)
            body = line.body.encode()
            salt, stored = bytes.fromhex(line.salt + line.digest), bytes.fromhex(line.hash)
            if len(line.salt) != 2 * SALT_BYTES:
                raise ValueError(f"its salt is not of {SALT_BYTES} bytes")
            if broken := walk.step(line.seq, line.recorded_at, salt, body, stored):
                raise ValueError(f"it {broken}")
            columns = columns_of(body)
        except (ValueError, RecursionError) as error:
            fault = f"is damaged ({error})" if text.endswith((b"\n", b"}")) else "is cut off"
            raise _refusal(f"{name}:{number}: record {seq} {fault}") from None
        yield (seq, *columns, body, line.recorded_at, salt, stored)
    if walk.seq != header.seq:
        raise _refusal(f"{name} is cut off: it ends after record {walk.seq:,} of {header.seq:,}")
    if walk.head.hash != header.hash:
        raise _refusal(
            f"{name} is damaged: its last hash is not the one that its first line states"
        )
    if unvouched := walk.end():
        raise _refusal(f"{name}: record {unvouched[0]} {unvouched[1]}")
    if header.tracestore_sealed != _format_for(bool(walk.erasures)):
        raise _refusal(f"{name} is damaged: its records are not of the format that it states")


def _refusal(fault: str) -> TracestoreError:
    return TracestoreError(f"{fault}. Nothing was restored: use another copy.")
