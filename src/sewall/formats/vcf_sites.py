"""Rejoining of multi-allelic sites that a VCF splits over several records, as ``bcftools norm -m-`` does."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sewall.core import Ints

SYMBOLIC_ALLELES = ("<*>", "<NON_REF>")  # placeholders that gVCFs and pileups add to ALT

_MAX_SITE_RECORD_COUNT = 256  # bounds the memory for a run of records with a dummy position


class JoinedRecord:
    """The attributes of a cyvcf2 record for a site with several alternate alleles, apart from its genotypes."""

    def __init__(self, records: list[Any]) -> None:
        self.records, first = records, records[0]
        self.CHROM, self.start, self.ID, self.INFO = first.CHROM, first.start, first.ID, first.INFO
        self.REF = max((record.REF for record in records), key=len)
        self.ALT = [allele + self.REF[len(record.REF) :] for record in records for allele in _list_alternates(record)]
        self.FILTER = next((record.FILTER for record in records if record.FILTER is not None), None)
        self.FORMAT = [name for name in first.FORMAT if all(name in record.FORMAT for record in records)]

    def join_depths(self, depths: list[Ints]) -> Ints:
        """Join the read counts of ``records``, each of shape (sample, allele), with the reference's first."""
        alternate_depths = [
            counts[:, 1 : 1 + len(_list_alternates(record))]
            for record, counts in zip(self.records, depths, strict=True)
        ]
        return np.hstack([np.max([counts[:, :1] for counts in depths], axis=0), *alternate_depths])


def join_split_sites(records: Iterable[Any]) -> Iterator[Any]:
    """Yield one record for each site: consecutive records of one position become a ``JoinedRecord``."""
    previous: Any = None
    previous_start, site_records = None, list[Any]()
    for record in records:
        start = record.start
        if start == previous_start and record.CHROM == previous.CHROM and len(site_records) < _MAX_SITE_RECORD_COUNT:
            site_records.append(previous)
        elif site_records:
            yield from _join_records([*site_records, previous])
            site_records = []
        elif previous is not None:
            yield previous
        previous, previous_start = record, start
    if previous is not None:
        yield from _join_records([*site_records, previous])


def _join_records(records: list[Any]) -> list[Any]:
    """Join records of one position, unless their alleles show that it is a dummy for unmapped SNPs."""
    if records[0].start < 0 or len({record.REF[:1].upper() for record in records}) > 1:
        return records
    variants = {(record.REF.upper(), *alleles): record for record in records if (alleles := _list_alternates(record))}
    if len(variants) > 1:
        return [JoinedRecord(list(variants.values()))]
    return [record for record in records if _list_alternates(record)] or records[:1]


def _list_alternates(record: Any) -> list[str]:
    return [allele.upper() for allele in record.ALT if allele not in SYMBOLIC_ALLELES]
