"""The options with which every graph command reads and filters its counts."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from sewall.core import NameList, get_option_defaults, parse_names
from sewall.formats import InputOptions, parse_input_options


class SnpFilters(TypedDict, total=False):
    """The options that select populations and SNPs, and form the blocks.

    Parameters
    ----------
    populations
        The populations to use, such as ``Han,French,Yoruba``. By default, all.
    exclude_loci
        Loci or chromosomes to exclude, by name or pattern, such as ``ms3,ms12,chrUn*``.
    block
        The number of consecutive SNPs per block. By default, the power of two that gives 100 to 199 blocks.
    maf
        The minimum minor allele frequency of a SNP, over all gene copies of the populations in use.
    min_call_rate
        The minimum fraction of individuals (for TreeMix's counts, of populations) genotyped at a SNP.
    correction
        Correct f2 for the bias of small samples.
    """

    populations: NameList | None
    exclude_loci: NameList | None
    block: int | None
    maf: Annotated[float, 0.0]
    min_call_rate: Annotated[float, 0.0]
    correction: Annotated[bool, True]


class GraphInputOptions(SnpFilters, InputOptions, total=False):
    """``SnpFilters``, and the ``InputOptions`` of genotypes."""


def parse_graph_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], InputOptions]:
    """Split ``GraphInputOptions`` into all the filters, with their defaults, and the given input options."""
    filters = {name: options.get(name, default) for name, default in get_option_defaults(SnpFilters).items()}
    filters |= {name: parse_names(filters[name]) for name in ("populations", "exclude_loci")}
    return filters, parse_input_options({name: value for name, value in options.items() if name not in filters})


def build_input_settings(options: Mapping[str, Any], block_size: int | None) -> dict[str, Any]:
    """Return ``GraphInputOptions`` as the settings of a run, with the ``block_size`` that was used."""
    filters, input_options = parse_graph_options(options)
    return {**filters, "block": block_size, **input_options}
