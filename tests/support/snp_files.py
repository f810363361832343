"""Small SNP files in each format."""

import numpy as np
import polars as pl

NAMES = ["a1", "a2", "a3", "b1", "b2", "b3"]

DOSAGE = np.array([[0, 1, 2, 0, 0, 0], [1, 9, 0, 2, 2, 1], [0, 0, 0, 0, 0, 0], [2, 2, 1, 9, 1, 0], [0, 0, 1, 0, 0, 0]])

INDSEQ = "Two sites <NM=1NF> <MAF=hudson>\nIND SEX POP A A A A A\n" + "".join(
    f"{name} F {name[0].upper()} {' '.join(map(str, column))}\n" for name, column in zip(NAMES, DOSAGE.T, strict=True)
)

POOLSEQ = "Pools <MRC=2>\nPOOL POP_NAME:HAPLOID_SAMPLE_SIZE A:20 B:30\n10 5 3 9\n0 12 1 14\n7 7 0 20\n4 0 9 9\n"

CALLS = {0: "0/0", 1: "0|1", 2: "1/1", 9: "./."}


def write_vcf(path, records, names=NAMES, field="GT"):
    """Write ``records``: tuples of CHROM, POS, ID and the calls, optionally followed by REF, ALT and FILTER."""
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines += ['##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">']
    lines += ['##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">']
    lines += [f"##contig=<ID={chrom}>" for chrom in dict.fromkeys(record[0] for record in records)]
    lines += ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names])]
    for chrom, pos, name, calls, *optional_fields in records:
        ref, alt, filter_status = optional_fields or ("A", "C", "PASS")
        calls = [CALLS.get(call, call) for call in calls]
        lines.append("\t".join([chrom, str(pos), name, ref, alt, ".", filter_status, ".", field, *calls]))
    path.write_text("\n".join(lines) + "\n")
    return path


def build_unlinked_records(dosage=DOSAGE):
    return [(f"tag{index}", 5, ".", calls) for index, calls in enumerate(dosage)]


def build_snp_study(genotypes, names=NAMES, **fields):
    """Return a study in which each site, the initial of an individual's name, split from a root 500 generations ago."""
    sites = sorted({name[0].upper() for name in names})
    demes = {site: {"epochs": [{"start_size": 2000}], "ancestors": ["root"], "start_time": 500} for site in sites}
    table = pl.DataFrame({"sample": names, "site": [name[0].upper() for name in names]}).reverse()
    return {
        "genotypes": genotypes,
        "samples": table,
        "demes": demes | {"root": {"epochs": [{"start_size": 2000}]}},
        **fields,
    }
