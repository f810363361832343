"""``sewall abc choose``: scenario choice from a reference table."""

from collections.abc import Sequence

from sewall.abc.choice.config import ChoiceConfig, ChoiceMethod, GroupsLike
from sewall.abc.choice.results import ChoiceResult
from sewall.abc.choice.selection import select_scenario
from sewall.abc.limits import DEFAULT_TREE_COUNT, validate_statistic_count
from sewall.abc.table.io import ReferenceTableLike, open_source
from sewall.abc.table.observed import ObservedLike
from sewall.core import PathLike, command, open_run, to_stored_dict


@command(groups={"method": "Scenario choice", "statistics": ""}, aliases={"nearest": "--tolerance"})
def choose(
    table: ReferenceTableLike,
    *,
    observed: ObservedLike | None = None,
    method: ChoiceMethod = "network-forest",
    trees: int = DEFAULT_TREE_COUNT,
    replicates: int = 1,
    groups: GroupsLike | None = None,
    scenarios: Sequence[str] | None = None,
    nearest: float | None = None,
    pseudo_observed: int | None = None,
    statistics: Sequence[str] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> ChoiceResult:
    """Choose among the scenarios of a reference table.

    Parameters
    ----------
    table
        The output directory of a simulation, a DIYABC project's directory, or a table with a column ``scenario`` or
        ``model``, whose statistics are the numeric columns that the observed data also have. In Python, also a data
        frame, or the result of a simulation or a run.
    observed
        The observed statistics, with a row for each data set. By default, those stored in the table's directory.
        In Python, also a dictionary.
    method
        ``network-forest`` gives a calibrated probability for every scenario; ``forest`` is ABC-RF as published.
        ``lda`` (ABC-LDA), ``logistic`` and ``rejection`` use only the rows nearest to the observed data.
    trees
        The number of trees in each forest.
    replicates
        The number of independent replicates, which are reported with their mean and standard deviation.
    groups
        Groups of scenarios to compare, such as ``"single=1,2; admixed=3"``. In Python, also a dictionary.
    scenarios
        The scenarios to compare, such as ``1,3``. By default, all.
    nearest
        The number or, below 1, the fraction of rows that ``lda``, ``logistic`` and ``rejection`` accept. By default
        1 %, raised to 200 rows, and for a regression to ten for each statistic, but not above a quarter of the table.
    pseudo_observed
        The number of rows on which those three methods are tested, to estimate the prior error. By default 1,000.
    statistics
        Families, names or patterns of the statistics to use, such as ``"NAL,FST,AML_1_3.*"``. By default, all.
    """
    source = open_source(table, observed, statistics)
    validate_statistic_count(len(source.statistics))
    config = ChoiceConfig.from_options(
        source.scenarios,
        method=method,
        trees=trees,
        replicates=replicates,
        groups=groups,
        scenarios=scenarios,
        nearest=nearest,
        pseudo_observed=pseudo_observed,
    )
    with open_run("abc choose", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        run.start(
            settings=to_stored_dict(config) | source.describe_settings(),
            inputs=source.inputs,
            content=source.compute_content_fingerprints(),
        )
        return run.publish(select_scenario(source, config, run))
