"""Assignment of FASTA labels to individuals: descriptions after a name, and suffixes that mark two alleles."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from sewall.core import InputError
from sewall.formats.alignments.alignment import Alignment

ListedNameFinder = Callable[[Collection[str]], set[str]]  # returns those of the names that the sample table lists

_ALLELE_SUFFIX = re.compile(r"(?i)(?:[_.|/ -]?(?:allele|hap(?:lotype)?|h)[_ ]?[012ab]|[_.|/ -][012ab]|[ab])$")


def name_sequences(
    alignments: Sequence[Alignment], ploidy: int | None, find_listed_names: ListedNameFinder
) -> list[Alignment]:
    """Return ``alignments`` with each label replaced by the name of its individual."""
    labels = {label for alignment in alignments for label in alignment.labels}
    names = labels | {label.split()[0] for label in labels}
    listed_names = find_listed_names(names | set(map(_remove_allele_suffix, names)))
    return [replace(alignment, labels=_select_names(alignment, ploidy, listed_names)) for alignment in alignments]


def _select_names(alignment: Alignment, ploidy: int | None, listed_names: set[str]) -> tuple[str, ...]:
    """Return the reading of the labels that the sample table matches best, or else the one that their form shows."""
    labels = alignment.labels
    first_words = tuple(label.split()[0] for label in labels)
    names = first_words if len(set(first_words)) == len(set(labels)) else labels
    stems = tuple(map(_remove_allele_suffix, names))
    candidates = [names, labels, first_words] if ploidy == 1 else [names, labels, first_words, stems]
    best_names = max(candidates, key=lambda candidate: sum(name in listed_names for name in candidate))
    if not listed_names.isdisjoint(best_names):
        return best_names
    suffixes = {name.removeprefix(stem) for name, stem in zip(names, stems, strict=True)}
    if ploidy == 1 or len(suffixes) != 2 or "" in suffixes or not len(set(names)) == 2 * len(set(stems)) > 2:
        return names
    if ploidy is None:
        first, second = [name for name, stem in zip(names, stems, strict=True) if stem == stems[0]][:2]
        raise InputError(
            f"{alignment.location}: {first} and {second} could be two individuals, or the two alleles of {stems[0]}. "
            "Give --ploidy 1 or --ploidy 2, or a sample table that names the individuals."
        )
    return stems


def _remove_allele_suffix(name: str) -> str:
    return _ALLELE_SUFFIX.sub("", name) or name
