"""The one pass over the genotypes, which keeps a few bytes per SNP and sample."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sewall.core import Flags, InputError, Ints, raise_if_cancelled, validate_limit
from sewall.data import LocusMatcher, Snps
from sewall.formats import reject_polyploids
from sewall.scenarios.loci.linkage import assign_tags
from sewall.scenarios.spectra.callable_mask import CallableMask
from sewall.scenarios.spectra.config import SpectrumConfig

MAX_GROUP_SIZE = 6000  # individuals; the counts of five genotype classes then fit in one int64
MAX_SNP_COUNT = 200_000_000

# The genotype classes of individuals. A pool's reads are counted in the two haploid classes.
HOMOZYGOUS_REFERENCE, HETEROZYGOUS, HOMOZYGOUS_ALTERNATE, HAPLOID_REFERENCE, HAPLOID_ALTERNATE = range(5)
CLASS_COUNT = 5
CALLED_COPIES = np.array([2, 2, 2, 1, 1])
ALTERNATE_COPIES = np.array([0, 1, 2, 0, 1])

_GENOTYPE_CODES = 3 * CALLED_COPIES + ALTERNATE_COPIES
_READ_RADIX = 2**31
_INVARIANT_SAMPLE_SIZE = 200_000  # after n times this many invariant sites, one in n + 1 is stored


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The genotype class counts of a group of individuals, or of a pool, as indices into their distinct values.

    Attributes
    ----------
    patterns
        The distinct counts, of shape (pattern, ``CLASS_COUNT``).
    indices
        The pattern of each site, of shape (site,).
    """

    patterns: Ints
    indices: Ints

    def __getitem__(self, sites: Flags | Ints | slice) -> ClassCounts:
        return ClassCounts(self.patterns, self.indices[sites])

    def __add__(self, other: ClassCounts) -> ClassCounts:
        pairs, indices = _find_distinct(self.indices.astype(np.int64) * len(other.patterns) + other.indices)
        return ClassCounts(
            self.patterns[pairs // len(other.patterns)] + other.patterns[pairs % len(other.patterns)], indices
        )

    def sum_classes(self, class_weights: Ints) -> Ints:
        """Return the sum of the class counts weighted by ``class_weights``, of shape (site,)."""
        return np.asarray((self.patterns @ class_weights).astype(np.int32)[self.indices])


@dataclass(frozen=True, kw_only=True, eq=False)
class SiteTable:
    """The SNPs that vary in the samples and, if the callable sites are counted, a sample of the invariant sites.

    Attributes
    ----------
    sequences
        The distinct pairs of chromosome and declared inheritance type, in the columns ``chrom`` and ``type``.
    sites
        A row per site. ``sequence`` is a row index of ``sequences``. ``pos`` is null if unknown, and ``starts_tag`` is
        then false if the previous site is on the same RAD tag. ``weight`` is the number of sites that the row stands
        for. ``is_snp`` and ``is_polarised`` are flags, and ``missing`` is the fraction of individuals without a call.
    groups
        The class counts of each group of individuals. In a polarised site, the alternate allele is the derived one.
    removed_counts
        Number of records that were dropped, by reason.
    record_count
        Number of records that the reader yielded.
    is_haploid
        Whether no genotype is diploid.
    """

    sequences: pl.DataFrame
    sites: pl.DataFrame
    groups: list[ClassCounts]
    removed_counts: dict[str, int]
    record_count: int
    is_haploid: bool

    def filter(self, is_retained: Flags) -> SiteTable:
        """Return the sites where ``is_retained`` is true."""
        if is_retained.all():
            return self
        return replace(self, sites=self.sites.filter(is_retained), groups=[group[is_retained] for group in self.groups])


def collect_sites(
    chunks: Iterable[Snps], groups: Sequence[Ints], is_sampled: Flags, is_outgroup: Flags, config: SpectrumConfig
) -> SiteTable:
    """Reduce consecutive ``chunks`` of a genotype file to a ``SiteTable``.

    ``groups`` holds the indices of each group's individuals; a pool is a group of its own. ``is_sampled`` and
    ``is_outgroup`` have shape (individual,).
    """
    collector = _SiteCollector(groups, is_sampled, is_outgroup, config)
    for chunk in chunks:
        raise_if_cancelled()
        collector.add_chunk(chunk)
    return collector.build_table()


class _SiteCollector:
    """The state of ``collect_sites`` between chunks. A group's class counts are the digits of one integer per site."""

    def __init__(self, groups: Sequence[Ints], is_sampled: Flags, is_outgroup: Flags, config: SpectrumConfig) -> None:
        self._groups, self._is_sampled, self._is_outgroup, self._config = groups, is_sampled, is_outgroup, config
        validate_limit("A sample", max(map(len, groups)), MAX_GROUP_SIZE, "individuals")
        self._matcher = LocusMatcher(config.excluded_patterns)
        self._mask = None if config.callable_intervals is None else CallableMask(config.callable_intervals)
        self._sequence_indices: dict[tuple[str | None, str | None], int] = {}
        self._site_frames: list[pl.DataFrame] = []
        self._keys: list[list[Ints]] = [[] for _ in groups]
        self._removed_counts: Counter[str] = Counter()
        self._record_count = self._invariant_count = self._snp_count = 0
        self._is_haploid, self._are_pools, self._source = True, False, ""

    def add_chunk(self, chunk: Snps) -> None:
        self._removed_counts.update(chunk.skipped_counts)
        self._source, self._are_pools = chunk.source, chunk.pool_sizes is not None
        if chunk.loci.is_empty():
            return
        self._record_count += len(chunk.loci)
        reject_polyploids(chunk, "the simulated individuals are diploid or haploid")
        self._is_haploid = self._is_haploid and not self._are_pools and bool(chunk.called_counts.max() < 2)
        sampled = slice(None) if self._is_sampled.all() else self._is_sampled
        called_counts = chunk.called_counts[:, sampled]
        allele_totals = chunk.allele_counts[:, sampled].sum(axis=1, dtype=np.int32)
        is_snp = (allele_totals > 0) & (allele_totals < called_counts.sum(axis=1, dtype=np.int32))
        weights = self._compute_weights(chunk, is_snp)
        is_polarised, is_alternate_ancestral = self._polarise(chunk)
        tag = pl.col("tag")
        sites = assign_tags(chunk.loci).select(
            "pos",
            sequence=self._index_sequences(chunk.loci),
            starts_tag=(tag != tag.shift()).fill_null(True),
            weight=weights,
            is_snp=is_snp,
            is_polarised=is_polarised,
            missing=(called_counts == 0).mean(axis=1, dtype=np.float32),
        )
        is_stored = weights > 0
        self._site_frames.append(sites.filter(is_stored))
        self._snp_count += int(np.count_nonzero(is_stored & is_snp))
        validate_limit(chunk.source, self._snp_count, MAX_SNP_COUNT, "SNPs")
        allele_counts, called_counts = chunk.allele_counts[is_stored], chunk.called_counts[is_stored]
        is_flipped = is_alternate_ancestral[is_stored]
        allele_counts[is_flipped] = called_counts[is_flipped] - allele_counts[is_flipped]
        for keys, members in zip(self._keys, self._groups, strict=True):
            keys.append(self._encode_classes(allele_counts[:, members], called_counts[:, members]))

    def _compute_weights(self, chunk: Snps, is_snp: Flags) -> Ints:
        """Return the number of sites that each record stands for, which is 0 if it is dropped."""
        is_retained = np.ones(len(is_snp), dtype=bool)

        def remove(reason: str, is_removed: Flags) -> None:
            self._removed_counts[reason] += int(np.count_nonzero(is_retained & is_removed))
            is_retained[is_removed] = False

        if self._config.excluded_patterns:
            remove("excluded by the study", self._matcher.match_chunk(chunk))
        if self._mask is not None:
            remove("outside the mask of callable sites", ~self._mask.contains(chunk.loci))
        invariant_indices = np.flatnonzero(is_retained & ~is_snp)
        remove("monomorphic in the samples", ~is_snp)
        weights = is_retained.astype(np.int32)
        if self._config.counts_invariant_sites:
            stride = 1 + self._invariant_count // _INVARIANT_SAMPLE_SIZE
            weights[invariant_indices[::stride]] = np.minimum(np.arange(len(invariant_indices), 0, -stride), stride)
            self._invariant_count += len(invariant_indices)
        return weights

    def _polarise(self, chunk: Snps) -> tuple[Flags, Flags]:
        """Return whether each site can be used, and whether its alternate allele is the ancestral one."""
        match self._config.ancestral_allele:
            case "AA":
                is_ancestral = chunk.loci["is_alternate_ancestral"]
                return is_ancestral.is_not_null().to_numpy(), is_ancestral.fill_null(False).to_numpy()
            case "outgroup":
                allele_totals = chunk.allele_counts[:, self._is_outgroup].sum(axis=1)
                called_totals = chunk.called_counts[:, self._is_outgroup].sum(axis=1)
                is_alternate_fixed = (allele_totals == called_totals) & (called_totals > 0)
                return is_alternate_fixed | ((allele_totals == 0) & (called_totals > 0)), is_alternate_fixed
        return np.ones(len(chunk.loci), dtype=bool), np.zeros(len(chunk.loci), dtype=bool)

    def _index_sequences(self, loci: pl.DataFrame) -> Ints:
        runs = loci.select(pl.struct("chrom", "type").rle().alias("run")).unnest("run").unnest("value")
        indices = self._sequence_indices
        run_indices = [indices.setdefault(key, len(indices)) for key in runs.select("chrom", "type").iter_rows()]
        return np.repeat(np.array(run_indices, dtype=np.int32), runs["len"].to_numpy())

    def _encode_classes(self, allele_counts: Ints, called_counts: Ints) -> Ints:
        """Return one integer per site for the counts of a group, each of shape (site, member)."""
        if self._are_pools:
            return np.asarray(
                allele_counts[:, 0].astype(np.int64) * _READ_RADIX + (called_counts - allele_counts)[:, 0]
            )
        radix = allele_counts.shape[1] + 1
        digit_values = np.zeros(_GENOTYPE_CODES.max() + 1, dtype=np.int32 if radix**CLASS_COUNT < 2**31 else np.int64)
        digit_values[_GENOTYPE_CODES] = radix ** np.arange(CLASS_COUNT)
        return np.asarray(digit_values.take(3 * called_counts + allele_counts).sum(axis=1, dtype=digit_values.dtype))

    def _decode_classes(self, chunk_keys: list[Ints], member_count: int) -> ClassCounts:
        """Decode the keys of a group, and empty the list ``chunk_keys`` to release their memory."""
        keys, indices = _find_distinct(np.concatenate(chunk_keys))
        chunk_keys.clear()
        if not self._are_pools:
            return ClassCounts(
                keys[:, None] // (member_count + 1) ** np.arange(CLASS_COUNT) % (member_count + 1), indices
            )
        patterns = np.zeros((len(keys), CLASS_COUNT), dtype=np.int64)
        patterns[:, HAPLOID_ALTERNATE], patterns[:, HAPLOID_REFERENCE] = np.divmod(keys, _READ_RADIX)
        return ClassCounts(patterns, indices)

    def build_table(self) -> SiteTable:
        self._matcher.require_all_matched(self._source)
        removed_counts = {reason: count for reason, count in self._removed_counts.items() if count}
        if not self._snp_count:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in removed_counts.items())
            hint = " Check that the mask names the chromosomes as the genotypes do." if self._mask else ""
            raise InputError(f"{self._source}: no SNP is left ({reasons}).{hint or ' Check the samples and filters.'}")
        return SiteTable(
            sequences=pl.DataFrame(list(self._sequence_indices), {"chrom": pl.String, "type": pl.String}, orient="row"),
            sites=pl.concat(self._site_frames),
            groups=[
                self._decode_classes(keys, len(members)) for keys, members in zip(self._keys, self._groups, strict=True)
            ],
            removed_counts=removed_counts,
            record_count=self._record_count,
            is_haploid=self._is_haploid,
        )


def _find_distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Return the sorted distinct ``keys``, and the index of each key among them in the smallest integer type."""
    distinct_keys = np.unique(keys)
    return distinct_keys, np.searchsorted(distinct_keys, keys).astype(np.min_scalar_type(len(distinct_keys)))
