"""The command ``sewall selection simulate``."""

from typing import Unpack

from sewall.core import (
    PathLike,
    command,
    compute_checksums,
    compute_fingerprint,
    log_message,
    open_run,
    suggest_name,
    to_stored_dict,
)
from sewall.forward import Founders
from sewall.selection.simulation.experiment import run_experiment
from sewall.selection.simulation.option_types import EXPERIMENT_DEFAULTS, ExperimentOptions
from sewall.selection.simulation.options import FILE_OPTIONS, TARGETS_CONTENT_KEY, ExperimentSetup, resolve_options
from sewall.selection.simulation.results import SimulationResult


@command(
    groups={
        "replicates": "Lines",
        "regime": "Selection",
        "sample_every": "Sequencing",
        "snps": "Generated founders",
        "recombination_map": "Files, all but the mask in MimicrEE2's formats",
    }
)
def simulate(
    founders: PathLike | Founders | None = None,
    *,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[ExperimentOptions],
) -> SimulationResult:
    """Simulate an evolve-and-resequence experiment, from its founders to its read counts.

    Parameters
    ----------
    founders
        A MimicrEE2 haplotype file or a phased VCF. By default, founders are generated. In Python, also a
        ``sewall.forward.Founders``.
    """
    if unknown_names := [name for name in options if name not in EXPERIMENT_DEFAULTS]:
        suggestion = suggest_name(unknown_names[0], EXPERIMENT_DEFAULTS)
        raise TypeError(f"got an unexpected keyword argument '{unknown_names[0]}'. {suggestion}")
    values = {**EXPERIMENT_DEFAULTS, **options, "founders": founders}
    with open_run("selection simulate", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        setup = resolve_options(values, run.seed, run.workers)
        for note in setup.notes:
            log_message(note)
        run.start(
            settings=_build_settings(setup),
            inputs=compute_checksums(*(values[name] for name in FILE_OPTIONS)),
            content=_compute_fingerprints(setup),
        )
        experiment = run_experiment(setup.founders, setup.protocol, run.seed, run.workers, targets=setup.targets)
        return run.publish(SimulationResult(provenance=run.provenance, setup=setup, experiment=experiment))


def _build_settings(setup: ExperimentSetup) -> dict[str, object]:
    """Return the run's settings, by stored key."""
    founder_settings = None
    if setup.founder_config:
        founder_settings = to_stored_dict(setup.founder_config)
        del founder_settings["cm_per_mb"]  # the options replace the generated map, which is fingerprinted instead
    return to_stored_dict(setup.protocol) | {"generated_founders": founder_settings}


def _compute_fingerprints(setup: ExperimentSetup) -> dict[str, str]:
    """Return the fingerprints of the parsed input, by stored key."""
    founders = setup.founders
    return {
        "founders": compute_fingerprint(founders.sites.write_csv(), founders.packed_alleles, founders.individuals),
        "recombination": compute_fingerprint(founders.map_positions),
        TARGETS_CONTENT_KEY: compute_fingerprint(setup.targets),
    }
