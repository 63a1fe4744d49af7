"""A worst case on disk: a folder with the stores of its two studies, and the summary that is made from them."""

import os
from pathlib import Path

import xarray as xr

from ridgedist.errors import InputError, RunError

SEARCH, CONFIRMATION, SUMMARY = "search.zarr", "confirmation.zarr", "summary.zarr"


def write_summary(folder: Path, summary: xr.Dataset) -> None:
    try:
        summary.to_zarr(folder / SUMMARY, mode="w", zarr_format=2, consolidated=True)
    except OSError as error:
        raise RunError(f"{folder / SUMMARY}: cannot write it ({error.strerror}). The studies are saved") from None


def is_worst_case(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.access(Path(source).expanduser() / SEARCH, os.F_OK)
    return isinstance(source, xr.Dataset) and "highest_ratio" in source


def read_summary(source: xr.Dataset | str | os.PathLike[str]) -> xr.Dataset:
    if not is_worst_case(source):
        name = "the Dataset" if isinstance(source, xr.Dataset) else source
        raise InputError(f"{name} is not a worst case. Give the folder that `ridgedist worst-case` wrote")
    if isinstance(source, xr.Dataset):
        return source
    try:
        return xr.load_dataset(Path(source).expanduser() / SUMMARY, engine="zarr", consolidated=True)
    except (OSError, ValueError, KeyError, RuntimeError):
        raise InputError(f"{source}: it is unfinished or damaged. Run `ridgedist worst-case` again") from None
