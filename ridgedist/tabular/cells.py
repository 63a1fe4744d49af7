"""What one cell holds: a number, a missing value or text."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

_MARKERS = "NA N/A NaN n.a. #N/A #NV #NULL! <NA> null none . .. ... - \u2013 \u2014 ?".split()  # noqa: SIM905
_STATA = [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
MISSING = {"", *_MARKERS, *map(str.lower, _MARKERS), *_STATA}

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def _plain(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")


def folded(name: str) -> str:
    return "".join(_plain(name).casefold().split())


def marks(cell: str) -> str:
    """The decimal marks under which the cell is a number."""
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(_plain(cell)))


def is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not marks(cell)


def number(cell: str, decimal: str) -> float:
    """NaN if the cell is no number under this decimal mark."""
    if not _NUMBER[decimal].fullmatch(text := _plain(cell)):
        return math.nan
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))


def value(cell: str, decimal: str | None) -> float:
    """NaN if the cell is missing, and infinite if it is no number, or if its mark is in doubt."""
    if cell.lower() in MISSING:
        return math.nan
    found = number(cell, decimal or ".")
    return found if found == number(cell, decimal or ",") else math.inf


def vote(cells: Iterable[str]) -> str | None:
    """The decimal mark of most of the cells that allow only one."""
    allowed = (marks(cell) for cell in cells if "." in cell or "," in cell)
    votes = Counter(islice((mark for mark in allowed if len(mark) == 1), 500))
    return max(".,", key=votes.__getitem__) if votes["."] or votes[","] else None


def decimal_mark(columns: list[list[str]], delimiter: str, is_typed: bool) -> str | None:
    """None where a point or a comma may as well separate thousands, as in 7.107 among numbers such as 838."""
    if found := vote(cell for column in columns for cell in column):
        return found
    usual, other = ",." if delimiter == ";" else ".,"
    for column in columns:
        has_whole = not is_typed and any(re.fullmatch(r"-?\d{2,3}", cell) for cell in column)
        if any(marks(cell) and (other in cell or (has_whole and usual in cell)) for cell in column):
            return None
    return usual


def problem(cell: str, decimal: str | None) -> str:
    """Why a cell gives no finite number."""
    if cell.lower() in MISSING:
        return "the value is missing. Fill it in, or leave the row out (fit takes --drop-missing)"
    if decimal is None and marks(cell) == ".,":
        low, high = sorted(number(cell, mark) for mark in ".,")
        return f"{cell!r} may mean {low:g} or {high:g}. Say which is the decimal mark (--decimal, or the key decimal)"
    if cell.lower().lstrip("+-") in ("inf", "infinity") or (decimal or ".") in marks(cell):
        return f"{cell!r} is infinite. Correct it, or leave the row out"
    if marks(cell):
        return f"{cell!r} does not use {decimal!r} as its decimal mark, as the other rows do"
    return f"{cell[:40]!r} is not a number"
