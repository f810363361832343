"""The location of other programs' outputs, which are not part of the repository."""

import os
from pathlib import Path

import pytest


def require_reference_directory():
    """Return the directory of the reference data, or skip the calling test if it does not exist."""
    directory = Path(os.environ.get("SEWALL_REFERENCE", Path(__file__).parents[3] / "shared" / "reference"))
    if not directory.is_dir():
        pytest.skip(f"no reference data in {directory}; set SEWALL_REFERENCE")
    return directory
