"""Recognise rows of totals, means and the like, by their labels and by their arithmetic."""

import re

import numpy as np

from ridgedist.errors import InputError

LABEL = re.compile(
    r"\W*((grand|overall|column|sample|group|sub)\W?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|insgesamt|"
    r"overall|all|means?|average|avg|mittelwert|moyenne|media|median|mode|min(imum)?|max(imum)?|range|count|"
    r"var(iance)?|s\.?[de]|sem|std|(st|std|standard)\W*(dev|err)\w*|Σ)\W*|"
    r"(sub\W?)?total\b.*|.* (total|mean|average)",
    re.IGNORECASE,
)
_LAST = 8  # rows at the end that are checked even without a label


def find_summaries(values: np.ndarray, rows: np.ndarray, labels: dict[int, tuple[str, bool]]) -> list[int]:
    """The places of the summaries among `values` (row, column), whose numbers in the file are `rows`.

    `labels` gives a place's word such as "Total", and whether that stands in a column of numbers. In a column of
    text it may be a name (Max, or SD for South Dakota), so there it needs the arithmetic or the layout to agree.
    """
    count, found = len(values), list[int]()
    ending = range(max(count - _LAST, 0), count)
    for i in sorted({*list(labels)[-500:], *ending}):
        above = np.delete(np.arange(i), found) if found else slice(i)
        group = slice(found[-1] + 1 if found else i, i)
        follows = i in labels and i - 1 in found
        is_label = i in labels and labels[i][1]
        if is_label or follows or _summarises(values[i], values[above]) or _summarises(values[i], values[group]):
            found.append(i)
    if count and 0 not in found and _summarises(values[0], np.delete(values, [0, *found], axis=0)):
        found.insert(0, 0)

    start = count  # of the closing run of rows that are summaries, or are labelled as such
    while start - 1 in found or start - 1 in labels:
        start -= 1
    if 0 < start < count and (rows[start] > rows[start - 1] + 1 or max(found, default=-1) >= start):
        return sorted({*found, *range(start, count)})
    words = [word for word, _ in labels.values()]
    doubtful = [i for i in (0, *range(start, count)) if i in labels and words.count(labels[i][0]) == 1]
    if found and found[-1] in ending[:-1] and 2 * found[-1] >= count:  # an SD may follow a mean
        if rows[found[-1]] > rows[found[-1] - 1] + 1:
            return [*found, *range(found[-1] + 1, count)]
        doubtful.append(found[-1] + 1)
    for i in sorted(set(doubtful) - set(found)):
        raise InputError(
            f"row {rows[i]} may be a summary of other rows, such as their total or mean. Delete it if so, "
            "and otherwise move it up or down among the data (fit takes --rows, with the rows to use)"
        )
    return found


def _summarises(row: np.ndarray, others: np.ndarray) -> bool:
    """Whether most columns hold the others' sum, or most their mean, more closely than chance allows."""
    if len(others) < 3:
        return False
    with np.errstate(all="ignore"):
        sums, sizes = others.sum(axis=0), np.full(len(row), len(others))
        for j in np.flatnonzero(~np.isfinite(sums)):
            known = others[np.isfinite(others[:, j]), j]
            sums[j], sizes[j] = known.sum(), len(known)
        mean, some = sums / sizes, others[:: 1 + len(others) // 1000]
        spread = np.sqrt(np.nansum((some - mean) ** 2, axis=0) / len(some))
        places = sum(abs(np.round(row, digits) - row) > 1e-12 * abs(row) for digits in range(9))
        rounding = 0.51 * 10.0**-places
        is_centre = np.isclose(np.fmax.reduce(some) + np.fmin.reduce(some), 2 * row)  # as of a factorial design
        for target, tolerance in ((sums, rounding + abs(sums) / 500), (mean, rounding)):
            chance = 2 * tolerance * spread / (spread**2 + (target - mean) ** 2)
            telling = (chance < 0.5) & (spread > 0) & np.isfinite(row)
            matched = telling & (abs(row - target) <= tolerance)
            if 2 * matched.sum() > telling.sum() and chance[matched & ~is_centre].prod() < 1e-4:
                return True
    return False
