"""Builders of small study files, DIYABC projects and genotypes."""

import numpy as np
import polars as pl

import sewall
from sewall.data.genotypes import ABSENT, Genotypes, Locus
from sewall.data.snps import Snps, build_loci_frame

GENEPOP = """\
Three sites <NM=1NF>
ms1 <A>
ms2 <A>
ms3 <A>
cytb <M>
POP
a1 , 100102 201204 150154 <[ACGTACGTAC]>
a2 , 102104 204204 150158 <[ACGTACGTAT]>
a3 , 100106 207210 154162 <[]>
a4 , 104104 201207 000000 <[ACGTTCGTAC]>
POP
b1 , 100100 204204 150150 <[ACGTACGTAC]>
b2 , 100102 204207 150154 <[ACGTACGTAC]>
b3 , 102102 204204 154154 <[ACGTACGTAC]>
POP
c1 , 100104 201204 150158 <[ACGTACGTAT]>
c2 , 104104 201201 158158 <[ACGTACGTAC]>
c3 , 100100 204204 150154 <[ACGTACGTAT]>
"""

STUDY = """\
genotypes: flies.gen
samples: [Asia, Hawaii, California]
priors:
  size: uniform(1000, 10000)
  founders: log_uniform(2, 100)
  duration: uniform(1, 12)
  arrival: uniform(72, 84)
  share: uniform(0.1, 0.9)
conditions: [duration < arrival]
derived:
  severity: duration / founders
demes:
  Asia: {epochs: [{start_size: size}]}
  Hawaii: {ancestors: [Asia], start_time: 410, epochs: [{start_size: 20, end_time: 400}, {start_size: size}]}
  California: {start_time: arrival, epochs: [{start_size: founders, end_time: arrival - duration}, {start_size: size}]}
scenarios:
  from-asia: {California: {ancestors: [Asia]}}
  from-hawaii: {California: {ancestors: [Hawaii]}}
  admixed: {California: {ancestors: [Asia, Hawaii], proportions: [share, 1 - share]}}
"""

HEADER = """\
flies.mss
9 parameters and 1 summary statistics

2 scenarios: 7 7
scenario 1 [0.5] (5)
N N N
0 sample 1
0 sample 2
0 sample 3
t1-db varNe 3 NF
t1 merge 2 3
t2 merge 1 2
scenario 2 [0.5] (6)
N N N
0 sample 1
0 sample 2
0 sample 3
t1-db varNe 3 NF
t1 split 3 1 2 r
t2 merge 1 2

historical parameters priors (6,1)
N N UN[1000,10000,0.0,0.0]
t1 T UN[20,300,0.0,0.0]
db T UN[1,10,0.0,0.0]
NF N LU[2,100,0.0,0.0]
t2 T UN[100,1000,0.0,0.0]
r A UN[0.1,0.9,0.0,0.0]
t2>t1
DRAW UNTIL

loci description (4)
ms1 <A> [M] G1 2 40
ms2 <A> [M] G1 3 40
ms3 <A> [M] G1 4 40
cytb <M> [S] G2 10

group priors (2)
group G1 [M]
MEANMU UN[1.00E-004,1.00E-003,5.00E-004,2]
GAMMU GA[1.00E-005,1.00E-002,Mean_u,2]
MEANP UN[1.00E-001,3.00E-001,0.22,2]
GAMP GA[1.00E-002,9.00E-001,Mean_P,2]
MEANSNI LU[1.00E-008,1.00E-005,1.00E-007,2]
GAMSNI GA[1.00E-009,1.00E-004,Mean_u_SNI,2]
group G2 [S]
MEANMU UN[1.00E-6,1.00E-5,5E-9,2]
GAMMU GA[1.00E-9,1.00E-4,Mean_u,2]
MEANK1 UN[0.050,20,10,2]
GAMK1 GA[0.050,20,Mean_k1,2]
MEANK2 UN[0.050,20,10,2]
GAMK2 GA[0.050,20,Mean_k2,2]
MODEL K2P 10 2.00

group summary statistics (1)
group G1 [M] (1)
NAL 1

scenario N t1 db NF t2 r µmic_1 pmic_1 snimic_1 µseq_2 k1seq_2 NAL_1_1
"""


def write_study(directory):
    directory.mkdir()
    (directory / "flies.gen").write_text(GENEPOP, encoding="utf-8")
    (directory / "study.yaml").write_text(STUDY, encoding="utf-8")
    return directory / "study.yaml"


def write_project(directory):
    directory.mkdir()
    (directory / "flies.mss").write_text(GENEPOP, encoding="utf-8")
    (directory / "header.txt").write_text(HEADER, encoding="utf-8")
    return directory


def replace_in_file(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def build_blank_genotypes(sample_sizes, inheritances="A", *, bases=0, males_per_female=1.0):
    """Return a sampling design as monomorphic genotypes: microsatellites, or sequences of length ``bases``."""
    block_indices = np.repeat(np.arange(len(sample_sizes)), sample_sizes)
    alleles = np.full((len(block_indices), len(inheritances), 2), 0 if bases else 500, dtype=np.int16)
    alleles[:, [inheritance != "A" for inheritance in inheritances], 1] = ABSENT
    sequences = np.resize(np.arange(4, dtype=np.uint8), (1, bases)) if bases else None
    return Genotypes(
        individuals=tuple(map(str, range(len(block_indices)))),
        block_indices=block_indices,
        loci=tuple(
            Locus(name=f"L{index}", inheritance=inheritance, sequences=sequences)
            for index, inheritance in enumerate(inheritances)
        ),
        alleles=alleles,
        males_per_female=males_per_female,
    )


def build_snps(allele_counts, called_counts, block_indices, inheritance="A", **fields):
    """Return SNPs from arrays of shape (SNP, individual). The blocks are named A, B, C and so on."""
    return Snps(
        individuals=tuple(f"i{index}" for index in range(len(block_indices))),
        block_indices=np.asarray(block_indices),
        block_names=tuple("ABCDEFGH"[: max(block_indices) + 1]),
        loci=build_loci_frame(len(allele_counts), type=[inheritance] * len(allele_counts)),
        allele_counts=np.asarray(allele_counts),
        called_counts=np.broadcast_to(called_counts, np.shape(allele_counts)),
        **fields,
    )


def build_blank_snps(sample_sizes, loci, inheritance="A", **fields):
    """Return ``loci`` SNPs at frequency 0.5, so that all pass every filter."""
    block_indices = np.repeat(np.arange(len(sample_sizes)), sample_sizes)
    allele_counts = (
        np.ones(len(block_indices), dtype=np.int8) if inheritance == "A" else np.arange(len(block_indices)) % 2
    )
    return build_snps(
        np.tile(allele_counts, (loci, 1)), 2 if inheritance == "A" else 1, block_indices, inheritance, **fields
    )


def simulate_table(genotypes, demes, loci, rows, samples=None, **fields):
    """Simulate the reference table of a one-scenario study. By default, the samples are from the first demes."""
    samples = samples or list(demes)[: genotypes.block_indices.max() + 1]
    study = {"genotypes": genotypes, "samples": samples, "demes": demes, "loci": loci, **fields}
    return sewall.scenarios.simulate(study, rows=rows, seed=1).table.to_frame().cast({pl.Float32: pl.Float64})


def compute_z_score(values, expected, expected_error=0.0):
    return (np.mean(np.asarray(values)) - expected) / np.hypot(
        np.std(np.asarray(values)) / len(values) ** 0.5, expected_error
    )


def compute_observed_statistics(study, **options):
    return dict(sewall.scenarios.stats(study, **options).statistics.rows())
