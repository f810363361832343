"""The fit of a random history's true model, which shows whether a missed event is a fault of the search."""

import math

from random_histories import define_problem

from sewall.history.candidates import (
    ANCIENT_MIGRATION,
    GROWTH,
    MIGRATION,
    PULSE,
    SECONDARY_CONTACT,
    SPLIT,
    STEP,
    Candidate,
    Event,
    create_flow,
)
from sewall.history.comparison import compute_gain, compute_score
from sewall.history.fitting import CandidateFitter
from sewall.history.moves import Proposal, list_removals
from sewall.history.parameters import (
    CHANGE_FRACTION,
    DURATION,
    FRACTION_ROLES,
    SIZE,
    Parameter,
    get_effect_parameter,
    list_parameters,
)


def get_clade(branch):
    return sum(1 << "ABCDEFGH".index(population) for population in branch)


def build_true_proposal(name):
    """Return the true candidate and values of the data set ``name``, and its gene flow in the truth's order."""
    graph, truth = define_problem(name)
    values, changes, flows = {}, [], []
    for deme in graph.demes:
        clade, first, last = get_clade(deme.name), deme.epochs[0], deme.epochs[-1]
        values |= {Parameter(SIZE, clade): first.start_size, Parameter(SPLIT, clade): deme.end_time}
        if first.start_size != last.end_size:
            changes.append(Event(GROWTH if first is last else STEP, clade, ordinal=1))
            values[Parameter(SIZE, clade, ordinal=1)] = last.end_size
            values[Parameter(DURATION, clade, ordinal=1)] = last.time_span
            values[Parameter(CHANGE_FRACTION, clade, ordinal=1)] = last.time_span / deme.time_span
    for item in (item for item in truth["events"] if "source" in item):
        source, dest = graph[item["source"]], graph[item["dest"]]
        form = MIGRATION if item["kind"] == "migration" else item["kind"]
        flow = create_flow(
            form, get_clade(source.name), get_clade(dest.name), is_symmetric=item.get("is_symmetric", False)
        )
        flows.append(flow)
        values[get_effect_parameter(flow)] = item.get("rate", item["ancestry"])
        if form in FRACTION_ROLES:
            start, end = min(source.start_time, dest.start_time), max(source.end_time, dest.end_time)
            time = item[{PULSE: "time", SECONDARY_CONTACT: "start", ANCIENT_MIGRATION: "end"}[form]]
            values[Parameter(FRACTION_ROLES[form], flow.dest, flow.source)] = (time - end) / (start - end)
    candidate = Candidate(tuple(sorted(get_clade(deme.name) for deme in graph.demes))).replace_events(
        [], changes + flows
    )
    return Proposal(candidate, values), flows


def score_true_history(name, result):
    """Return the true model's score relative to the best of ``result``, and the chi-squared gain of each gene flow."""
    spectra, best = result.study.observed.block_spectra, result.alternatives[0]
    truth, flows = build_true_proposal(name)
    fitter = CandidateFitter.from_spectra(spectra, spectra, result.config.mutation_rate)

    def fit(proposal):
        entry = fitter.fit(proposal, inflation=1, reference_deviance=math.inf, step_scale=2)
        return fitter.build_fit(proposal.candidate, entry)

    best_values = {item: best.values[result.names.format_parameter(item)] for item in list_parameters(best.candidate)}
    true_fit, best_fit = fit(truth), fit(Proposal(best.candidate, best_values))
    nested_fits = [fit(list_removals(true_fit, flow)[0]) for flow in flows]
    return {
        "true_score": compute_score(fitter.observations, true_fit, best_fit, 1),
        "flow_gains": [compute_gain(fitter.observations, true_fit, nested, 1) for nested in nested_fits],
    }
