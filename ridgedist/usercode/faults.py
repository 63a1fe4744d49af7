"""Word an error in a user's function, and tell one that the data caused from one that the machine did."""

import pickle
import traceback
from pathlib import Path

from ridgedist.errors import RunError
from ridgedist.usercode.snapshot import is_users

# Faults of the machine, its files or its libraries. Stored as failures, they would outlast their cause.
_OUTSIDE_THE_DATA = (OSError, ImportError, MemoryError, EOFError, pickle.UnpicklingError, UnicodeError, SystemError)
# Modules that read files, settings or other programs' output. Any error of theirs, or from within them, is one too.
_READERS = (
    *("numpy.lib._npyio_impl.", "numpy.lib.format.", "numpy.lib._format_impl.", "pandas.io.", "scipy.io."),
    *("os.", "subprocess.", "sqlite3.", "http.", "json.", "_csv.", "tomllib.", "configparser."),
    *("zipfile.", "tarfile.", "zlib."),
)


def failure(error: BaseException) -> str:
    """An exception in one line, with the line of the user's code that raised it."""
    places = [
        # Pickled code forgets its file, though its globals do not. A notebook has none.
        f" ({Path(frame.f_globals.get('__file__') or frame.f_code.co_name).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users(frame.f_globals.get("__name__"))
    ]
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}{''.join(places[-1:])}"


def stop_if_outside_the_data(name: str, error: BaseException) -> None:
    """Raise a RunError if a user's function failed for a reason such as a missing file, even one that it wrapped."""
    cause: BaseException | None = error
    seen = set()
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        frames = traceback.walk_tb(cause.__traceback__)
        modules = [type(cause).__module__, *(frame.f_globals.get("__name__") for frame, _ in frames)]
        if isinstance(cause, _OUTSIDE_THE_DATA) or any(f"{module}.".startswith(_READERS) for module in modules):
            raise RunError(f"{name}: {failure(error)}. Mend that, and run the same command again") from None
        cause = cause.__cause__ or cause.__context__
