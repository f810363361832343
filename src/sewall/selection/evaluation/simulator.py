"""Reproducible series of simulated experiments that share their founders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sewall.core import (
    InputError,
    RunContext,
    compute_checksums,
    compute_fingerprint,
    create_generator,
    suggest_name,
    to_stored_dict,
)
from sewall.selection.simulation.config import Protocol
from sewall.selection.simulation.experiment import SimulatedExperiment, run_experiment
from sewall.selection.simulation.option_types import EXPERIMENT_DEFAULTS
from sewall.selection.simulation.options import FILE_OPTIONS, TARGETS_CONTENT_KEY, ExperimentSetup, resolve_options

MAX_SETS = 100_000


@dataclass(frozen=True, eq=False)
class ExperimentSimulator:
    """Simulates the experiment for any numbered set of targets, from the ``options`` of ``simulate`` and a seed."""

    options: Mapping[str, Any]
    setup: ExperimentSetup
    seed: int

    @staticmethod
    def from_options(options: Mapping[str, Any], seed: int) -> ExperimentSimulator:
        """Resolve any subset of the options of ``simulate``, which must leave both targets and neutral SNPs."""
        if unknown := [name for name in options if name not in EXPERIMENT_DEFAULTS]:
            raise InputError(f"There is no option '{unknown[0]}'. {suggest_name(unknown[0], EXPERIMENT_DEFAULTS)}")
        options = EXPERIMENT_DEFAULTS | dict(options)
        setup = resolve_options(options, seed)
        if not 0 < setup.protocol.targets < len(setup.founders):
            raise InputError(
                f"{setup.protocol.targets:,} of {len(setup.founders):,} SNPs are targets, but both targets and "
                "neutral SNPs are needed. Give other --targets."
            )
        return ExperimentSimulator(options, setup, seed)

    def simulate_experiment(self, protocol: Protocol, set_number: int) -> SimulatedExperiment:
        """Simulate ``protocol`` on one thread, with the seed of set ``set_number``, which counts from 1."""
        seed = int(create_generator(self.seed, "set", set_number).integers(2**62))
        return run_experiment(self.setup.founders, protocol, seed, targets=self.setup.targets)

    def start_run(self, run: RunContext, settings: Mapping[str, Any], input_paths: Sequence[object] = ()) -> None:
        """Start ``run`` with the provenance of the experiments, and the command's own settings and input paths."""
        founders, founder_config = self.setup.founders, self.setup.founder_config
        founder_data = founders.sites.write_csv(), founders.packed_alleles, founders.individuals, founders.map_positions
        run.start(
            settings={
                **to_stored_dict(self.setup.protocol),
                "generated_founders": founder_config and to_stored_dict(founder_config),
                **settings,
            },
            inputs=compute_checksums(*(self.options[name] for name in FILE_OPTIONS), *input_paths),
            content={
                "founders": compute_fingerprint(*founder_data),
                TARGETS_CONTENT_KEY: compute_fingerprint(self.setup.targets),
            },
        )
