"""A store's append-only file of summaries: the manifest, then accumulators, each later one replacing earlier ones.

A record is its length and CRC-32 (little-endian, 8 and 4 bytes), then MessagePack. Reading stops at the first
record that is cut short or damaged, so whatever a crash leaves is a true, earlier state.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ridgedist.experiment.cells import CellKey
from ridgedist.moments import Span
from ridgedist.results.ledger import Accumulator, Ledger
from ridgedist.results.manifest import Manifest

Record = tuple[CellKey, str, Accumulator]

_HEAD = struct.Struct("<QI")


def append(path: Path, records: Iterable[Record], manifest: Manifest | None = None) -> None:
    """Add records, after the manifest if this starts the file, and wait until they are on the disk."""
    with path.open("ab") as file:
        if manifest:
            file.write(_framed(manifest))
        for cell, measure, accumulator in records:
            spans = [
                (start, stop, values.shape, values.astype("<f8").tobytes()) for start, stop, values in accumulator.spans
            ]
            file.write(_framed((cell, measure, accumulator.estimators, accumulator.goal, spans)))
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> tuple[Manifest, Ledger] | None:
    """None if there is no such file, or not even the manifest is whole."""
    bodies = _bodies(path)
    if not path.is_file() or (first := next(bodies, None)) is None:
        return None
    ledger = Ledger()
    for cell, measure, estimators, goal, packed in map(msgspec.msgpack.decode, bodies):
        spans = (Span(start, stop, np.frombuffer(data, "<f8").reshape(shape)) for start, stop, shape, data in packed)
        ledger.put(tuple(cell), measure, Accumulator(tuple(estimators), goal, tuple(spans)))
    return msgspec.msgpack.decode(first, type=Manifest), ledger


def _framed(value: Any) -> bytes:
    body = msgspec.msgpack.encode(value)
    return _HEAD.pack(len(body), zlib.crc32(body)) + body


def _bodies(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            length, checksum = _HEAD.unpack(head)
            if not 0 < length <= size or zlib.crc32(body := file.read(length)) != checksum:
                return
            yield body
