"""Selection and exclusion of loci by name or glob pattern."""

import fnmatch
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sewall.core import Flags, InputError, parse_names, suggest_name
from sewall.data.genotypes import Genotypes
from sewall.data.snps import Snps

_MAX_SUGGESTION_COUNT = 5000
_WILDCARDS = frozenset("*?[")


def drop_loci[Markers: Genotypes | Snps](genotypes: Markers, patterns: str | Sequence[str] | None) -> Markers:
    """Remove the loci that match any of ``patterns``. A SNP also matches by the name of its chromosome."""
    if not (patterns := parse_names(patterns)):
        return genotypes
    if (is_matched := match_loci(genotypes, patterns)).all():
        raise InputError(f"{genotypes.source}: every locus is excluded. Keep at least one.")
    return select_loci(genotypes, ~is_matched)


def match_loci(genotypes: Genotypes | Snps, patterns: Sequence[str]) -> Flags:
    """Return a mask of the loci that match any of ``patterns``. A pattern without a match is an input error."""
    matcher = LocusMatcher(patterns)
    is_matched = matcher.match_chunk(genotypes)
    matcher.require_all_matched(genotypes.source)
    return is_matched


class LocusMatcher:
    """Match locus names and glob patterns against consecutive chunks of a file, tracking the unmatched patterns."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._unmatched_patterns = dict.fromkeys(patterns)
        self._recent_names: list[str] = []

    def match_chunk(self, chunk: Genotypes | Snps) -> Flags:
        """Return a mask of the matching loci of ``chunk``. A pattern that equals a locus name is taken literally."""
        if isinstance(chunk, Snps):
            labels = [chunk.loci[column].fill_null("").to_list() for column in ("name", "chrom")]
        else:
            labels = [[locus.name for locus in chunk.loci]]
        known_names, matched_names = dict.fromkeys(name for names in labels for name in names if name), set[str]()
        for pattern in self._patterns:
            is_literal = pattern in known_names or _WILDCARDS.isdisjoint(pattern)
            if matches := known_names.keys() & {pattern} if is_literal else fnmatch.filter(known_names, pattern):
                self._unmatched_patterns.pop(pattern, None)
                matched_names.update(matches)
        self._recent_names = [*self._recent_names, *known_names][-_MAX_SUGGESTION_COUNT:]
        return np.array([not matched_names.isdisjoint(names) for names in zip(*labels, strict=True)], dtype=np.bool_)

    def require_all_matched(self, source: str) -> None:
        """Raise ``InputError`` if a pattern matched no locus in any chunk of ``source``."""
        for pattern in self._unmatched_patterns:
            raise InputError(
                f"{source} has no locus '{pattern}' to exclude. {suggest_name(pattern, self._recent_names)}"
            )


def select_loci[Markers: Genotypes | Snps](genotypes: Markers, mask: Flags) -> Markers:
    """Return the genotypes at the loci for which ``mask`` is true."""
    if mask.all():
        return genotypes
    if isinstance(genotypes, Snps):
        return genotypes.take(np.flatnonzero(mask))
    loci = tuple(genotypes.loci[locus_index] for locus_index in np.flatnonzero(mask))
    return replace(genotypes, loci=loci, alleles=genotypes.alleles[:, mask])
