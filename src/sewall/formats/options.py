"""The options that control how genotypes and their tables are read, shared by all commands, study files and the app."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, cast, get_args, get_origin, get_type_hints

from sewall.core import InputError, NameList, format_flag, format_list, parse_names, suggest_name

MAX_PLOIDY = 64

GenotypeFormat = Literal[
    "vcf",
    "plink",
    "ped",
    "eigenstrat",
    "sync",
    "fasta",
    "loci",
    "genepop",
    "diyabc",
    "fstat",
    "structure",
    "genalex",
    "table",
]
MarkerType = Literal["snps", "microsatellites", "sequences"]

_INTEGER_RANGES = {"ploidy": (1, MAX_PLOIDY), "leading_columns": (0, 1000), "autosomes": (1, 1000)}
_DEFAULT_INTEGER_RANGE = 0, 10**9


class FormatOptions(TypedDict, total=False):
    """Overrides of what is otherwise inferred from a genotype file.

    Parameters
    ----------
    format
        The format of the genotype file. By default, it is detected.
    markers
        The marker type of a file of numbered alleles or aligned sequences. By default, it is inferred from the file.
    ploidy
        The number of gene copies of an individual. By default, it is inferred from the file. With 1, homozygous
        diploid calls are one copy, and heterozygous ones are missing.
    missing_code
        The code of a missing allele where alleles are numbers, such as ``-9``, ``0`` or ``999``. In a STRUCTURE,
        GenAlEx or plain table, a negative code makes 0 an allele.
    leading_columns
        The number of columns before the first locus of a STRUCTURE file.
    autosomes
        The number of autosome pairs of the species, such as 19 for the mouse. PLINK numbers X, Y, XY and MT after them.
    genotypes_sheet
        The sheet of a workbook that holds the genotypes.
    """

    format: GenotypeFormat | None
    markers: MarkerType | None
    ploidy: int | None
    missing_code: str | int | None
    leading_columns: int | None
    autosomes: int | None
    genotypes_sheet: str | None


class InputOptions(FormatOptions, total=False):
    """``FormatOptions``, and the options that select individuals and read their tables.

    Parameters
    ----------
    exclude_samples
        Individuals or pools to exclude, by name or pattern, such as ``fly3,blank*``.
    exclude_sites
        Sites to exclude, by name or pattern.
    na_is_site
        Read ``NA`` as the name of a site. By default its individuals are left out, unless the sites table or the study
        has such a site.
    samples_columns
        The columns of the sample table, if their names are not recognised, such as ``sample=Voucher,site=Island``.
    samples_sheet
        The sheet of a workbook that holds the sample table.
    """

    exclude_samples: NameList | None
    exclude_sites: NameList | None
    na_is_site: bool | None
    samples_columns: str | Mapping[str, str] | None
    samples_sheet: str | None


_OPTION_TYPES = get_type_hints(InputOptions)
INPUT_OPTION_NAMES = tuple(_OPTION_TYPES)
FORMAT_OPTION_NAMES = tuple(get_type_hints(FormatOptions))


def parse_input_options(*option_sets: Mapping[str, Any]) -> InputOptions:
    """Validate and merge ``option_sets``, and return the options that are given, as JSON values.

    A later set extends a list of names, and replaces any other value.

    >>> parse_input_options({"ploidy": "4", "exclude_sites": "a,b"}, {"exclude_sites": ["c"], "format": None})
    {'ploidy': 4, 'exclude_sites': ['a', 'b', 'c']}
    """
    merged: dict[str, Any] = {}
    for name, value in (item for options in option_sets for item in options.items()):
        if name not in _OPTION_TYPES:
            raise TypeError(f"got an unexpected keyword argument '{name}'. {suggest_name(name, INPUT_OPTION_NAMES)}")
        if isinstance(value, Mapping):
            merged[name] = ";".join(f"{key}={item}" for key, item in value.items())
        elif not is_list_option(name):
            merged |= {} if value is None else {name: _parse_value(name, str(value).strip())}
        elif names := parse_names(value):
            merged[name] = [*merged.get(name, ()), *names]
    return cast(InputOptions, merged)


def is_list_option(name: str) -> bool:
    """Return whether the input option ``name`` is a list of names."""
    return bool(_OPTION_TYPES[name] == NameList | None)


def _parse_value(name: str, text: str) -> str | int:
    value_type = get_args(_OPTION_TYPES[name])[0]
    if get_origin(value_type) is Literal:
        if text.lower() in (choices := get_args(value_type)):
            return text.lower()
        expected = format_list(choices, max_count=len(choices), conjunction="or")
    elif value_type is bool:
        if text.lower() in ("true", "yes", "false", "no"):
            return text.lower() in ("true", "yes")
        expected = "true or false"
    elif value_type is int:
        minimum, maximum = _INTEGER_RANGES.get(name, _DEFAULT_INTEGER_RANGE)
        if re.fullmatch(r"[0-9]{1,10}", text) and minimum <= int(text) <= maximum:
            return int(text)
        expected = f"an integer from {minimum:,} to {maximum:,}"
    else:
        return text
    raise InputError(f"{format_flag(name)} is '{text}'. Give {expected}.")
