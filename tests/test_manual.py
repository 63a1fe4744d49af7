"""Each page's examples run, in order, in an empty folder, and its links lead somewhere.

The comment `<!-- file: NAME -->` before a block writes it as that file, and `<!-- not run -->` passes over it.
A `text` block shows lines of what the examples before it print, with `...` where some are left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- (?:file: (\S+)|(not run)) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)
COMMANDS = f'python() {{ "{sys.executable}" "$@"; }}; ridgedist() {{ python -m ridgedist "$@"; }}; '


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [
        (file, language, text)
        for file, passed_over, language, text in blocks
        if file or (not passed_over and language in ("python", "console", "text"))
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    names, printed = {"__name__": "__main__"}, ""
    for file, language, text in examples(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
            printed += capsys.readouterr().out
        elif language == "text":
            assert lines(text) - {"..."} <= lines(printed), f"{text}\nis not in\n{printed}"
        else:
            for line in re.findall(r"^\$ (.*)", text, re.M):
                done = subprocess.run(["bash", "-c", COMMANDS + line], capture_output=True, text=True, timeout=300)
                assert done.returncode == 0, f"{line}\n{done.stderr}"
                printed += done.stdout + done.stderr


def lines(text):
    return {" ".join(line.split()) for line in text.splitlines() if line.strip()}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text()))
