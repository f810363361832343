"""The function behind ``sewall traits series``."""

from collections.abc import Mapping, Sequence

from sewall.core import InputError, PathLike, command, compute_checksums, compute_fingerprint, open_run, parse_names
from sewall.formats import TableLike
from sewall.traits.time_series.analysis import analyse_series
from sewall.traits.time_series.config import Method, SeriesConfig
from sewall.traits.time_series.diagnostics import describe_insufficient_data
from sewall.traits.time_series.estimators import compute_moment_estimates
from sewall.traits.time_series.io import log_transform_records, read_series_records, select_time_range
from sewall.traits.time_series.migrants import estimate_migrants
from sewall.traits.time_series.results import SeriesResult
from sewall.traits.time_series.sample_means import Pooling, build_samples

_LINEAR_OPTIMA_NOTE = (
    "The optima are linear in time, since constant ones fit far worse. To hold them constant, give --optima constant."
)


@command(inherits=["traits fit"])
def series(
    table: TableLike,
    *,
    trait: str | None = None,
    log: bool = False,
    sheet: str | None = None,
    time: str | None = None,
    population_column: str | None = None,
    populations: str | Sequence[str] | None = None,
    method: Method = "likelihood",
    optima: str | float | Mapping[str, float] | None = None,
    m0: float | None = None,
    plateau: float = 0.0,
    start_time: float | None = None,
    start: float | None = None,
    standard_error: str | None = None,
    measurement_error: bool | None = None,
    pool_variances: Pooling = "auto",
    from_time: float | None = None,
    to_time: float | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> SeriesResult:
    """Estimate selection and migration from a trait sampled through time.

    Parameters
    ----------
    table
        Samples of one or two populations over time, in long or wide format: individuals, or means, optionally with
        ``se``, or with ``n`` and ``variance`` or ``sd``.
    log
        Take the natural logarithm of the trait, and of known optima and ``start``, which are in the table's unit.
    time
        The column of times, if its name is not recognised. One named ``age``, or in ``Ma`` or ``years BP``, counts back
        from the present.
    population_column
        The column of populations, if its name is not recognised.
    populations
        The one or two populations to analyse, such as ``lake,stream``. By default, all.
    method
        ``likelihood`` is exact, and needs no known optima. ``paper`` gives the moment estimators of Duchen et al.,
        which need them. ``bimodal`` counts migrants as a second mode among individuals, and analyses the main mode.
    optima
        ``constant`` or ``linear`` to estimate the optima, or their known values, such as ``lake=10,stream=2``. By
        default the table's column ``optimum``, or else constant, unless the data need linear ones.
    m0
        The initial migration rate, per unit of the table's time; 0 for none. By default it is estimated.
    plateau
        The time for which migration stays at that rate before it decays.
    start_time
        The time at which the populations had a common mean, if known. By default each has its own initial mean.
    start
        That common mean, if known.
    standard_error
        The column of each mean's standard error, if its name is not recognised.
    measurement_error
        Estimate an error variance in addition to the table's standard errors. By default, only if it has none.
    pool_variances
        Whether all samples get the pooled variance. ``auto`` pools all if Bartlett's test finds them equal, and
        otherwise only samples of under five individuals or with no variation.
    from_time
        Exclude the samples before this time.
    to_time
        Exclude the samples after this time.
    """
    config = SeriesConfig(
        method=method,
        m0=m0,
        plateau=plateau,
        start_time=start_time,
        start=start,
        measurement_error=measurement_error,
        pool_variances=pool_variances,
        from_time=from_time,
        to_time=to_time,
        log=log,
        optima=optima,
    )
    population_names = parse_names(populations)
    records = read_series_records(
        table,
        sheet=sheet,
        time=time,
        population=population_column,
        trait=trait,
        standard_error=standard_error,
        populations=population_names,
        require_time=method != "bimodal",
    )
    records = select_time_range(records, from_time, to_time)
    if log:
        records = log_transform_records(records)
    content = {"samples": compute_fingerprint(records.rows.drop("line").to_dict(as_series=False), records.populations)}
    migrants, records = estimate_migrants(records) if method == "bimodal" else (None, records)
    samples, pooling_notes = build_samples(records, pool_variances)
    model = config.build_model(records, samples, is_ordered=bool(population_names))
    notes = [*records.notes, *pooling_notes]
    needs_likelihood = method != "paper"
    if problem := describe_insufficient_data(records.source, model, needs_likelihood=needs_likelihood):
        if migrants is None:
            raise InputError(problem)
        notes.append("There are too few samples to estimate selection.")
    moment_estimates = compute_moment_estimates(model, is_required=not needs_likelihood)
    with open_run("traits series", threads=threads, out=out, force=force, report=report) as run:
        provenance = run.start(
            settings=config.to_settings(), inputs=compute_checksums(table), content=content, is_random=False
        )
        is_fitted = needs_likelihood and not problem
        analysis = analyse_series(model, run.workers, may_add_trends=optima is None) if is_fitted else None
        if analysis and analysis.model.has_trends != model.has_trends:
            model = analysis.model
            notes.append(_LINEAR_OPTIMA_NOTE)
        result = SeriesResult(
            provenance=provenance,
            records=records,
            model=model,
            analysis=analysis,
            moment_estimates=moment_estimates,
            migrants=migrants,
            notes=notes,
        )
        return run.publish(result)
