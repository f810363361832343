"""Evaluation of all tests on one simulated experiment."""

import functools
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sewall.core import Flags, Floats, Ints, create_generator
from sewall.data import TimeSeries
from sewall.selection.drift.line_sizes import DriftModel, estimate_drift
from sewall.selection.evaluation.jobs import Records
from sewall.selection.evaluation.method_benchmark.custom_scores import CustomTest
from sewall.selection.evaluation.roc import TargetRanks, sample_by_rank
from sewall.selection.evaluation.scan_adapter import (
    SINGLE_THREAD,
    find_site_indices,
    invert_selection_coefficient,
    open_simulated_counts,
    scatter_values,
)
from sewall.selection.evaluation.simulator import ExperimentSimulator
from sewall.selection.experiment import Outcome
from sewall.selection.inputs.block_store import open_block_store
from sewall.selection.inputs.io import CountDataset
from sewall.selection.methods.registry import METHODS
from sewall.selection.scan_analysis.comparisons import build_main_comparisons
from sewall.selection.scan_analysis.method_runner import MethodRunner
from sewall.selection.scan_analysis.scoring import score_comparison
from sewall.selection.simulation.config import Protocol
from sewall.selection.simulation.experiment import SimulatedExperiment

SEWALL_TEST = "sewall"
TRUTH_KEY, MEMORY_SUFFIX = "(truth)", "(memory)"  # reserved record keys

_RANKED_BY_STATISTIC = ("bbgp", "wfabc", "slattice", "clear")  # all other tests rank by p-value


class GroundTruth(NamedTuple):
    """The targets of one experiment. All arrays have shape (target,)."""

    snp_indices: Ints  # indices into the founders' SNPs
    s: Floats  # selection coefficient of the counted allele; NaN under selection on a trait
    sign: Floats  # 1 where the counted allele is favoured, otherwise -1

    @staticmethod
    def from_experiment(experiment: SimulatedExperiment) -> GroundTruth:
        truth, snp_indices = experiment.truth, experiment.truth["row"].to_numpy()
        is_counted = (truth["favoured"] == experiment.series.sites["allele"].gather(snp_indices)).to_numpy()
        s = truth["s"].to_numpy() if "s" in truth.columns else np.full(len(snp_indices), np.nan)
        return GroundTruth(
            snp_indices, np.where(is_counted, s, invert_selection_coefficient(s)), np.where(is_counted, 1.0, -1.0)
        )

    @staticmethod
    def from_record(record: Records) -> GroundTruth:
        return GroundTruth(np.array(record["snp_indices"]), np.array(record["s"]), np.array(record["sign"]))

    def to_record(self) -> Records:
        return {"snp_indices": self.snp_indices.tolist(), "s": self.s.tolist(), "sign": self.sign.tolist()}

    def build_mask(self, snp_count: int) -> Flags:
        """Return a mask of shape (snp_count,) that is true at the targets."""
        return np.isin(np.arange(snp_count), self.snp_indices)


class SnpScores(NamedTuple):
    """The output of one test. Arrays have one element per founder SNP."""

    score: Floats
    s: Floats | None
    weights: Floats  # inverse inclusion probability; 0 if the SNP was not sampled
    sampled_count: int | None = None  # None if the test was run on all SNPs

    def evaluate_accuracy(self, truth: GroundTruth) -> Records:
        """Return the targets' ranks and the errors of s as a JSON-compatible record.

        As in Vlachos et al. (2019), a missing estimate of s counts as 0.
        """
        is_neutral = ~truth.build_mask(len(self.score)) & (self.weights > 0)
        weights = self.weights[is_neutral]
        target_ranks = TargetRanks.from_scores(self.score[truth.snp_indices], self.score[is_neutral], weights)
        record: Records = {"above": target_ranks.above.tolist(), "tied": target_ranks.tied.tolist()}
        if self.s is not None and np.isfinite(truth.s).all():
            s = np.where(np.isfinite(self.s), self.s, 0)
            errors = (s[truth.snp_indices] - truth.s) * truth.sign
            record["s"] = {
                "bias_selected": float(errors.mean()),
                "square_selected": float(np.mean(errors**2)),
                "bias_neutral": float(np.average(s[is_neutral], weights=weights)),
                "square_neutral": float(np.average(s[is_neutral] ** 2, weights=weights)),
            }
        return record | {"snps": self.sampled_count or len(self.score)}


@dataclass(frozen=True, eq=False)
class BenchmarkTrial:
    """One experiment of a benchmark: a regime's protocol and one set of targets."""

    simulator: ExperimentSimulator
    protocol: Protocol
    set_number: int
    slow_snp_count: int
    custom_tests: Mapping[str, CustomTest]

    def compute_records(self, tests_by_key: Mapping[str, str], keys: Sequence[str]) -> Records:
        """Simulate the experiment, and return the ground truth and a record for each of ``keys``.

        ``tests_by_key`` maps keys to test names. A key that ends in ``MEMORY_SUFFIX`` requests the test's peak memory
        in megabytes.
        """
        start_time = time.thread_time()
        experiment = self.simulator.simulate_experiment(self.protocol, self.set_number)
        truth = GroundTruth.from_experiment(experiment)
        with open_simulated_counts(experiment.series, experiment.design, self.simulator.setup.founders.ploidy) as data:
            snp_indices = find_site_indices(experiment.series.sites, data.sites).to_numpy()
            runner = _TestRunner(self, experiment, truth, data, estimate_drift(data, SINGLE_THREAD), snp_indices)
            records: Records = {TRUTH_KEY: truth.to_record() | {"seconds": time.thread_time() - start_time}}
            for key in (key for key in keys if key != TRUTH_KEY):
                run_test = runner.prepare_test(tests_by_key[key.removesuffix(MEMORY_SUFFIX)])
                records[key] = (
                    _measure_peak_megabytes(run_test) if key.endswith(MEMORY_SUFFIX) else _run_timed(run_test, truth)
                )
        return records


def _run_timed(run_test: Callable[[], SnpScores], truth: GroundTruth) -> Records:
    """Run a test, and return its accuracy record with the CPU time of this thread in seconds."""
    start_time = time.thread_time()
    scores = run_test()
    return {"seconds": time.thread_time() - start_time} | scores.evaluate_accuracy(truth)


def _measure_peak_megabytes(run_test: Callable[[], SnpScores]) -> float:
    """Return the peak memory allocated by ``run_test``. Tracing is process-wide, so nothing else may run meanwhile."""
    run_test()  # warm-up: imports and JIT compilation
    should_stop_tracing = not tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        baseline_bytes, _ = tracemalloc.get_traced_memory()
        run_test()
        return (tracemalloc.get_traced_memory()[1] - baseline_bytes) / 1e6
    finally:
        if should_stop_tracing:
            tracemalloc.stop()


@dataclass(frozen=True, eq=False)
class _TestRunner:
    """Runs tests on one simulated experiment, and aligns their output with the founders' SNPs."""

    trial: BenchmarkTrial
    experiment: SimulatedExperiment
    truth: GroundTruth
    data: CountDataset  # excludes SNPs that are monomorphic in the reads
    drift: DriftModel
    snp_indices: Ints  # index of each SNP of ``data`` among the founders' SNPs

    def prepare_test(self, name: str) -> Callable[[], SnpScores]:
        """Return a function that runs the test ``name``, after the preparation that must not count towards its time."""
        weights = np.ones(len(self.experiment.series))
        if custom_test := self.trial.custom_tests.get(name):
            return lambda: SnpScores(
                *custom_test.compute_scores(self.experiment.series, self.experiment.design), weights
            )
        if name == SEWALL_TEST:
            return functools.partial(self._run_sewall_score, weights)
        method, data = METHODS[name], self.data
        if method.is_single_line:
            data = replace(data, line_set=replace(data.line_set, lines=data.line_set.lines[:1]))
        if not method.is_slow:
            return lambda: self._convert_outcome(name, self._run_published_test(name, data), self.snp_indices, weights)
        proxy_scores = self._run_published_test("lrt1", data)["statistic"]
        is_target = np.isin(self.snp_indices, self.truth.snp_indices)
        rng = create_generator(self.trial.simulator.seed, "subset", self.trial.set_number)
        sampled_indices, sample_weights = sample_by_rank(proxy_scores, is_target, self.trial.slow_snp_count, rng)
        weights[self.snp_indices] = 0
        weights[self.snp_indices[sampled_indices]] = sample_weights
        return functools.partial(self._run_on_subsample, name, data, sampled_indices, weights)

    def _run_sewall_score(self, weights: Floats) -> SnpScores:
        statistics = score_comparison(
            self.data, build_main_comparisons(self.data, self.drift)[0], SINGLE_THREAD, p_values=False
        )
        score, s = (
            scatter_values(len(weights), self.snp_indices, values) for values in (statistics.score, statistics.s)
        )
        return SnpScores(score, s, weights)

    def _run_on_subsample(self, name: str, data: CountDataset, sampled_indices: Ints, weights: Floats) -> SnpScores:
        """Run a slow test on the SNPs of ``data`` at ``sampled_indices``."""
        allele_counts, coverage = data.block_store.read_rows(sampled_indices)
        with open_block_store(data.block_store.column_count, None) as block_store:
            sites = block_store.write_chunks(
                [TimeSeries(sites=data.sites[sampled_indices], carried=allele_counts, coverage=coverage)]
            )
            outcome = self._run_published_test(name, replace(data, sites=sites, block_store=block_store))
        scores = self._convert_outcome(name, outcome, self.snp_indices[sampled_indices], weights)
        return scores._replace(sampled_count=len(sampled_indices))

    def _run_published_test(self, name: str, data: CountDataset) -> Outcome:
        method_runner = MethodRunner(
            dataset=data, drift=self.drift, workers=SINGLE_THREAD, seed=self.trial.simulator.seed
        )
        return method_runner.run_method(name, data.line_set.treatments[0])

    @staticmethod
    def _convert_outcome(name: str, outcome: Outcome, snp_indices: Ints, weights: Floats) -> SnpScores:
        """Convert a published test's ``outcome`` at ``snp_indices`` to scores, where higher means stronger evidence."""
        score = outcome["statistic"] if name in _RANKED_BY_STATISTIC else -outcome["log_p"]
        s = scatter_values(len(weights), snp_indices, outcome["s"]) if "s" in outcome else None
        return SnpScores(scatter_values(len(weights), snp_indices, score), s, weights)
