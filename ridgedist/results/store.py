"""The Zarr store. It is only ever replaced whole, by rename; between those, checkpoints go to its journal."""

import errno
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import xarray as xr

from ridgedist.errors import InputError, RunError, at
from ridgedist.results import arrays, checksums, contents, journal
from ridgedist.results.checksums import JOURNAL
from ridgedist.results.contents import Contents, Reading
from ridgedist.results.lock import BusyError, Lock
from ridgedist.wording import counted

log = logging.getLogger("ridgedist")

_READINGS = 20


class WriteError(RunError):
    """The store could not be written. What it held is whole."""


class NoStoreError(InputError):
    """There is none at the path."""


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """A store's results, in memory. Of an unfinished store, this includes the latest checkpoint.

    A damaged file is named in a warning, and the results come from the files that are intact.
    """
    reading = Store(path).read()
    results, salvaged = reading.dataset()
    if warning := reading.warning(salvaged):
        log.warning("%s: %s", path, warning)
    return results


def _identity(place: Path) -> tuple[int, int] | None:
    try:
        found = place.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        problem = "its symbolic links form a loop" if error.errno == errno.ELOOP else error.strerror
        raise InputError(f"cannot read it ({problem})") from None
    return found.st_ino, found.st_ctime_ns


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.path = Path(os.path.realpath(Path(path).expanduser()))
        with at(self.name):
            _identity(self.path)
        self.new, self.old, lock = (
            self.path.parent / f".{self.path.name}.{suffix}" for suffix in ("new", "old", "lock")
        )
        self._lock = Lock(lock)

    def is_running(self) -> bool:
        return self._lock.is_taken()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer."""
        if os.path.ismount(self.path) or Path.cwd().is_relative_to(self.path):
            raise InputError(
                f"{self.name}: a store needs a folder of its own. Give --out {Path(self.name, 'study.zarr')}"
            )
        with ExitStack() as cleanup:
            try:
                if not self.is_running():
                    self.exists()  # refuse a folder of the user's before leaving a lock beside it
                self.path.parent.mkdir(parents=True, exist_ok=True)
                cleanup.enter_context(self._lock.held())
            except BusyError as which:
                raise InputError(
                    f"{self.name}: another run is writing this store{which}. Wait for it, or give another --out"
                ) from None
            except OSError as error:
                raise InputError(f"{self.name}: cannot write there ({error.strerror}). Give another --out") from None
            self._tidy()
            yield

    def exists(self) -> bool:
        """Whether there is a store to resume or grow. Anything else at the path, but an empty folder, is refused."""
        if not os.path.lexists(self.path) or (self.path.is_dir() and not any(self.path.iterdir())):
            return self.old.exists()
        try:
            contents.check_is_store(self.path)
        except InputError as error:
            raise InputError(f"{self.name}: {error}. It is left as it is: give another --out") from None
        return True

    def read(self) -> Reading:
        with at(self.name):
            # A run may publish at any moment. For an instant the store is then under its other name, and what
            # was read across that instant may be partly of each.
            for place in (self.path, self.old) * _READINGS:
                if not (before := _identity(place)):
                    continue
                try:
                    reading = contents.read(place)
                except Exception:
                    if _identity(place) == before:
                        raise
                else:
                    if _identity(place) == before:
                        return reading
        raise NoStoreError(f"{self.name}: there is no such store. `ridgedist run study.toml` writes study.zarr")

    def checkpoint(self, records: Iterable[journal.Record]) -> None:
        self._check_lock()
        with self._writing():
            journal.append(self.path / JOURNAL, records)

    def publish(self, held: Contents, complete: bool) -> xr.Dataset:
        """Replace the store with these contents, and return their results."""
        from zarr.storage import LocalStore

        results, salvaged = held.dataset(complete)
        self._check_lock()
        try:
            with self._writing():
                self.new.mkdir()
                if self.path.exists():
                    shutil.copymode(self.path, self.new)  # a private store stays private
                # Zarr's format 2 with consolidated metadata is the one that opens without a warning.
                # Given a path, Zarr would take `::` in it for a chain of URLs.
                results.to_zarr(
                    LocalStore(self.new), mode="w-", zarr_format=2, consolidated=True, write_empty_chunks=True
                )
                (self.new / JOURNAL).parent.mkdir()
                journal.append(self.new / JOURNAL, held.ledger, held.manifest)
                checksums.write(self.new, held.manifest, complete, has_salvage=salvaged > 0)
                if self.path.exists():
                    self._copy_user_files()
                    self.path.rename(self.old)
                self.new.rename(self.path)
        finally:
            self._tidy()
        if salvaged and complete:
            log.warning(
                "%s: %s, kept from before the damage, cannot grow until a run asks for them again.",
                self.name,
                counted(salvaged, "result"),
            )
        return results

    def _check_lock(self) -> None:
        if self._lock.is_lost():
            raise WriteError(f"{self.name}: another run has taken this store over. Wait for it, and run this again")

    def _tidy(self) -> None:
        """Clear up after a publication, however far it came. `old` is always whole, so it is deleted as `new`."""
        shutil.rmtree(self.new, ignore_errors=True)
        if self.old.exists():
            with self._writing():
                self.old.rename(self.new if self.path.exists() else self.path)
            shutil.rmtree(self.new, ignore_errors=True)

    def _copy_user_files(self) -> None:
        """Carry over what the user has put in the store's folder."""
        own = arrays.own_names(self.path, checksums.read(self.path))
        for entry in self.path.iterdir():
            if (copy := self.new / entry.name).exists() or entry.name in own:
                continue
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, copy, symlinks=True)
            else:
                shutil.copy2(entry, copy, follow_symlinks=False)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteError(
                f"{self.name}: cannot write ({error.strerror or error}). What was saved before is whole: "
                "make room, and run the same command again"
            ) from None
