"""Simulation of the replicates of a radiation, in parallel batches."""

from dataclasses import replace

import numpy as np

from sewall.core import RunContext, create_generator, split_into_batches
from sewall.traits.simulation.radiation import RadiationModel, RadiationSample

_BATCH_SIZE = 250  # replicates


def sample_radiation(radiation: RadiationModel, replicate_count: int, run: RunContext) -> RadiationSample:
    """Simulate ``replicate_count`` replicates. The first has its own generator, so it does not depend on the count."""
    seed, batches = run.seed, split_into_batches(replicate_count - 1, _BATCH_SIZE)

    def simulate_batch(batch_index: int) -> RadiationSample:
        batch = batches[batch_index]
        rng = create_generator(seed, "radiation", batch.start)
        return replace(radiation.simulate_replicates(rng, batch.stop - batch.start), first_replicate_paths=[])

    first_sample = radiation.simulate_replicates(create_generator(seed, "first"), 1)
    batch_samples = dict(run.map_tasks(simulate_batch, range(len(batches)), "Simulating"))
    samples = [first_sample, *(batch_samples[batch_index] for batch_index in range(len(batches)))]
    return RadiationSample(
        disparity=np.concatenate([sample.disparity for sample in samples], axis=-1),
        first_species_paths=np.concatenate([sample.first_species_paths for sample in samples], axis=-1),
        final_values=np.concatenate([sample.final_values for sample in samples], axis=-1),
        first_replicate_paths=first_sample.first_replicate_paths,
    )
