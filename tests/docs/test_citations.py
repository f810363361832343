"""The source, the docs and the list of works name the same works."""

import ast
import re
import unicodedata

import pytest
from support.paths import REPOSITORY_ROOT

from sewall.report.citations import find_citations, read_works

SOURCE = REPOSITORY_ROOT / "src" / "sewall"
WORKS = read_works()
NAME = r"(?:El )?[A-Z][\w']+"
YEAR = r"\b(?:19|20)\d\d[a-z]?\b"
# Also a year in brackets, which is no key, so that a report would not list the work.
CITATION = re.compile(rf"{NAME}(?: and {NAME}| et al\.)? \(?{YEAR}")


@pytest.fixture(scope="module")
def cited():
    """Citations in the strings that reports are made of, and in docstrings. The commands' help is neither."""
    in_reports, in_docstrings = set(), set()
    for file in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("cli/**/*.py")):
        source = file.read_text(encoding="utf-8")
        if not re.search(YEAR, source):
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                (in_docstrings if node in docstrings else in_reports).update(CITATION.findall(node.value))
    return in_reports, in_docstrings


def test_every_citation_of_a_report_has_an_entry(cited):
    in_reports, _ = cited
    assert in_reports - WORKS.keys() == set()


def test_every_entry_is_cited_in_the_source(cited):
    assert WORKS.keys() - set.union(*cited) == set()


def test_docs_cite_exactly_the_listed_works():
    assert (
        set(CITATION.findall((REPOSITORY_ROOT / "docs" / "citations.md").read_text(encoding="utf-8"))) == WORKS.keys()
    )


def test_citation_key_matches_only_its_work():
    for key, reference in WORKS.items():
        assert find_citations(key) == [reference]
        assert reference.startswith(key.split()[0])
        assert f"({key[-4:]})" in reference


def test_works_are_unique_and_sorted():
    lines = (SOURCE / "report" / "works.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) == len(WORKS)
    assert lines == sorted(
        lines, key=lambda line: unicodedata.normalize("NFKD", line).encode("ascii", "ignore").lower()
    )
