"""The manual's links lead somewhere, and its examples load."""

import re
from pathlib import Path

import pytest

from labd.config.document import Document, keys_of
from labd.config.lab import Lab, parse_lab
from labd.experiment.file import ExperimentFile
from labd.experiment.loading import parse_experiment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(page):
    return re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text("utf-8"))


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "plugins.md"], ids=lambda page: page.name)
def test_whole_files_and_lab_sections_load(page):
    """Experiments are for the lab of files.md. What needs other instruments, or plug-ins, is left out."""
    whole = examples(ROOT / "docs/files.md")[0]
    sections = set(keys_of(Lab)) - set(keys_of(ExperimentFile)) - {"instruments", "containers", "simulation"}
    for text in examples(page):
        keys = set() if text.startswith("-") else set(Document(text, page.name).data)
        if "procedure" in keys:
            parse_experiment(text, parse_lab(whole), page.name)
        elif keys and keys <= sections:
            parse_lab(whole + text, page.name)
