"""The README's report is real, and every link in the manual leads somewhere."""

import re
import textwrap

import pytest

from support import ROOT, tilesim

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_report_is_what_the_command_prints():
    [(words, report)] = re.findall(
        r"^    \$ tilesim (.*)\n((?:    .*\n)+)", PAGES[0].read_text(), re.MULTILINE
    )
    done = tilesim(*words.split(), cwd=ROOT)
    assert (done.returncode, done.stderr.partition("Traceback")[0]) == (1, textwrap.dedent(report))


def test_the_guides_report_of_rounding_is_what_the_command_prints():
    guide = (ROOT / "docs" / "mismatches.md").read_text()
    [(words, report)] = re.findall(
        r"^\$ tilesim (.*--matmul)\n([^`]*(?:`[^`]+`[^`]*)*)```", guide, re.MULTILINE
    )
    printed = tilesim(*words.split(), cwd=ROOT).stderr.partition("Traceback")[0]
    last_bits = re.compile(r"in float64, by \S+")  # they depend on PyTorch's BLAS
    assert last_bits.sub("", printed) == last_bits.sub("", report)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
