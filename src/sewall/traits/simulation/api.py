"""The function behind ``sewall traits simulate``."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from sewall.core import (
    NumberList,
    PathLike,
    RunContext,
    command,
    open_run,
    to_stored_dict,
    validate_integer_range,
)
from sewall.formats import TreeLike
from sewall.traits.simulation.config import (
    MAX_REPLICATE_COUNT,
    MigrationMode,
    OptimaMode,
    RadiationConfig,
    TreeConfig,
    reject_non_default_options,
    validate_value_count,
)
from sewall.traits.simulation.results import RadiationResult
from sewall.traits.simulation.sampling import sample_radiation

if TYPE_CHECKING:
    from sewall.traits.simulation.tree.results import TreeSimulation

_DEFAULT_REPLICATE_COUNT = 1000


@command(inherits=["traits fit"], groups={"optima": "Without a tree", "model": "On a tree", "replicates": ""})
def simulate(
    tree: TreeLike | None = None,
    *,
    alpha: float | None = None,
    sigma2: float | None = None,
    m0: float | None = None,
    c: NumberList | None = None,
    optima: OptimaMode = RadiationConfig.optima,
    shifts: NumberList | None = None,
    approach: float | None = None,
    slopes: NumberList | None = None,
    niche_width: float | None = None,
    niche_time: float | None = None,
    migration: MigrationMode = RadiationConfig.migration,
    plateau: float = RadiationConfig.plateau,
    c_differentiation: float | None = None,
    c_spread: float = RadiationConfig.c_spread,
    threshold: float = RadiationConfig.threshold,
    epochs: int = RadiationConfig.epochs,
    start: float = RadiationConfig.start,
    start_sd: float = RadiationConfig.start_sd,
    first_optimum: float | None = None,
    steps: int = RadiationConfig.steps,
    individuals: int = RadiationConfig.individuals,
    individual_sd: float = RadiationConfig.individual_sd,
    bimodal: bool = RadiationConfig.bimodal,
    model: str | None = None,
    parameters: str | Mapping[str, float] | None = None,
    clades: str | None = None,
    gene_flow: Literal["before_split", "after_split"] = TreeConfig.gene_flow,
    tree_number: int | None = None,
    replicates: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> RadiationResult | TreeSimulation:
    """Simulate a trait as species form under selection and migration, or under any model on a tree.

    Parameters
    ----------
    tree
        A dated tree. Without one, species form epoch by epoch, each from two subpopulations.
    alpha
        The strength of selection toward the optimum, per unit of time. Without a tree, by default 0.1.
    sigma2
        The variance that drift adds per unit of time. By default 0.01, or 1 on a tree.
    m0
        The initial migration rate between the subpopulations of a new species. Without a tree, by default 0.5.
    c
        The decay rate of migration. Without a tree, by default 0.2; several values, such as ``0.2,0.5,1``, are
        assigned to the species cyclically.
    optima
        How the two optima diverge from the parent's in each epoch: ``stabilising`` optima move by ``shifts``,
        ``diverging`` optima move at ``slopes``, and ``niche_filling`` optima bisect the unoccupied trait range.
    shifts
        The displacement of each of the two optima. For stabilising optima, by default ``4,-2``.
    approach
        The exponential rate at which the optima complete their shifts. By default, shifts are instantaneous.
    slopes
        The change of each optimum per unit of time. For diverging optima, by default ``0.1,-0.05``.
    niche_width
        The half-width of the trait range that the niches fill, around the first optimum. By default 3.
    niche_time
        The time in which optima reach their niche, if migration depends on differentiation. By default, the duration
        of an epoch without differentiation.
    migration
        With ``plateau``, migration decays with time; with ``differentiation``, also with the distance between the
        optima. With ``none`` there is no migration, but epochs last as long as with ``plateau``.
    plateau
        The time for which migration does not decay with time.
    c_differentiation
        The decay rate of migration per unit of distance between the optima. By default 0.1.
    c_spread
        The standard deviation of log ``c`` among species.
    threshold
        The migration rate at which the two subpopulations become species.
    epochs
        The number of rounds of speciation, each of which doubles the subpopulations; at most 10.
    start
        The mean trait of the first species at time 0.
    start_sd
        The standard deviation of that mean among replicates.
    first_optimum
        The optimum from which those of the first species diverge. By default ``start``.
    steps
        The number of recorded time steps per epoch. The simulation is exact for any number.
    individuals
        The sample size of each subpopulation at each time of the first epoch; 0 for the true means.
    individual_sd
        The standard deviation of the trait among the individuals of a subpopulation.
    bimodal
        Draw a fraction of each sample, equal to the migration rate, from the other subpopulation.
    model
        Any model of ``traits fit``, such as ``ou`` or ``eb``. By default ``bm``.
    parameters
        The model's other parameters, such as ``optimum=2,root=0,error_variance=0.1``.
    replicates
        The number of replicates. By default 1,000, or 1 on a tree.
    """
    radiation_config = RadiationConfig(
        optima=optima,
        shifts=shifts,
        approach=approach,
        slopes=slopes,
        niche_width=niche_width,
        niche_time=niche_time,
        migration=migration,
        plateau=plateau,
        c_differentiation=c_differentiation,
        c_spread=c_spread,
        threshold=threshold,
        epochs=epochs,
        start=start,
        start_sd=start_sd,
        first_optimum=first_optimum,
        steps=steps,
        individuals=individuals,
        individual_sd=individual_sd,
        bimodal=bimodal,
    )
    tree_config = TreeConfig(
        model=model, parameters=parameters, clades=clades, gene_flow=gene_flow, tree_number=tree_number
    )
    if tree is None:
        reject_non_default_options(tree_config, "without a tree. Give one")
    else:
        reject_non_default_options(radiation_config, "on a tree. Use --model and --parameters")
    if replicates is None:
        replicates = _DEFAULT_REPLICATE_COUNT if tree is None else 1
    validate_integer_range("The number of replicates", replicates, 1, MAX_REPLICATE_COUNT)
    rate_options = {"alpha": alpha, "sigma2": sigma2, "m0": m0, "c": c}
    rates = {name: value for name, value in rate_options.items() if value is not None}
    with open_run("traits simulate", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        if tree is None:
            return run.publish(_simulate_radiation(radiation_config.resolve(rates), replicates, run))
        # Imported here because it loads Numba, which a radiation does not need.
        from sewall.traits.simulation.tree.simulator import simulate_on_tree

        return run.publish(simulate_on_tree(tree, tree_config, rates, replicates, run))


def _simulate_radiation(config: RadiationConfig, replicate_count: int, run: RunContext) -> RadiationResult:
    """Start ``run``, and simulate ``replicate_count`` replicates of the radiation that ``config`` describes."""
    validate_value_count(replicate_count * (2**config.epochs + (config.epochs + 2) * config.steps))
    provenance = run.start(settings=to_stored_dict(config) | {"replicates": replicate_count})
    radiation = config.build_radiation(run.seed)
    sample = sample_radiation(radiation, replicate_count, run)
    return RadiationResult(provenance=provenance, config=config, radiation=radiation, sample=sample, seed=run.seed)
