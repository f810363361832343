"""Writing of demo input files."""

import pytest

from sewall.core import InputError
from sewall.demo.io import write_demo_files


@pytest.fixture
def edited_study(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("edited")
    return path


def test_write_demo_files_refuses_to_replace_edited_file(edited_study):
    with pytest.raises(InputError, match="not the demo's own file"):
        write_demo_files({edited_study.with_name("flies.gen"): "new", edited_study: "original"}, force=False)
    assert [path.read_text() for path in edited_study.parent.iterdir()] == ["edited"]


def test_write_demo_files_backs_up_edited_file_once_with_force(edited_study):
    for _ in range(2):
        write_demo_files({edited_study: "original"}, force=True)
    contents = {path.name: path.read_text() for path in edited_study.parent.iterdir()}
    assert contents == {"study.yaml": "original", "study-edited-1.yaml": "edited"}
