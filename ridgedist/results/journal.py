"""A store's append-only file of summaries: the manifest, then accumulators, each later one replacing earlier ones.

A record is its length and CRC-32 (little-endian, 8 and 4 bytes), then MessagePack. A kill can only leave the last
record cut short. Any other record that fails its checksum is damage: it is skipped, and those after it are read.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ridgedist.experiment.cells import CellKey
from ridgedist.moments import Span
from ridgedist.results.ledger import Accumulator
from ridgedist.results.manifest import Manifest

Record = tuple[CellKey, str, Accumulator]

_HEAD = struct.Struct("<QI")
# Where a record may start: a length below 4 GB, a checksum, and MessagePack's mark for an array of five.
_POSSIBLE_START = re.compile(rb"(?=.{4}\0{4}.{4}\x95)", re.DOTALL)


class Journal(NamedTuple):
    """What could be read of the file."""

    manifest: Manifest | None
    records: list[Record]
    end: int  # the position after the last whole record
    is_torn: bool  # an unfinished record follows that
    is_damaged: bool


def append(path: Path, records: Iterable[Record], manifest: Manifest | None = None) -> None:
    """Add records, after the manifest if this starts the file, and wait until they are on the disk."""
    with path.open("ab") as file:
        if manifest:
            file.write(framed(manifest))
        for cell, measure, accumulator in records:
            spans = [
                (start, stop, values.shape, values.astype("<f8").tobytes()) for start, stop, values in accumulator.spans
            ]
            file.write(framed((cell, measure, accumulator.estimators, accumulator.goal, spans)))
        file.flush()
        os.fsync(file.fileno())


def parse(content: bytes) -> Journal:
    data, records = memoryview(content), []
    manifest, end = None, 0
    if first := body_at(data, 0):
        manifest, end = msgspec.msgpack.decode(first, type=Manifest), _HEAD.size + len(first)
    is_damaged = manifest is None
    while end < len(data):
        if body := body_at(data, end):
            records.append(_record(body))
            end += _HEAD.size + len(body)
            continue
        starts = (match.start() for match in _POSSIBLE_START.finditer(data, end + 1))
        following = next((start for start in starts if body_at(data, start)), None)
        if following is None:
            return Journal(manifest, records, end, True, is_damaged or not _is_unfinished(data[end:]))
        end, is_damaged = following, True
    return Journal(manifest, records, end, False, is_damaged)


def before_checkpoints(records: Sequence[Record]) -> Sequence[Record]:
    """The records that were written with the arrays. They name each entry once, and a checkpoint names one again."""
    seen: dict[tuple[CellKey, str], set[str]] = {}
    for place, (cell, measure, accumulator) in enumerate(records):
        names = seen.setdefault((cell, measure), set())
        if not names.isdisjoint(accumulator.estimators):
            return records[:place]
        names.update(accumulator.estimators)
    return records


def framed(value: Any) -> bytes:
    """A value as one record."""
    body = msgspec.msgpack.encode(value)
    return _HEAD.pack(len(body), zlib.crc32(body)) + body


def body_at(data: memoryview, start: int) -> memoryview | None:
    """The MessagePack of the record that starts there, if it is whole."""
    if start + _HEAD.size > len(data):
        return None
    length, checksum = _HEAD.unpack_from(data, start)
    body = data[start + _HEAD.size :][:length]
    return body if 0 < length == len(body) and zlib.crc32(body) == checksum else None


def _record(body: memoryview) -> Record:
    cell, measure, estimators, goal, packed = msgspec.msgpack.decode(body)
    spans = (Span(start, stop, np.frombuffer(data, "<f8").reshape(shape)) for start, stop, shape, data in packed)
    return tuple(cell), measure, Accumulator(tuple(estimators), goal, tuple(spans))


def _is_unfinished(tail: memoryview) -> bool:
    """Whether a write that was stopped can have left these last bytes. A power cut may leave zeros."""
    if len(tail) < _HEAD.size or not any(tail):
        return True
    length, checksum = _HEAD.unpack_from(tail)
    body = tail[_HEAD.size :]
    has_wrong_length = zlib.crc32(body) == checksum
    return length > len(body) and not has_wrong_length
