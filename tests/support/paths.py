"""Locations in the repository."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
STORED_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored"
