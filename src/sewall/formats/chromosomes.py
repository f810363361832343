"""The meaning of PLINK's chromosome numbers, which depends on the species.

With n autosome pairs, PLINK writes X, Y, XY and MT as n + 1 to n + 4, and does not record n. It is inferred from the
lack of heterozygotes: on the X in one sex, and on the Y and MT in all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sewall.core import Flags, Floats, InputError, Ints, format_list
from sewall.data import Snps, is_autosome
from sewall.formats.options import FormatOptions

ChromosomeRuns = Sequence[tuple[str | None, int]]  # name and SNP count of each run of consecutive SNPs
DosageReader = Callable[
    [Ints, Ints], Ints
]  # SNP and individual indices to dosages (SNP, individual), negative if missing

_SPECIAL_CHROMOSOMES = ("X", "Y", "XY", "MT")
_HUMAN_AUTOSOME_COUNT, _MAX_CHROMOSOME_NUMBER = 22, 99
_SAMPLED_SNP_COUNT, _SAMPLED_INDIVIDUAL_COUNT = 100, 200  # the first is per chromosome
_HAPLOID_HETEROZYGOSITY = 0.03  # relative to a diploid's, from genotyping errors and pseudo-autosomal SNPs
_MAX_INDIVIDUAL_LOG_RATIO = 3  # linked SNPs are not independent evidence
_MIN_LOG_RATIO = 7


def build_chromosome_codes(autosome_count: int) -> dict[str, str]:
    """Return the name that each of PLINK's numbers after the autosomes stands for."""
    return {str(number): name for number, name in enumerate(_SPECIAL_CHROMOSOMES, autosome_count + 1)}


HUMAN_CHROMOSOME_CODES = build_chromosome_codes(_HUMAN_AUTOSOME_COUNT)


def name_chromosomes(snps: Snps, options: FormatOptions) -> Snps:
    """Return the diploid genotypes of a whole file with PLINK's chromosome numbers resolved, and a note on that."""

    def read_dosages(snp_indices: Ints, individual_indices: Ints) -> Ints:
        cells = np.ix_(snp_indices, individual_indices)
        return np.where(snps.called_counts[cells] == 2, snps.allele_counts[cells], -1)

    runs = snps.loci["chrom"].rle().struct.unnest().select("value", "len").rows()
    codes, notes = resolve_chromosome_codes(snps, runs, read_dosages, options)
    return replace(rename_chromosomes(snps, codes), notes=(*snps.notes, *notes))


def rename_chromosomes(snps: Snps, codes: dict[str, str]) -> Snps:
    """Return ``snps`` with the chromosomes that are keys of ``codes`` renamed."""
    return replace(snps, loci=snps.loci.with_columns(pl.col("chrom").replace(codes))) if codes else snps


def resolve_chromosome_codes(
    metadata: Snps, runs: ChromosomeRuns, read_dosages: DosageReader, options: FormatOptions
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return the names of the chromosome numbers that are not autosomes, and a note on the decision."""
    names = {name for name, _ in runs if name is not None}
    numbers = {int(name) for name in names if name.isascii() and name.isdecimal() and len(name) < 10} - {0}
    if autosome_count := options.get("autosomes"):
        if max(numbers, default=0) > autosome_count + len(_SPECIAL_CHROMOSOMES):
            raise InputError(
                f"{metadata.source}: there is a chromosome {max(numbers)}, but --autosomes is {autosome_count}, so "
                f"PLINK's numbers end at {autosome_count + len(_SPECIAL_CHROMOSOMES)}. Correct --autosomes."
            )
    elif not numbers or max(numbers) > _MAX_CHROMOSOME_NUMBER or not is_autosome(pl.Series(list(names))).all():
        return {}, ()  # scaffolds, or a file that writes X as X
    else:
        autosome_count = _infer_autosome_count(metadata, runs, numbers, read_dosages)
    codes = {code: name for code, name in build_chromosome_codes(autosome_count).items() if code in names}
    remedy = "" if "autosomes" in options else " If that is wrong, give --autosomes."
    if codes:
        meanings = format_list(f"{code} is {name}" for code, name in codes.items())
        return codes, (f"With {autosome_count} autosomes, chromosome {meanings}.{remedy}",)
    return {}, (f"All numbered chromosomes are read as autosomes.{remedy}",) if len(numbers) > 1 else ()


def _infer_autosome_count(metadata: Snps, runs: ChromosomeRuns, numbers: set[int], read_dosages: DosageReader) -> int:
    """Return the likeliest count. Without clear evidence, that is 22 if the numbers end at 23 to 26, as by default."""
    last_number = max(numbers)
    individual_indices = _select_evenly(np.arange(len(metadata.individuals)), _SAMPLED_INDIVIDUAL_COUNT)
    index_ranges: dict[str | None, list[tuple[int, int]]] = {}
    for (name, snp_count), end in zip(runs, np.cumsum([count for _, count in runs]).tolist(), strict=True):
        index_ranges.setdefault(name, []).append((end - snp_count, end))
    snp_indices = {
        number: _select_evenly(np.concatenate([np.arange(*bounds) for bounds in ranges]), _SAMPLED_SNP_COUNT)
        for number in sorted(numbers)
        if (ranges := index_ranges.get(str(number)))
    }
    if not snp_indices:
        return last_number
    dosages = read_dosages(np.concatenate(list(snp_indices.values())), individual_indices)
    starts = np.cumsum([0, *map(len, snp_indices.values())])[:-1]
    log_ratios = _compute_haploid_log_ratios(dosages, starts)
    is_male = None if metadata.is_male is None else metadata.is_male[individual_indices]
    x_scores = dict(zip(snp_indices, _score_x_linkage(log_ratios, is_male).tolist(), strict=True))
    haploid_scores = dict(zip(snp_indices, log_ratios.sum(axis=1).tolist(), strict=True))
    scores = {last_number: 0.0}
    for count in range(max(last_number - len(_SPECIAL_CHROMOSOMES), 1), last_number):
        score = x_scores.get(count + 1, 0) + haploid_scores.get(count + 2, 0) + haploid_scores.get(count + 4, 0)
        # Inbreeding and linkage can make any chromosome homozygous in many individuals.
        background = max((value for number, value in x_scores.items() if number <= count), default=0)
        if count == _HUMAN_AUTOSOME_COUNT:
            scores[count] = score + _MIN_LOG_RATIO
        elif count in numbers and count + 1 in numbers:
            scores[count] = score - _MIN_LOG_RATIO - 3 * max(background, 0)
    return max(scores, key=scores.__getitem__)


def _select_evenly(indices: Ints, max_count: int) -> Ints:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), max_count)).astype(np.int64)]


def _compute_haploid_log_ratios(dosages: Ints, starts: Ints) -> Floats:
    """Return the Poisson log-likelihood ratios of one copy against two, of shape (chromosome, individual).

    The rows of ``dosages`` from ``starts[k]`` are chromosome k. An individual's expected number of heterozygous SNPs
    is that under random mating, scaled by its heterozygosity on the other chromosomes.
    """
    is_called = dosages >= 0
    frequencies = (dosages * is_called).sum(axis=1) / np.maximum(2 * is_called.sum(axis=1), 1)
    observed = np.add.reduceat(dosages == 1, starts, dtype=np.float64)
    expected = np.add.reduceat(is_called * (2 * frequencies * (1 - frequencies))[:, None], starts)
    expected *= (observed.sum(axis=0) - observed) / (expected.sum(axis=0) - expected + 1)
    log_ratios = observed * np.log(_HAPLOID_HETEROZYGOSITY) + (1 - _HAPLOID_HETEROZYGOSITY) * expected
    return np.asarray(log_ratios.clip(-_MAX_INDIVIDUAL_LOG_RATIO, _MAX_INDIVIDUAL_LOG_RATIO))


def _score_x_linkage(log_ratios: Floats, is_male: Flags | None) -> Floats:
    """Return each chromosome's log-likelihood ratio as an X: with an even sex ratio or, if higher, the stated sexes."""
    scores = np.log((1 + np.exp(log_ratios)) / 2).sum(axis=1)
    return np.asarray(scores if is_male is None else np.maximum(scores, log_ratios[:, is_male].sum(axis=1)))
