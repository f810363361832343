"""The examples of the tutorial on scenarios, as written."""

from support.doc_examples import assert_scenario_tutorial_chooses_true_scenario


def test_scenario_tutorial_chooses_true_scenario(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert_scenario_tutorial_chooses_true_scenario(capsys)
