"""Keep a second run out of a store.

`flock` does that where the file system has it, and is freed however a process ends. Some NFS and Lustre mounts lack
it, so a run also names itself in a file that it touches as it goes on. That counts for as long as its process lives
or, seen from another host, for as long as it is touched.
"""

import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

_TOUCH_SECONDS = 5.0
_STALE_SECONDS = 120.0  # NFS may show a file's time a minute late
_NO_FLOCK = {errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS}


class BusyError(Exception):
    """Another run has the lock. The message says which, if that is known."""


class _Owner(msgspec.Struct, frozen=True):
    host: str
    pid: int
    started: float  # tells the process from a later one with its number
    has_flock: bool


class Lock:
    def __init__(self, path: Path) -> None:
        self._path, self._owner_file = path, path.with_suffix(".owner")
        self._me: _Owner | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            has_flock = self._take_flock(cleanup, timeout=0.5)
            self._path.touch()  # gives the time by the file system's clock, which may differ from this host's
            self._me = _Owner(socket.gethostname(), os.getpid(), _start_time(os.getpid()), has_flock)
            if not self._claim():
                self._refuse_if_owned(has_flock, now=self._path.stat().st_mtime)
                self._owner_file.unlink(missing_ok=True)
                if not self._claim():
                    raise BusyError
            cleanup.callback(self._give_up)
            ended = threading.Event()
            cleanup.callback(ended.set)
            threading.Thread(target=self._keep_touching, args=(ended,), daemon=True).start()
            yield

    def is_taken(self) -> bool:
        """Whether a run has it now."""
        try:
            with ExitStack() as cleanup:
                has_flock = self._path.exists() and self._take_flock(cleanup, timeout=0)
                self._refuse_if_owned(has_flock, now=time.time())
        except BusyError:
            return True
        except OSError:  # another user's lock, or a read-only disk
            pass
        return False

    def is_lost(self) -> bool:
        """Whether another run took it over, as it may from one that was suspended for minutes."""
        return self._owner() not in (None, self._me)

    def _take_flock(self, cleanup: ExitStack, timeout: float) -> bool:
        """False if the file system has no `flock`."""
        from filelock import FileLock, Timeout

        try:
            cleanup.enter_context(FileLock(self._path, timeout=timeout))
        except Timeout:
            raise BusyError from None
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            return False
        return True

    def _claim(self) -> bool:
        try:
            with self._owner_file.open("xb") as file:
                file.write(msgspec.json.encode(self._me))
        except FileExistsError:
            return False
        return True

    def _refuse_if_owned(self, has_flock: bool, now: float) -> None:
        try:
            is_recent = now - self._owner_file.stat().st_mtime < _STALE_SECONDS
        except FileNotFoundError:
            return
        owner = self._owner()
        if owner is None:  # it is being written, or its run died just then
            if is_recent and not has_flock:
                raise BusyError
        elif has_flock and owner.has_flock:
            return  # `flock` was free, so that run has ended
        elif owner.host == socket.gethostname():
            if _start_time(owner.pid) == owner.started:
                raise BusyError(f" (process {owner.pid})")
        elif is_recent:
            raise BusyError(f" (on {owner.host!r}; if it has died, its lock lapses in {_STALE_SECONDS:.0f} s)")

    def _owner(self) -> _Owner | None:
        try:
            return msgspec.json.decode(self._owner_file.read_bytes(), type=_Owner)
        except (FileNotFoundError, ValueError, msgspec.DecodeError):
            return None

    def _keep_touching(self, ended: threading.Event) -> None:
        while not ended.wait(_TOUCH_SECONDS):
            with suppress(OSError):
                os.utime(self._owner_file)

    def _give_up(self) -> None:
        with suppress(OSError):
            if not self.is_lost():
                self._owner_file.unlink()


def _start_time(pid: int) -> float:
    """In seconds after the host's start, which no setting of its clock moves. -1 if the process has ended."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return -1
        return round(process.create_time() - psutil.boot_time(), 2)
    except psutil.Error:
        return -1
