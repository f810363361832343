"""Readers of founder haplotypes: MimicrEE2 haplotype files and phased VCFs."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sewall.core import Bits, Flags, InputError, format_count, format_list, format_location, validate_limit
from sewall.formats import VCF_SUFFIX, open_snp_records, open_text, require_file
from sewall.forward import MAX_ALLELES, MAX_HAPLOTYPES, Founders, pack_alleles
from sewall.selection.simulation.io.records import Record, strip_comment_and_quotes

_SITE_BATCH_SIZE = 2048
_SITE_SCHEMA = {"chrom": pl.String, "pos": pl.Int64, "ref": pl.String, "allele": pl.String, "other": pl.String}
_SITE_PATTERN = re.compile(r"([^\s#]+)\s+(\S+)\s+([A-Z])\s+([ACGT])/(?!\4)([ACGT])\s+", re.IGNORECASE | re.ASCII)


class _PhasedSnp(NamedTuple):
    """One SNP's coordinates and phased alleles."""

    site: tuple[str, int, str, str, str]  # values for the columns of _SITE_SCHEMA
    has_allele: Flags  # all individuals' first haplotypes, then all second haplotypes


def read_founders(path: Path) -> tuple[Founders, list[str]]:
    """Return the founders, with all map positions 0, and notes on the records that were excluded."""
    notes: list[str] = []
    is_vcf = _is_vcf(path)
    sites, packed_alleles, haplotype_count = _pack_snps(
        path, _read_vcf_snps(path, notes) if is_vcf else _read_mimicree_snps(path, notes)
    )
    is_duplicated = sites.select("chrom", "pos").is_duplicated()
    if is_duplicated.any() and (is_duplicated.all() or not is_vcf):
        chrom, pos, *_ = sites.filter(is_duplicated).row(0)
        raise InputError(f"{path} has more than one SNP at {chrom}:{pos}. Keep one of them.")
    if is_duplicated.any():
        notes.append(f"{path.name}: left out {is_duplicated.sum():,} records that share a position with another.")
    unique_sites = sites.with_row_index().with_columns(first=pl.col("index").min().over("chrom")).filter(~is_duplicated)
    founders = Founders(
        sites=sites,
        packed_alleles=packed_alleles,
        individuals=np.arange(haplotype_count).reshape(2, -1).T,
        map_positions=np.zeros((2, len(sites))),
    )
    return founders.select_snps(unique_sites.sort("first", "pos")["index"].to_numpy()).deduplicate_haplotypes(), notes


def _is_vcf(path: Path) -> bool:
    if VCF_SUFFIX.search(require_file(path).name):
        return True
    with open_text(path) as file:
        return file.read(16) == "##fileformat=VCF"


def _pack_snps(path: Path, snps: Iterator[_PhasedSnp]) -> tuple[pl.DataFrame, Bits, int]:
    """Return the site table, the packed alleles of shape (SNP, word), and the number of haplotypes."""
    sites: list[pl.DataFrame] = []
    packed_alleles: list[Bits] = []
    snp_count = haplotype_count = 0
    for batch in itertools.batched(snps, _SITE_BATCH_SIZE, strict=False):
        snp_count, haplotype_count = snp_count + len(batch), len(batch[0].has_allele)
        validate_limit(path, haplotype_count, MAX_HAPLOTYPES, "haplotypes")
        validate_limit(path, snp_count * max(haplotype_count, 512), MAX_ALLELES, "alleles")
        sites.append(pl.DataFrame([snp.site for snp in batch], schema=_SITE_SCHEMA, orient="row"))
        packed_alleles.append(pack_alleles(np.array([snp.has_allele for snp in batch])))
    if not sites:
        raise InputError(f"{path} has no biallelic SNP with a genotype for every founder. Check the file.")
    return pl.concat(sites, rechunk=True), np.concatenate(packed_alleles), haplotype_count


def _read_mimicree_snps(path: Path, notes: list[str]) -> Iterator[_PhasedSnp]:
    """Yield the SNPs of a MimicrEE2 haplotype file, and append any warnings to ``notes``."""
    individual_count = 0
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if line.lower().startswith("#sex") and set(line.upper().split()[1:]) - {"H"}:
                notes.append(f"{path.name}: the #sex line is not used. Any sexes are drawn anew in each generation.")
            if not (text := strip_comment_and_quotes(line)):
                continue
            location = format_location(path, line_number)
            if not (match := _SITE_PATTERN.match(text)):
                raise InputError(
                    f"{location}: found '{text[:40]}', but a line of haplotypes is like "
                    "'2L 1021 G G/C GC CC GG': chromosome, position, reference base, two alleles, and genotypes."
                )
            pos = Record(location, [match[2]]).parse_integer(0, "the position", 1)
            ref, other, allele = map(str.upper, match.group(3, 4, 5))
            has_allele = _parse_genotypes(text[match.end() :].upper(), allele, other, location)
            individual_count = individual_count or len(has_allele) // 2
            if len(has_allele) != 2 * individual_count:
                raise InputError(
                    f"{location}: found {format_count(len(has_allele) // 2, 'genotype')}, but the first SNP has "
                    f"{individual_count:,}. Give every SNP a genotype for each founder."
                )
            yield _PhasedSnp((match[1], pos, ref, allele, other), has_allele)


def _parse_genotypes(genotypes: str, allele: str, other: str, location: str) -> Flags:
    """Return which haplotypes have ``allele``, first haplotypes first. A single letter denotes a homozygote."""
    has_pairs = len(genotypes) % 3 == 2 and not genotypes[2::3].strip()
    letters = (genotypes[::3] + genotypes[1::3]).encode()
    if not has_pairs or letters.translate(None, (allele + other).encode()):
        tokens = genotypes.split()
        allowed = {allele, other} | {
            first + separator + second
            for first, second in itertools.product((allele, other), repeat=2)
            for separator in ("", "|")
        }
        if invalid_token := next((token for token in tokens if token not in allowed), None):
            cause = "is unphased" if "/" in invalid_token else f"is not made of the SNP's alleles, {other} and {allele}"
            raise InputError(
                f"{location}: the genotype '{invalid_token[:12]}' {cause}. Founders must be phased and complete, "
                f"with a letter for each haplotype, as in {other}{allele}."
            )
        letters = "".join([token[0] for token in tokens] + [token[-1] for token in tokens]).encode()
    has_allele: Flags = np.frombuffer(letters, np.uint8) == ord(allele)
    return has_allele


def _read_vcf_snps(path: Path, notes: list[str]) -> Iterator[_PhasedSnp]:
    """Yield the biallelic, fully called SNPs of a VCF, and append the counts of skipped records to ``notes``."""
    skipped: Counter[str] = Counter()
    with open_snp_records(path, skipped) as (samples, records):
        for record in records:
            if (has_allele := _extract_phased_alleles(path, record, samples)) is None:
                skipped["with a missing genotype"] += 1
            else:
                ref = record.REF.upper()
                yield _PhasedSnp((record.CHROM, record.start + 1, ref, record.ALT[0].upper(), ref), has_allele)
    if skipped:
        reasons = format_list(f"{count:,} {reason}" for reason, count in skipped.items())
        notes.append(f"{path.name}: left out {format_count(skipped.total(), 'record')} ({reasons}).")


def _extract_phased_alleles(path: Path, record: Any, samples: list[str]) -> Flags | None:
    """Return which haplotypes have the ALT allele, or None if a genotype is missing.

    A haploid genotype is treated as a homozygote, which needs no phase.
    """
    location = f"{record.CHROM}:{record.start + 1}"
    if "GT" not in record.FORMAT:
        raise InputError(f"{path}: the SNP at {location} has no genotypes (GT), which founders need.")
    if (calls := record.genotype.array()).shape[1] > 3:
        raise InputError(f"{path}: the SNP at {location} has polyploid genotypes. Give haploid or diploid founders.")
    first, second, is_phased = calls[:, 0], calls[:, -2], calls[:, -1] > 0
    alleles = np.concatenate([first, np.where(second < -1, first, second)])  # htslib pads a haploid with -2
    if alleles.min() < 0 or alleles.max() > 1:
        return None
    if (is_unphased := (first != alleles[len(first) :]) & ~is_phased).any():
        raise InputError(
            f"{path}: the founder {samples[is_unphased.argmax()]} is unphased at {location} (0/1, where 0|1 or 1|0 is "
            "needed). Phase the file first, with a program such as Beagle or SHAPEIT."
        )
    has_allele: Flags = alleles == 1
    return has_allele
