"""The command ``sewall selection benchmark``."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sewall.core import (
    Cluster,
    InputError,
    NameList,
    PathLike,
    command,
    log_message,
    open_run,
    parse_names,
    validate_choice,
    validate_integer_range,
)
from sewall.forward import Founders
from sewall.selection.evaluation.jobs import open_record_cache, read_legacy_seed
from sewall.selection.evaluation.method_benchmark.custom_scores import (
    CustomTestSpec,
    load_custom_tests,
    require_unique_names,
)
from sewall.selection.evaluation.method_benchmark.io import ScoreFiles
from sewall.selection.evaluation.method_benchmark.results import BenchmarkResult, ExperimentExport
from sewall.selection.evaluation.method_benchmark.runner import BenchmarkRunner
from sewall.selection.evaluation.method_benchmark.trials import SEWALL_TEST, TRUTH_KEY
from sewall.selection.evaluation.simulator import MAX_SETS, ExperimentSimulator
from sewall.selection.methods.registry import METHODS, PUBLISHED_METHODS, find_unmet_requirement, parse_method_names
from sewall.selection.simulation.config import Protocol, RegimeName

_PRESETS = {"paper": (100, "all"), "quick": (10, "fast")}  # the defaults of ``sets`` and ``tests``


@command(inherits=["selection simulate"], groups={"preset": "The benchmark", "regime": "Selection", "seed": ""})
def benchmark(
    founders: PathLike | Founders | None = None,
    *,
    preset: Literal["paper", "quick"] = "paper",
    sets: int | None = None,
    tests: NameList | None = None,
    slow_sets: int | None = None,
    slow_snps: int = 4000,
    own: CustomTestSpec = None,
    export: PathLike | None = None,
    scores: PathLike | None = None,
    regime: RegimeName | None = None,
    seed: int | None = None,
    cluster: Cluster | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **experiment: Any,
) -> BenchmarkResult:
    """Compare tests of selection, including your own, on simulated experiments.

    Tests are ranked by the partial area under the ROC curve, with only the selected SNPs as positives.

    Parameters
    ----------
    preset
        The protocol of Vlachos et al. (2019), with 100 sets of targets and all tests; or the same with 10 sets and
        the fast tests.
    sets
        The number of experiments per regime, each with its own targets. By default, the preset's.
    tests
        Published tests to compare with sewall's score, named as for scan, such as ``cmh,clear``; or ``all``, or
        ``fast`` for the ten closed-form tests. By default, the preset's.
    slow_sets
        The number of sets for the slow tests: lls, bbgp, wfabc, slattice and clear. By default, all sets.
    slow_snps
        The size of the weighted sample of neutral SNPs that the slow tests get, in addition to the targets.
    own
        Your own test, such as ``mine.py:score``. The function takes the counts and the design, and returns a number
        for each SNP, higher for stronger evidence. In Python, also a function, or a mapping of names to functions.
    export
        A directory to write each experiment's counts to, for another program to score.
    scores
        That program's scores: a directory with a table per experiment, or one table.
    regime
        Simulate only this regime. By default, every regime to which the other options apply.
    targets
        The number of selected SNPs, sampled at random.
    **experiment
        Any option of ``simulate`` that describes the experiment, such as ``replicates=3``.
    """
    validate_choice("preset", preset, _PRESETS)
    preset_sets, preset_tests = _PRESETS[preset]
    set_count = preset_sets if sets is None else sets
    slow_set_count = set_count if slow_sets is None else slow_sets
    validate_integer_range("The number of sets", set_count, 1, MAX_SETS)
    validate_integer_range("The number of sets for slow tests", slow_set_count, 1, MAX_SETS)
    validate_integer_range("The number of SNPs for slow tests", slow_snps, 100, 10**9)
    if export is not None and out is not None and Path(export).resolve() == Path(out).resolve():
        raise InputError(f"{export} is the output directory. Export the experiments to another directory.")

    with open_run(
        "selection benchmark", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
    ) as run:
        legacy_seed = read_legacy_seed(run)
        if scores is not None and seed is None and legacy_seed is None and run.read_seed() is None:
            raise InputError("Scores belong to exported experiments. Give the --out or the --seed of that run.")
        options = experiment | {"founders": founders, "regime": regime}
        simulator = ExperimentSimulator.from_options(options, run.resolve_seed(legacy_seed))
        setup = simulator.setup
        published_tests, test_notes = _select_runnable_tests(preset_tests if tests is None else tests, setup.protocol)
        runner = BenchmarkRunner(
            simulator=simulator,
            protocols={name: replace(setup.protocol, regime=name) for name in setup.regimes},
            set_count=set_count,
            slow_set_count=slow_set_count,
            slow_snp_count=slow_snps,
            published_tests=published_tests,
            custom_tests=load_custom_tests(own),
        )
        custom_names = [test.name for test in runner.custom_tests]
        input_paths = [test.file for test in runner.custom_tests]
        if score_files := None if scores is None else ScoreFiles.from_path(scores, list(runner.trials)):
            custom_names.append(score_files.name)
            input_paths += score_files.paths
        require_unique_names([SEWALL_TEST, *METHODS, *custom_names])
        simulator.start_run(run, runner.build_settings(custom_names), input_paths)
        notes = setup.notes + test_notes
        for note in notes:
            log_message(note)

        if export is not None:
            _export_experiments(runner, export, force=force)
        cache = open_record_cache(run)
        records = runner.run_trials(cache, run)
        test_records = list(runner.iter_test_records(records))
        if score_files:
            test_records += runner.evaluate_score_files(score_files, records)
        result = BenchmarkResult(
            provenance=run.provenance,
            setup=setup,
            protocols=runner.protocols,
            test_records=test_records,
            megabytes=runner.measure_memory(cache, run),
            simulation_seconds=float(np.median([record[TRUTH_KEY]["seconds"] for record in records.values()])),
            notes=notes,
        )
        return run.publish(result)


def _export_experiments(runner: BenchmarkRunner, directory: PathLike, *, force: bool) -> None:
    """Write the design table and each experiment's counts to ``directory``, as a run of its own."""
    simulator = runner.simulator
    with open_run("selection benchmark --export", seed=simulator.seed, threads=1, out=directory, force=force) as run:
        simulator.start_run(run, {"regime": list(runner.protocols), "sets": runner.set_count})
        run.publish(ExperimentExport(run.provenance, runner.iter_export_files()))


def _select_runnable_tests(tests: NameList, protocol: Protocol) -> tuple[list[str], list[str]]:
    """Return the published ``tests`` that can run under ``protocol``, and a note on each that cannot.

    A test that is requested by name, rather than through ``all`` or ``fast``, raises ``InputError`` if it cannot run.
    """
    if len(protocol.generations) < 2:
        raise InputError("Only one generation is sequenced, but the tests need two. Give another, such as 0,60.")
    groups = {
        "all": list(PUBLISHED_METHODS),
        "fast": [name for name, method in PUBLISHED_METHODS.items() if not method.is_slow],
    }
    tokens = [token.lower() for token in parse_names(tests)]
    explicit_names = parse_method_names([token for token in tokens if token not in groups])
    reasons = {
        name: find_unmet_requirement(name, [len(protocol.generations)] * protocol.replicates)
        for name in (*(name for token in tokens for name in groups.get(token, ())), *explicit_names)
    }
    if errors := [f"{name} {reasons[name]}" for name in explicit_names if reasons[name]]:
        raise InputError(f"The test {errors[0]}, which this design lacks. Leave it out.")
    notes = [f"Not run: {name} {reason}." for name, reason in reasons.items() if reason]
    return [name for name, reason in reasons.items() if not reason], notes
