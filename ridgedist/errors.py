"""The errors that users are meant to read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; commands exit with 2."""


class RunError(RuntimeError):
    """A run could not go on, though its input was good; commands exit with 1."""


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put a file's or a key's name in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def some(items: Sequence[str], separator: str = ", ", most: int = 8) -> str:
    """The first items, for a message, and how many more there are."""
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return separator.join([*items[:most], *rest])


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not known, with the nearest that are."""
    choices = {choice.lower(): choice for choice in known}
    if nearest := _nearest(str(name).lower(), list(choices)):
        return InputError(f"unknown {kind} {name!r}. Did you mean {' or '.join(repr(choices[n]) for n in nearest)}?")
    listed = ", ".join(list(choices.values())[:20]) + (", ..." if len(choices) > 20 else "")
    return InputError(f"unknown {kind} {name!r}. Choose from: {listed}")


def _nearest(name: str, choices: list[str]) -> list[str]:
    """The same letters in another order, and the most similar name if it is similar enough."""
    if name in choices:
        return [name]
    reordered = [choice for choice in choices if len(choice) == len(name) and sorted(choice) == sorted(name)]
    # One wrong letter is much of a short name. In a long one, a few letters in common are chance.
    cutoff = 0.5 if len(name) <= 2 else 0.6 if len(name) <= 4 else 0.7
    return list(dict.fromkeys([*reordered[:2], *get_close_matches(name, choices, n=1, cutoff=cutoff)]))
