"""Find the damaged files among a store's Zarr arrays, and read the arrays that are whole."""

import json
import math
import struct
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.experiment.measures import LABELS, MEASURE_NAME
from ridgedist.measures.variables import LONG_NAMES
from ridgedist.results.checksums import Checksums, content

_CONSOLIDATED = ".zmetadata"  # Zarr's second copy of every other metadata file
_VERDICTS = ("heavy_tail", "tied_with_best")  # their rules differ between releases
_SUMS_OF_MANY = ("ratio_se", "squared_bias", "variance")  # their rounding differs between CPUs
_BLOSC_HEAD = struct.Struct("<4xI4xI")  # a chunk's size before and after compression


def own_names(folder: Path, checksums: Checksums | None) -> set[str]:
    """The arrays that ridgedist wrote in the folder. Anything else there is the user's."""
    if checksums:
        return _array_names(checksums.files)
    listed = _array_names(_consolidated(folder))
    possible = {*LONG_NAMES, *LABELS, *_users_variables(folder)}
    return {name for name in possible if name in listed or (folder / name / ".zarray").exists()}


def _users_variables(folder: Path) -> list[str]:
    """Those of the measures that the stored experiment defines."""
    names: list[str] = []
    for copy in attributes(folder):
        with suppress(ValueError, TypeError, AttributeError):  # the copy may be damaged
            names += filter(MEASURE_NAME.fullmatch, json.loads(copy["experiment"]).get("measure", ()))
    return [*names, *(f"{name}_se" for name in names)]


def attributes(folder: Path) -> list[dict[str, Any]]:
    """Those of the two copies of the store's attributes that can be read and are ridgedist's."""
    copies = _json(folder, ".zattrs"), _consolidated(folder).get(".zattrs")
    return [
        copy
        for copy in copies
        if isinstance(copy, dict) and type(copy.get("format_version")) is int and {"experiment", "complete"} <= {*copy}
    ]


def failing_checksums(folder: Path, checksums: Checksums) -> list[str]:
    """The damaged files. Metadata that Zarr has rewritten in both copies, as for a user's own array, is sound."""
    changed = [name for name, crc in checksums.files.items() if zlib.crc32(content(folder, name)) != crc]
    if not changed:
        return []
    disagreeing = _disagreeing(folder, own_names(folder, checksums))
    return [name for name in changed if disagreeing or not Path(name).name.startswith(".")]


def failing_metadata(folder: Path, names: Collection[str]) -> list[str]:
    """Without checksums, the metadata files that cannot be read or differ from their second copies."""
    if not (copies := _consolidated(folder)):
        return [_CONSOLIDATED]
    disagreeing = _disagreeing(folder, names)
    if any(_json(folder, name) is not None or name not in copies for name in disagreeing):
        return [f"{name} or {_CONSOLIDATED}" for name in disagreeing]
    return disagreeing


def read(folder: Path, names: Iterable[str]) -> tuple[xr.Dataset, list[str]]:
    """The named arrays that can be decoded, and the names of the others."""
    found, unreadable = xr.Dataset(), []
    # Labels come first, so that an array of the wrong shape is the one that is refused.
    for name in sorted(names, key=lambda name: (name not in LABELS, name)):
        try:
            found[name] = _variable(folder / name)
        except Exception:  # damaged bytes can make Zarr and its codecs raise anything
            unreadable.append(name)
    return found.set_coords([name for name in found.data_vars if name in LABELS]), unreadable


def differing(stored: xr.Dataset, rebuilt: xr.Dataset, compared: xr.DataArray | None = None) -> list[str]:
    """The stored arrays that differ from those rebuilt from the journal.

    If the journal is damaged, `compared` marks the entries that it still has, and its blanks are not compared.
    """
    names, infinite = [], _infinite(rebuilt)
    for name, variable in stored.variables.items():
        if name in _VERDICTS or name not in rebuilt.variables or variable.dims != rebuilt[name].dims:
            continue
        old, new = variable.values, rebuilt[name].values
        if old.shape != new.shape:
            names.append(str(name))
            continue
        agrees = old == new
        if old.dtype.kind == new.dtype.kind == "f":
            tolerance = 1e-9 if name in _SUMS_OF_MANY else 0
            with np.errstate(all="ignore"):
                agrees = np.isclose(old, new, rtol=tolerance, atol=tolerance * 1e-6, equal_nan=True)
            if compared is not None:
                agrees |= np.isnan(new)
            if name not in LABELS:
                excused = (
                    infinite.any("estimator")
                    if name in ("ratio", "ratio_se")
                    else infinite & ~np.isfinite(rebuilt[name].variable)
                )
                agrees |= excused.set_dims(variable.sizes).values
        if compared is not None and name not in LABELS:
            agrees |= ~compared.variable.set_dims(variable.sizes).values
        if not agrees.all():
            names.append(str(name))
    return names


def _infinite(results: xr.Dataset) -> xr.Variable:
    """The entries with a mean that is known to be infinite. Format 1 has the sample's mean there."""
    dims = results.mse.dims
    flags = [np.isinf(each.values) for each in results.data_vars.values() if each.dims == dims]
    return xr.Variable(dims, np.any(flags, axis=0))


def _variable(folder: Path) -> xr.Variable:
    import zarr

    array = zarr.open_array(zarr.storage.LocalStore(folder, read_only=True), mode="r", zarr_format=2)
    # Zarr reads a lost chunk as blanks, and Blosc reads past the end of one that is cut short.
    for index in product(*map(range, array.cdata_shape)):
        chunk = (folder / ".".join(map(str, index))).read_bytes()
        if _BLOSC_HEAD.unpack_from(chunk) != (math.prod(array.chunks) * array.dtype.itemsize, len(chunk)):
            raise ValueError("the chunk has the wrong size")
    values, attrs = np.asarray(array[...]), dict[str, Any](array.attrs)
    if attrs.pop("dtype", None) == "bool" or values.dtype == bool:
        if values.view(np.uint8).max() > 1:
            raise ValueError("a flag is neither 0 nor 1")
        values = values.astype(bool)
    attrs.pop("coordinates", None)
    return xr.Variable(attrs.pop("_ARRAY_DIMENSIONS"), values, attrs)


def _disagreeing(folder: Path, names: Collection[str]) -> list[str]:
    copies = _consolidated(folder)
    files = [".zgroup", ".zattrs", *(f"{name}/{file}" for name in sorted(names) for file in (".zarray", ".zattrs"))]
    return [name for name in files if name not in copies or _json(folder, name) != copies[name]]


def _consolidated(folder: Path) -> dict[str, Any]:
    match _json(folder, _CONSOLIDATED):
        case {"metadata": dict(copies), "zarr_consolidated_format": 1}:
            return copies
    return {}


def _json(folder: Path, name: str) -> Any:
    data = content(folder, name)
    try:
        return json.loads(data)
    except ValueError:
        return None


def _array_names(files: Iterable[str]) -> set[str]:
    return {name.partition("/")[0] for name in files if "/" in name}
