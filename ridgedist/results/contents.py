"""What a store holds, read from whichever of its files are whole."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import xarray as xr

from ridgedist.errors import InputError, some
from ridgedist.results import arrays, checksums, journal, salvage
from ridgedist.results.checksums import CHECKSUMS, JOURNAL, Checksums
from ridgedist.results.dataset import to_dataset
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import FORMAT_VERSION, Manifest
from ridgedist.wording import counted


@dataclass(frozen=True)
class Contents:
    """All that a store is written from. A run adds to the ledger."""

    manifest: Manifest
    ledger: Ledger
    salvage: xr.Dataset | None = None  # the stored arrays, if they have results that the ledger has lost

    def dataset(self, complete: bool) -> tuple[xr.Dataset, int]:
        """The results, and how many of their entries are salvaged."""
        results = to_dataset(self.manifest, self.ledger, complete)
        return (results, 0) if self.salvage is None else salvage.fill(results, self.salvage)


@dataclass(frozen=True)
class Reading:
    """A store as it was found. Without a manifest, only the salvage can be shown."""

    manifest: Manifest | None
    ledger: Ledger
    salvage: xr.Dataset | None
    complete: bool
    damaged: list[str]  # files, or arrays

    def dataset(self) -> tuple[xr.Dataset, int]:
        if self.manifest:
            return Contents(self.manifest, self.ledger, self.salvage).dataset(self.complete)
        assert self.salvage is not None
        return self.salvage, int((salvage.done(self.salvage) > 0).sum())

    def warning(self, salvaged: int) -> str:
        """What a reader should be told; empty if the store is sound."""
        parts = []
        if self.damaged:
            parts.append(f"the store is damaged, in {some(self.damaged)}. Only what is intact is used.")
        if salvaged:
            subject = "The" if self.damaged else "after damage, the"
            parts.append(f"{subject} summaries of {counted(salvaged, 'result')} are lost, but not the values.")
        if parts:
            parts.append("Run its study again to mend it.")
        return " ".join(parts)


def check_is_store(folder: Path) -> None:
    """Refuse a folder in which no file shows a store that this release can read."""
    if copies := arrays.attributes(folder):
        versions = sorted({copy["format_version"] for copy in copies})
        if versions[-1] > FORMAT_VERSION:
            advice = "Upgrade ridgedist"
            if len(versions) > 1:
                advice += ". But .zattrs and .zmetadata differ: if the one with that format is damaged, delete it"
            raise InputError(f"a newer release of ridgedist wrote this store (format {versions[-1]}). {advice}")
    elif not any(journal.body_at(memoryview(checksums.content(folder, name)), 0) for name in (CHECKSUMS, JOURNAL)):
        raise InputError("this is not a ridgedist store")


def read(folder: Path) -> Reading:
    check_is_store(folder)
    found, sums = journal.parse(checksums.content(folder, JOURNAL)), checksums.read(folder)
    reading = _with_checksums(folder, found, sums) if sums else _without_checksums(folder, found)
    if reading.manifest is None and reading.salvage is None:
        raise InputError(
            f"the store is damaged, in {some(reading.damaged)}, and none of its results can be read. "
            "Move it away, and run its study again"
        )
    return reading


def _with_checksums(folder: Path, found: journal.Journal, sums: Checksums) -> Reading:
    damaged = arrays.failing_checksums(folder, sums)
    if found.is_damaged or found.end < sums.journal_size:
        damaged.insert(0, JOURNAL)
    stored, complete = None, sums.complete
    if JOURNAL in damaged or sums.has_salvage:
        stored, unreadable = arrays.read(folder, arrays.own_names(folder, sums) - _arrays_of(damaged))
        stored = _usable(stored, _agreed(arrays.attributes(folder)) | {"baseline": sums.manifest.baseline})
        complete = complete and stored is not None and not unreadable and not _arrays_of(damaged)
    return Reading(sums.manifest, Ledger(found.records), stored, complete, damaged)


def _without_checksums(folder: Path, found: journal.Journal) -> Reading:
    """Check the arrays and the journal against each other."""
    copies, names = arrays.attributes(folder), arrays.own_names(folder, None)
    damaged = arrays.failing_metadata(folder, names)
    if all(copy["format_version"] > 1 for copy in copies) and copies:
        damaged.append(CHECKSUMS)
    stored, unreadable = arrays.read(folder, names - _arrays_of(damaged))
    ledger, complete = Ledger(found.records), any(copy["complete"] is True for copy in copies)
    has_lost = found.is_damaged or (complete and found.is_torn)
    if found.manifest:
        published = Ledger(journal.before_checkpoints(found.records))
        rebuilt = to_dataset(found.manifest, published, complete)
        has_lost = has_lost or _lacks_records(found.manifest, published, stored)
        compared = None
        if has_lost and salvage.is_usable(stored) and stored.mse.shape == rebuilt.mse.shape:
            level = salvage.done(rebuilt).variable == salvage.done(stored).variable
            compared = xr.DataArray(level & (rebuilt.requested.variable > 0))
        if not has_lost or compared is not None:
            unreadable += arrays.differing(stored, rebuilt, compared)
    damaged += unreadable
    if not has_lost:
        return Reading(found.manifest, ledger, None, complete, damaged)
    attrs = _agreed(copies) | ({"baseline": found.manifest.baseline} if found.manifest else {})
    usable = _usable(stored.drop_vars(unreadable, errors="ignore"), attrs) if attrs else None
    return Reading(found.manifest, ledger, usable, complete and usable is not None, [JOURNAL, *damaged])


def _lacks_records(manifest: Manifest, ledger: Ledger, stored: xr.Dataset) -> bool:
    """Whether the arrays have results of which the journal has no record, as when it is cut between two records."""
    cells = list(product(manifest.models, *manifest.grid.values()))
    recorded = {(cell, measure, name) for cell, measure, each in ledger for name in each.estimators}
    entries = list(product(cells, manifest.estimators))
    for measure, variable in {"loss": "mse", **{name: name for name in manifest.measures}}.items():
        if variable not in stored or f"{variable}_se" not in stored:
            continue
        # Both arrays must have the entry, so that a damaged blank in one is not taken for a result.
        has_value = stored[variable].notnull() & stored[f"{variable}_se"].notnull()
        flags = has_value.any([dim for dim in has_value.dims if dim == "coefficient"]).values.ravel().tolist()
        if any(
            flag and (cell, measure, name) not in recorded for (cell, name), flag in zip(entries, flags, strict=False)
        ):
            return True
    return False


def _agreed(copies: list[dict[str, Any]]) -> dict[str, Any]:
    return copies[0] if copies and copies[0] == copies[-1] else {}


def _usable(stored: xr.Dataset, attrs: dict[str, Any]) -> xr.Dataset | None:
    return stored.assign_attrs(attrs) if salvage.is_usable(stored) else None


def _arrays_of(files: list[str]) -> set[str]:
    return {name.partition("/")[0] for name in files if "/" in name and name != JOURNAL}
