"""Construction of a Gaussian process from the options, and sampling of its tip values."""

from collections.abc import Mapping

import numpy as np

from sewall.core import (
    Floats,
    InputError,
    NumberList,
    RunContext,
    compute_checksums,
    create_generator,
    parse_named_numbers,
    parse_numbers,
    split_into_batches,
)
from sewall.formats import TreeLike, compute_tree_fingerprint, get_tree_path, read_tree
from sewall.traits.models.gaussian import (
    build_gaussian_tree,
    build_process,
    get_required_parameters,
    validate_parameters,
)
from sewall.traits.models.migration import MigrationProcess
from sewall.traits.models.processes import GaussianProcess
from sewall.traits.regimes import assign_clade_regimes
from sewall.traits.simulation.config import TreeConfig, validate_value_count
from sewall.traits.simulation.tree.results import TreeSimulation

_BATCH_SIZE = 64  # replicates
_DEFAULT_PARAMETERS = {"sigma2": 1.0, "root": 0.0, "optimum": 0.0}  # only the scale and the location of the trait


def simulate_on_tree(
    source: TreeLike, config: TreeConfig, rates: Mapping[str, NumberList], replicate_count: int, run: RunContext
) -> TreeSimulation:
    """Start ``run``, and simulate ``replicate_count`` replicates of ``config.model`` on the tree in ``source``.

    ``rates`` holds the parameters that were given as options of their own, such as ``alpha``. The first replicate has
    its own generator, so it does not depend on ``replicate_count``.
    """
    specified = _merge_parameters(config, rates)
    tree = assign_clade_regimes(read_tree(source, config.tree_number), config.clades)
    validate_value_count(replicate_count * len(tree.tip_names))
    model = (config.model or "bm").lower()
    by_regime = any(name.startswith("optimum_") for name in specified)
    process = build_process(tree, model, gene_flow=config.gene_flow, by_regime=by_regime)
    parameters = _resolve_parameters(process, specified)
    provenance = run.start(
        settings={
            "model": model,
            "parameters": parameters,
            "gene_flow": config.gene_flow,
            "replicates": replicate_count,
        },
        inputs=compute_checksums(get_tree_path(source)),
        content={"tree": compute_tree_fingerprint(tree)},
    )
    gaussian_tree, seed = build_gaussian_tree(process, parameters), run.seed

    def simulate_batch(batch: slice) -> Floats:
        return gaussian_tree.sample_tips(create_generator(seed, "tree", batch.start), batch.stop - batch.start)

    node_values = gaussian_tree.sample_nodes(create_generator(seed, "first"))[0]
    batch_values = run.workers.map(simulate_batch, split_into_batches(replicate_count - 1, _BATCH_SIZE))
    return TreeSimulation(
        provenance=provenance,
        process=process,
        parameters=parameters,
        gaussian_tree=gaussian_tree,
        node_values=node_values,
        values=np.vstack([node_values[gaussian_tree.tree.tips], *batch_values]),
    )


def _merge_parameters(config: TreeConfig, rates: Mapping[str, NumberList]) -> dict[str, float]:
    """Combine ``config.parameters`` with ``rates``, rejecting a parameter that has more than one value."""
    specified = parse_named_numbers("--parameters", config.parameters)
    for name, value in rates.items():
        values = parse_numbers(name, value)
        if name in specified or len(values) > 1:
            raise InputError(f"{name} has more than one value. On a tree, give it once.")
        specified[name] = values[0]
    return specified


def _resolve_parameters(process: GaussianProcess, specified: dict[str, float]) -> dict[str, float]:
    """Return the ``specified`` parameters, completed with defaults and validated for ``process``."""
    required_names = get_required_parameters(process)
    values = {name: _DEFAULT_PARAMETERS[name] for name in required_names if name in _DEFAULT_PARAMETERS} | specified
    if isinstance(process, MigrationProcess):
        values.setdefault("m0", process.default_m0)
    validate_parameters(process, values)
    return values
