"""The style that all plots share, and saving them. Nothing here touches pyplot.

with style():
    figure = new_figure(6, 4)
    figure.add_subplot().plot(x, y, label=label(name), **look(0))
save(figure, "plot.pdf")
"""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from ridgedist.errors import InputError
from ridgedist.report import escape
from ridgedist.report.files import write

# Okabe and Ito's palette, with a wine in place of the yellow that vanishes on white.
COLOURS = ("#000000", "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#882255")
# For a study of more estimators than that: from Tol's palettes.
_FURTHER_COLOURS = ("#332288", "#999933", "#44AA99", "#AA4499", "#117733", "#997700")
_MARKERS = "os^DvPX<>p*"
_DASHES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2)), (0, (2.5, 1.2)))

DPI = 300  # of a PNG, and of the crowded parts of other formats

_FONT = "DejaVu Sans"  # it comes with matplotlib
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 8.5,
    "text.usetex": False,
    "text.parse_math": True,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.titlesize": 10,
    "figure.labelsize": 9,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "svg.hashsalt": "ridgedist",  # the same results give the same file
}


def style() -> AbstractContextManager[None]:
    return mpl.rc_context(_STYLE)


def new_figure(width: float, height: float) -> Figure:
    """In inches. Make it and draw on it inside `style()`."""
    return Figure(figsize=(width, height), layout="constrained")


def look(i: int) -> dict[str, Any]:
    """The i-th line's colour, marker and dashes. Any one of them tells it from its neighbours."""
    return {
        "color": COLOURS[i % len(COLOURS)],
        "marker": _MARKERS[i % len(_MARKERS)],
        "linestyle": _DASHES[i % len(_DASHES)],
    }


def looks(study: Mapping[str, Any], names: Sequence[str]) -> list[dict[str, Any]]:
    """Each estimator's look. It depends on the study's list alone, so every figure of the study agrees.

    Only the baseline is black, and no two of the first 144 estimators have both colour and marker in common.
    """
    listed = study.get("estimators", names)
    own = study.get("define", ()) if len(listed) > len(COLOURS) else ()  # a figure names these first
    first = [study["baseline"]] if "baseline" in study else []
    places = {name: i for i, name in enumerate(dict.fromkeys([*first, *own, *listed, *names]))}
    colours = COLOURS[1:] + _FURTHER_COLOURS
    return [
        look(i) | {"color": colours[(i - 1) % len(colours)]} if i else look(0) for i in map(places.__getitem__, names)
    ]


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont(_FONT)).get_charmap())


def label(text: str, most: int = 60) -> str:
    """Users' text as matplotlib will draw it: not as mathematics, and with no empty boxes."""
    text = "".join(c if ord(c) in _glyphs() else f"[U+{ord(c):04X}]" for c in escape.plain(text))
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    # A legend leaves out a label that starts with an underscore.
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def folded_label(text: str, width: int, lines: int = 3) -> str:
    """On several lines, broken where the name of a swept model has a joint."""
    found = [""]
    for word in _pieces(text, width):
        found[-1:] = [found[-1] + word] if len((found[-1] + word).rstrip()) <= width else [found[-1], word]
    if len(found) > lines:  # names that are alike tend to differ at the end
        found[lines - 1 :] = ["…" + "".join(found[lines - 1 :])[1 - width :]]
    return "\n".join(label(line.strip(), 200) for line in found)


def _pieces(text: str, width: int, joints: Sequence[str] = (", ", "[ (]", "[=-]", ".")) -> Iterator[str]:
    """Each is split at the first kind of joint that makes it fit."""
    for piece in re.split(f"(?<={joints[0]})", text):
        if len(piece.rstrip()) <= width or len(joints) == 1:
            yield piece
        else:
            yield from _pieces(piece, width, joints[1:])


def image_format(path: str | os.PathLike[str]) -> str:
    format = Path(path).suffix.lower().lstrip(".")
    if format not in _UNDATED:
        raise InputError(f"{path}: the name of a plot must end in .pdf, .svg or .png")
    return format


def encode(figure: Figure, format: str, dpi: int = DPI) -> bytes:
    file = io.BytesIO()
    with style():
        figure.savefig(file, format=format, dpi=dpi, metadata=_UNDATED[format])
    return file.getvalue()


def save(figure: Figure, path: str | os.PathLike[str], dpi: int = DPI) -> None:
    """To PDF, SVG or PNG, by the file's ending."""
    write(path, encode(figure, image_format(path), dpi))
