"""Turn a file of any format into delimited UTF-8 text. Libraries do the decoding."""

import csv
import io
import re
from pathlib import Path

import charset_normalizer
import pandas as pd

from ridgedist.errors import InputError, unknown
from ridgedist.tabular.cells import marks

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_NOT_READ = {"an SPSS": (".sav", ".zsav", ".por"), "an R": (".rds", ".rda", ".rdata"), "a SAS": (".sas7bdat", ".xpt")}


def contents(path: Path, sheet: str | None) -> tuple[bytes, bool]:
    """The text, and whether we wrote it ourselves, with tabs, from a format that stores numbers as numbers."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("there is no such file. Check the name and the folder")
    for program, suffixes in _NOT_READ.items():
        if suffix in suffixes:
            raise InputError(f"it is {program} data file, which is not read. Export it as CSV, .xlsx or Stata's .dta")
    if suffix in WORKBOOKS:
        return _workbook(path, sheet).encode(), True
    try:
        if suffix == ".dta":
            return pd.read_stata(path, convert_categoricals=False).to_csv(sep="\t", index=False).encode(), True
        raw = path.read_bytes()
    except Exception as error:  # pandas raises many kinds on a damaged Stata file
        raise InputError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None
    data = raw if raw.isascii() else _as_utf_8(raw)  # ASCII needs no decoding, which would copy it twice
    if data is None or b"\0" in data[:10_000]:
        raise InputError('it is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8", or as .xlsx')
    return b"\n".join(data.splitlines()) if re.search(b"\r[^\n]", data[:3_000_000]) else data, False


def _as_utf_8(raw: bytes) -> bytes | None:
    found = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    text = min(found, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    return None if text is None else text.output()


def _workbook(path: Path, name: str | None) -> str:
    """The named sheet, or else the first visible one with two rows that hold numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(str(path)) as book:
            if name is not None and name not in book.sheet_names:
                raise unknown("sheet", name, book.sheet_names)
            visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            for each in visible if name is None else [name]:
                cells = book.get_sheet_by_name(each, load_merged_cells=False).to_python(skip_empty_area=False)
                rows = [[str(c).removesuffix(".0") if isinstance(c, float) else str(c) for c in row] for row in cells]
                if name or sum(any(map(marks, row)) for row in rows[:300]) > 1:
                    csv.writer(text := io.StringIO(), "excel-tab", lineterminator="\n").writerows(rows)
                    return text.getvalue()
    except (CalamineError, OSError) as error:
        raise InputError(f"cannot read it as a workbook ({error}). Save it again as .xlsx or CSV") from None
    return ""
