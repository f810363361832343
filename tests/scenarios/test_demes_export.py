"""Export of histories as Demes models."""

import copy

import demes
import numpy as np
import polars as pl
import pytest
import yaml
from scipy import integrate, special
from support.builders import build_blank_snps, replace_in_file
from support.histories import HISTORIES, simulate_snp_counts

from sewall.coalescent.schedule import SET_GROWTH, SET_SIZE, build_schedule
from sewall.scenarios import read_study
from sewall.scenarios.demes_document import format_yaml
from sewall.scenarios.demes_export import build_demes_graph

pytestmark = pytest.mark.filterwarnings("ignore:Multiple pulses")


def export_to_demes(study, scenario, values):
    return demes.loads(format_yaml(build_demes_graph(scenario.history, values, study.samples, "A test")))


@pytest.mark.parametrize("name", HISTORIES)
def test_demes_history_round_trips(name):
    history = copy.deepcopy(HISTORIES[name])
    study = read_study({"genotypes": build_blank_snps([3, 2, 2], 5), **history})
    graph = export_to_demes(study, study.scenarios[0], {})
    history["demes"] = [{"name": deme, **deme_fields} for deme, deme_fields in history["demes"].items()]
    graph.assert_close(demes.Builder.fromdict({"time_units": "generations", **history}).resolve())
    reexported = {field: value for field, value in graph.asdict_simplified().items() if field in history}
    assert simulate_snp_counts(build_blank_snps([3, 2, 2], 5), reexported).shape == (1, 5, 3)


def test_demes_model_in_years_with_defaults_round_trips():
    model = """
    time_units: years
    generation_time: 25
    doi: [none]
    defaults: {epoch: {start_size: 900, selfing_rate: 0}, migration: {rate: 0.001}}
    demes:
      - {name: root, epochs: [{end_time: 50000}]}
      - {name: A, ancestors: [root]}
      - {name: B, ancestors: [root], defaults: {epoch: {start_size: 50}}, epochs: [{end_size: 400}]}
      - {name: C, ancestors: [A], start_time: 2500}
    migrations: [{demes: [A, B], end_time: 250}]
    pulses: [{sources: [A, B], dest: C, time: 500, proportions: [0.25, 0.75]}]
    """
    study = read_study({"genotypes": build_blank_snps([3, 2, 2], 5), **yaml.safe_load(model)})
    export_to_demes(study, study.scenarios[0], {}).assert_close(demes.loads(model).in_generations())


def test_export_handles_numeric_names_and_inexact_proportions():
    names = ["08", "1e3", "C", "D"]
    history = {name: {"epochs": [{"start_size": 90}], "ancestors": ["C"], "start_time": 99} for name in names}
    history["C"] = {"epochs": [{"start_size": 90}]}
    pulses = [
        {"sources": names[:3], "dest": "D", "time": 9, "proportions": ["1/6", "1/6", "2/3"]},
        {"sources": names[:2], "dest": "C", "time": 5, "proportions": [0.4, 0]},
    ]
    study = read_study(
        {"genotypes": build_blank_snps([2] * 4, 5), "samples": names, "demes": history, "pulses": pulses}
    )
    graph = export_to_demes(study, study.scenarios[0], {})
    assert [(pulse.sources, sum(pulse.proportions)) for pulse in graph.pulses] == [
        (["_08", "_1e3", "C"], pytest.approx(1)),
        (["_08"], 0.4),
    ]
    assert graph["_08"].description == "08"


def test_export_is_valid_with_tied_and_negative_times(project):
    replace_in_file(project / "header.txt", "t1 T UN[20,300", "t1 T UN[0,4")
    replace_in_file(project / "header.txt", "t2 T UN[100,1000", "t2 T UN[0,6")
    replace_in_file(project / "header.txt", "t2>t1", "t2>=t1")
    study = read_study(project)
    for scenario in study.scenarios:
        for values in pl.DataFrame(scenario.priors.sample(np.random.default_rng(1), 60)).to_dicts():
            third = export_to_demes(study, scenario, values)["population_3"]
            assert third.start_time == pytest.approx(values["t1"], abs=0.01)
            assert third.size_at(0) == (values["NF"] if values["db"] >= values["t1"] else values["N"])
            assert third.proportions == pytest.approx([values["r"], 1 - values["r"]] if "r" in values else [1])


@pytest.mark.parametrize("males_per_female", [1, 0.1])
def test_exported_size_is_effective_size(males_per_female):
    """Wright's effective size of m males and f females is 4mf / (m + f)."""
    study = read_study({"genotypes": build_blank_snps([3], 5), "demes": {"A": {"epochs": [{"start_size": 1100}]}}})
    graph = build_demes_graph(study.scenarios[0].history, {}, study.samples, "A", males_per_female=males_per_female)
    female_count = 1100 / (1 + males_per_female)
    expected_size = 4 * female_count * (1100 - female_count) / 1100
    assert demes.loads(format_yaml(graph))["A"].size_at(0) == pytest.approx(expected_size)


@pytest.mark.parametrize(("start_size", "end_size"), [(50, 1000), (20_000, 200), (300, 300)])
@pytest.mark.parametrize("size_function", ["linear", "exponential"])
def test_size_function_round_trips_and_sets_coalescence_rate(size_function, start_size, end_size):
    epoch = {"start_size": start_size, "end_size": end_size, "size_function": size_function}
    history = {"demes": {"A": {"epochs": [{"start_size": 77, "end_time": 400}, epoch]}}}
    study = read_study({"genotypes": build_blank_snps([3], 5), **history})
    deme = export_to_demes(study, study.scenarios[0], {})["A"]
    assert deme.epochs[1].size_function == (size_function if start_size != end_size else "constant")
    schedule = build_schedule(study.scenarios[0].history, {}, 1)
    size, rate, time, integral = schedule.sizes[0, 0], 0, 0, 0
    for step in schedule.order[0]:
        duration, time = schedule.time[0, step] - time, schedule.time[0, step]
        integral += duration * special.exprel(rate * duration) / size
        size *= np.exp(-rate * duration)
        if schedule.action[step] == SET_SIZE:
            size, rate = schedule.value[0, step], 0
        elif schedule.action[step] == SET_GROWTH:
            rate = schedule.value[0, step]
        assert integral == pytest.approx(integrate.quad(lambda age: 1 / deme.size_at(age), 0, time)[0])
    assert (size, rate, time) == (77, 0, 400)
