import gc
import os

# The settings of the command line. OpenBLAS reads its variable when NumPy is imported, and subprocesses inherit it.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)

import hypothesis  # noqa: E402
import pytest  # noqa: E402
from support.builders import write_project, write_study  # noqa: E402
from support.reference_data import require_reference_directory  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    return require_reference_directory()


@pytest.fixture
def study_file(tmp_path):
    return write_study(tmp_path / "input")


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "project")
