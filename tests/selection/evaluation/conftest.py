import pytest

from sewall.selection.evaluation import simulator


@pytest.fixture
def experiments(monkeypatch):
    """A list to which every experiment is appended as it is simulated."""
    recorded, run_experiment = [], simulator.run_experiment

    def run_and_record(*arguments, **options):
        experiment = run_experiment(*arguments, **options)
        recorded.append(experiment)
        return experiment

    monkeypatch.setattr(simulator, "run_experiment", run_and_record)
    return recorded
