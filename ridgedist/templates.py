"""The files that `ridgedist init` writes: a study to start from, the shipped experiments and the cluster files."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ridgedist.errors import InputError, unknown

STARTER = "study.toml"


def shipped() -> dict[str, Path]:
    """By file name. A wheel carries the two folders inside the package; a checkout has them beside it."""
    package = Path(__file__).parent
    root = package / "shipped" if (package / "shipped").is_dir() else package.parent
    paths = (path for folder in ("experiments", "cluster") for path in sorted((root / folder).glob("[!.]*")))
    return {path.name: path for path in paths if path.is_file()}


def write_template(target: Path, template: str | None = None) -> list[Path]:
    """Write `template`, else the shipped file of the target's name, else the starter. Return the files written.

    The shipped files that a study names, such as its Python code, go beside it. Either all are written, or none.
    """
    files = shipped()
    names = {Path(name).stem: name for name in sorted(files, key=lambda name: name.endswith(".toml"))}
    names |= {name: name for name in files}
    if template is not None and template.lower() not in names:
        raise unknown("template", template, names)
    if template is None and target.name.lower() not in names and target.suffix.lower() != ".toml":
        raise InputError(f"{unknown('template', target.name, names)}\nFor a new study, end the name in .toml")
    source = files[names.get((template or target.name).lower(), STARTER)]
    target = target if target.suffix else target.with_name(target.name + source.suffix)
    copies = {target: source.read_bytes()}
    for name in _needed_by(source):
        if name in files and not _is_copy(target.with_name(name), files[name]):
            copies[target.with_name(name)] = files[name].read_bytes()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            for path, content in copies.items():
                path.touch(exist_ok=False)
                on_failure.callback(path.unlink)
                path.write_bytes(content)
            on_failure.pop_all()
    except FileExistsError as error:
        advice = "Give another name" if error.filename == str(target) else "Move it, or give another folder"
        raise InputError(f"{error.filename} exists, and is left as it is. {advice}") from None
    except OSError as error:
        raise InputError(f"{target}: cannot write it ({error.strerror}). Give another path") from None
    return list(copies)


def _needed_by(source: Path) -> list[str]:
    """Every text in a TOML file that may name another file, as "data.csv" and "rules.py:mine" do."""
    return list(_texts(tomllib.loads(source.read_text(encoding="utf-8")))) if source.suffix == ".toml" else []


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value.partition(":")[0]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _is_copy(path: Path, source: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and path.read_bytes() == source.read_bytes()
