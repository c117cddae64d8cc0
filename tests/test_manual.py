"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest
import typer

import redquake
from redquake.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert [page.name for page in others if f"(docs/{page.name}" not in readme.read_text()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_an_example_and_its_options_are_documented(name):
    assert f"Example: redquake {name}" in COMMANDS[name].help
    pages = PAGES if name == "serve" else [ROOT / "docs" / "reference.md"]
    documented = {word for page in pages for word in re.findall(r"-[\w-]+", page.read_text())}
    options = {word for each in COMMANDS[name].params for word in each.opts if word[0] == "-"}
    assert options <= documented


def test_the_reference_names_all_of_the_api():
    documented = re.findall(r"`(\w+)", (ROOT / "docs" / "reference.md").read_text())
    assert set(redquake.__all__) <= set(documented)
