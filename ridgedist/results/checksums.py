"""The file that lists what a store held when it was last written whole. Stores of format 1 have none."""

import os
import zlib
from pathlib import Path

import msgspec

from ridgedist.errors import InputError
from ridgedist.results import journal
from ridgedist.results.manifest import Manifest

JOURNAL, CHECKSUMS = "state/journal", "state/checksums"


class Checksums(msgspec.Struct, frozen=True):
    files: dict[str, int]  # the CRC-32 of each Zarr file, by its path in the store
    journal_size: int  # before any checkpoint. A shorter journal has lost records
    manifest: Manifest  # a second copy, without which the journal's records could not be read
    complete: bool
    has_salvage: bool  # the arrays hold results whose summaries were lost


def write(folder: Path, manifest: Manifest, complete: bool, has_salvage: bool) -> None:
    """List a folder that holds the arrays and the journal, and nothing else yet."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    journal_size = paths.pop(JOURNAL).stat().st_size
    files = {name: zlib.crc32(paths[name].read_bytes()) for name in sorted(paths)}
    with (folder / CHECKSUMS).open("wb") as file:
        file.write(journal.framed(Checksums(files, journal_size, manifest, complete, has_salvage)))
        file.flush()
        os.fsync(file.fileno())


def read(folder: Path) -> Checksums | None:
    """None if the file is missing or damaged."""
    body = journal.body_at(memoryview(content(folder, CHECKSUMS)), 0)
    return msgspec.msgpack.decode(body, type=Checksums) if body else None


def content(folder: Path, name: str) -> bytes:
    """The bytes of a store's file; none if it is missing. A file that is only out of reach is not damaged."""
    try:
        return (folder / name).read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return b""
    except OSError as error:
        raise InputError(f"cannot read {name} ({error.strerror})") from None
