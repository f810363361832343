"""``sewall abc simulate``: a reference table from a user-defined simulator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sewall.abc.priors import tabulate_priors
from sewall.abc.simulation.design import build_design
from sewall.abc.simulation.results import SimulatorResult
from sewall.abc.simulation.user_model import ModelFunction, run_python_file
from sewall.abc.table.reference import build_table, resolve_row_count
from sewall.core import Cluster, InputError, PathLike, command, compute_checksum, format_count, log_message, open_run
from sewall.formats import require_file

_DESIGN_KEY = "the function or its priors"  # key of "content" in result.json; part of the stored format
_MODEL_FILE_OPTIONS = ("priors", "conditions", "derived", "observed", "vectorised", "batch_rows")


@command(excludes=["priors", "conditions", "derived", "observed", "vectorised", "batch_rows"])
def simulate(
    models: ModelFunction | Mapping[str, ModelFunction] | PathLike,
    *,
    priors: Mapping[str, str | float] | None = None,
    conditions: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    observed: Mapping[str, float] | None = None,
    vectorised: bool | None = None,
    batch_rows: int | None = None,
    rows: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    cluster: Cluster | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> SimulatorResult:
    """Build a reference table from your own simulator.

    The result can be passed to ``choose`` and ``estimate``. An interrupted run resumes from ``out``, unless the
    simulator has changed.

    Parameters
    ----------
    models
        A Python file, which is executed. It defines ``priors``, and a function ``model`` or a dictionary ``models`` of
        competing ones. A function takes parameters by the names of their priors, and ``rng``, a NumPy generator; it
        returns a dictionary of statistics. In Python, also that function or dictionary itself. A file may define any
        of the next six arguments.
    priors
        The prior distribution of each parameter, written as in a study file: ``{"mu": "uniform(0, 10)"}``.
    conditions
        Inequalities between parameters, such as ``["t1 < t2"]``.
    derived
        Expressions of the parameters by name, such as ``{"ratio": "t1 / t2"}``.
    observed
        The observed statistics by name, which are stored with the table.
    vectorised
        Call the function with arrays of parameters; it then returns arrays of statistics.
    batch_rows
        The number of rows that are simulated and saved together: by default 100, or 2,000 if vectorised.
    rows
        The number of simulated data sets, of all models together. By default 10,000 a model and 100,000 at most, or as
        many as the output directory already holds.
    threads
        The number of threads. By default one, since a function may not be thread-safe, and gains from threads only if
        it releases the GIL.
    """
    values: tuple[Any, ...] = priors, conditions, derived, observed, vectorised, batch_rows
    options = {name: value for name, value in zip(_MODEL_FILE_OPTIONS, values, strict=True) if value is not None}
    inputs = {}
    if not callable(models) and not isinstance(models, Mapping):
        inputs = {str(models): compute_checksum(require_file(Path(models)))}
        models, file_options = _load_model_file(Path(models))
        options = file_options | options
    design, notes = build_design(models, **options)
    threads = 1 if threads is None else threads
    with open_run(
        "abc simulate", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
    ) as run:
        row_count = resolve_row_count(design, rows, run)
        for note in notes:
            log_message(note)
        run.start(settings={"rows": row_count}, inputs=inputs, content={_DESIGN_KEY: design.fingerprint})
        log_message(f"Simulating {row_count:,} data sets under {format_count(len(design.models), 'model')}.")
        table = build_table(design, row_count, run)
        prior_table = tabulate_priors(model.priors for model in design.models)
        return run.publish(SimulatorResult(provenance=run.provenance, table=table, priors=prior_table, notes=notes))


def _load_model_file(path: Path) -> tuple[ModelFunction | Mapping[str, ModelFunction], dict[str, Any]]:
    """Execute a model file, and return its models and the options that it defines."""
    namespace = run_python_file(path)
    if not (models := namespace.get("models") or namespace.get("model")):
        raise InputError(f"{path} must define a function 'model', or a dictionary 'models' of competing models.")
    return models, {name: namespace[name] for name in _MODEL_FILE_OPTIONS if name in namespace}
