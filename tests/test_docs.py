"""The examples in the manual and in docstrings give the output that they show."""

import doctest
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

import hmmseg
from hmmseg.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GALLERY = (ROOT / "docs/gallery.md").read_text("utf-8").split("\n## ")[1:]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(hmmseg.__path__, "hmmseg.")
    if not module.name.endswith("__main__")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page.name, str(page), 0)
    assert doctest.DocTestRunner().run(test).failed == 0
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_docstrings():
    results = [doctest.testmod(import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    named = set(re.findall(r"\.\. auto\w+:: hmmseg\.(\w+)(?:\(\))?$", text, re.MULTILINE))
    assert named == {*hmmseg.__all__, *hmmseg.io.__all__, "distributed", "estimators", "plot"}
    assert [name for name in hmmseg.__all__ if not getattr(hmmseg, name).__doc__] == []


def test_the_chapter_can_be_made(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["chapter", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/chapter.py"))
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"\x89PNG"] * 5
    assert re.findall(r"Table (\d)", capsys.readouterr().out) == list("1234")


@pytest.mark.parametrize("section", GALLERY, ids=lambda section: section.partition("\n")[0])
def test_gallery(section, data_folder, tmp_path, monkeypatch, capsys):
    """What a section quotes after its picture must be in the output of its command."""
    monkeypatch.chdir(tmp_path)
    for file in [*data_folder.glob("*/*"), ROOT / "docs/gallery/chromatin.json"]:
        (tmp_path / file.name).symlink_to(file)
    _, *arguments = re.search(r"```sh\n(.*)", section)[1].split()
    assert main(arguments) == 0
    output, quoted = (
        "".join(capsys.readouterr()),
        re.findall("`([^`-][^`]*)`", section.split("png)")[1].split("To fit")[0]),
    )
    assert quoted
    assert [text for text in quoted if text not in output] == []
    assert (tmp_path / arguments[-1]).stat().st_size > 10_000
