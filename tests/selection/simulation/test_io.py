"""The input files of ``selection simulate``."""

import functools
import gzip

import numpy as np
import pytest
from support.simulation_files import HAPLOTYPES, simulate_from_text

from sewall.core import InputError
from sewall.forward import GaussianFitness
from sewall.selection.simulation.io.founders import read_founders

GENOTYPES = [[[0, 1], [1, 1], [0, 0]], [[0, 0], [1, 0], [0, 1]], [[0, 1], [0, 0], [1, 0]]]
VCF = """##fileformat=VCFv4.2
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT ann bob cy
2L 100 . A T . . . GT 0|1 1/1 0
2L 150 . A TT . . . GT 0|1 1|1 0|0
2L 200 . A T . . . GT 0|1 .|. 0|0
2L 250 . A T . . . GT 0|1 0|0 0|0
2L 250 . A C . . . GT 0|0 0|1 0|0
2L 300 . C G . . . GT 0|0 1|0 0|1
X 50 . G A . . . GT 0|1 0|0 1|0
""".replace(" ", "\t")


@pytest.fixture
def simulate(tmp_path):
    return functools.partial(simulate_from_text, tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain", HAPLOTYPES.encode()),
        ("compressed.gz", gzip.compress(HAPLOTYPES.replace(" ", "\t").encode())),
        ("windows", f"#sex M F M\n\n{HAPLOTYPES}".replace("\n", " \r\n").encode("utf-16")),
        ("hand-written", b"2L  300 n c/g  c g|c cg # second\nX 50 G G/A GA G AG\n 2L 100 A A/T AT T A"),
        ("from-r", HAPLOTYPES.replace("100", "1e+02").replace("2L", '"2L"').replace("GA GG AG", '"GA GG AG"').encode()),
        ("phased.vcf", VCF.encode()),
        ("phased.txt", VCF.encode()),
    ],
)
def test_read_founders_accepts_every_format_variant(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    founders, notes = read_founders(tmp_path / name)
    assert founders.sites.drop("ref").rows() == [("2L", 100, "T", "A"), ("2L", 300, "G", "C"), ("X", 50, "A", "G")]
    assert founders.unpack_alleles()[:, founders.individuals].tolist() == GENOTYPES
    assert len(notes) == {"windows": 1, "phased.vcf": 1, "phased.txt": 1}.get(name, 0)
    if name.startswith("phased"):  # the two records at one position are one multi-allelic site
        assert "2 not a SNP with two alleles and 1 with a missing genotype" in notes[0]


def test_inbred_lines_are_deduplicated_and_can_be_haploid(simulate):
    result = simulate("2L 100 A A/T A T T\n2L 200 A A/C AA AA CC\n", haploid=True, exact_counts=True, targets=0)
    assert result.setup.founders.unpack_alleles().tolist() == [[0, 1, 1], [0, 0, 1]]
    assert (result.counts.carried[:, 0].tolist(), result.counts.coverage[0, 0]) == ([2, 1], 3)


@pytest.mark.parametrize(
    ("text", "options", "female_morgans", "male_morgans"),
    [
        ("[cM/Mb]\n2L:200..400 50\n2L:0..150 100\nX:0..99 0\n", {}, 1e-4, 1e-4),
        ("[cM/Mb];\n2L:200..400;50\n2L:0..150;100\nX:0..99;0\n", {}, 1e-4, 1e-4),
        ("2L,200,400,50\n2L,0,150,100\nX,0,99,0\n", {}, 1e-4, 1e-4),
        ("1\t0\n151\t100\n251\t20\n", {"founders": HAPLOTYPES.partition("X")[0]}, 1.098e-4, 1.098e-4),
        ("[rf]\n2L:1e+02..300 0.25\nX:0..99 0\n", {}, np.log(2) / 2, np.log(2) / 2),
        ("[lambda]\n2L:0..400 0 2 1\nX:0..99 0\n", {}, 0.5, 0.5),
        ("[lambda]\n2L:0..400 0 2 1\nX:0..99 0\n", {"sexes": "M = 0.5\nf=0.5\n", "population_size": 20}, 1, 0),
    ],
)
def test_recombination_map_is_converted_to_morgans(simulate, text, options, female_morgans, male_morgans):
    map_positions = simulate(recombination_map=text, **options).setup.founders.map_positions
    assert map_positions[:, 1] - map_positions[:, 0] == pytest.approx([female_morgans, male_morgans])


def test_mask_excludes_start_and_includes_end(simulate):
    result = simulate(mask="track name=repeats\n2L\t100\t300\tLINE\n2L 120 130\nY 0 99\n")
    assert result.counts.sites["pos"].to_list() == [100, 50]


def test_selected_loci_preserve_alleles_and_coefficients(simulate):
    columns = ["pos", "favoured", "s", "h"]
    sweep_truth = simulate(selected_loci="[s]\nX 50 A/G -0.1 1\n2L 100 a/t 0.2 0.25\n").truth
    assert sweep_truth[columns].rows() == [(100, "T", 0.2, 0.25), (50, "G", -0.1, 1)]
    assert simulate(selected_loci="[w]\n2L 100 A/T 0.5 0.6 1\n").truth[columns].rows() == [(100, "T", 1, 0.2)]
    trait = simulate(effect_sizes="2L 100 A/T 2 0.5\n", kept=1)
    assert trait.truth.select("favoured", "effect", "dominance").rows() == [("A", 2, 0.5)]
    assert trait.phenotypes["genotypic_value"][:3].to_list() == [0.5, -2, 2]


def test_schedule_files_set_protocol_fields(simulate):
    files = {"population_sizes": "2, 30\n1, 20\n", "migration": "2;5\n", "sexes": "H=1\nSR=0.3\n"}
    protocol = simulate(**files, fitness_function="[Stabilizing]\n1 0.5 1.5 1 2\n").setup.protocol
    assert (protocol.regime, protocol.curves) == ("stabilising", ((1, GaussianFitness(0.5, 1.5, 1, 2)),))
    assert ([protocol.get_population_size(generation) for generation in range(4)], protocol.migrants) == (
        [3, 20, 30, 30],
        ((2, 5),),
    )
    assert protocol.selfing == 0.3
    assert simulate(selection_regime="1 1\n2 -0.7\n").setup.protocol.kept_changes == ((1, 1), (2, -0.7))
    assert simulate(kept=0.8).setup.protocol.regime == "truncating"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selected_loci": "[s]\n2L 101 A/T 0.1 0.5\n"}, r"line 2: .* 2L:101 is not among the founders.* at 100"),
        ({"effect_sizes": "chr2L 100 A/T 1 0\n"}, "not among the founders.* are 2L and X"),
        ({"selected_loci": "[s]\n2L 100 A/G 0.1 0.5\n"}, "founders have A/T"),
        ({"selected_loci": "[s]\n2L 100 A/T 0,1 0,5\n"}, "s is '0,1'"),
        ({"selected_loci": "2L 100 A/T 0.1 0.5\n"}, r"starts with a line \[s\] or \[w\]"),
        ({"effect_sizes": "2L 100 A/T 1 0\n2L 100 T/A 1 0\n"}, "line 2: .* a second time"),
        ({"founders": VCF.replace("1|0\t0|1", "1/0\t0|1")}, "bob is unphased at 2L:300"),
        ({"founders": HAPLOTYPES.replace("GC", "G/C")}, "line 2: .* unphased"),
        ({"founders": HAPLOTYPES.replace("GC", "GN")}, "line 2: the genotype 'GN'"),
        ({"founders": HAPLOTYPES.replace(" GC", "")}, "line 2: found 2 genotypes, but the first SNP has 3"),
        ({"founders": HAPLOTYPES.replace("300", "100")}, "more than one SNP at 2L:100"),
        ({"recombination_map": "[cM/Mb]\n2L:0..400 1\n"}, "misses the founders' chromosome X"),
        ({"recombination_map": "[rf]\n2L:0..400 0.1\n2L:300..500 0.1\nX:0..9 0\n"}, "line 3: .* overlaps"),
        ({"recombination_map": "2L 0 400 2e-8\nX 0 99 1e-8\n"}, "highest rate is 2e-08. Give cM/Mb"),
        ({"recombination_map": "1 2.5\n201 1\n"}, "line 1: .* like '2L 0 100000 2.1'"),
        ({"recombination_map": "2L:0..400 1\n"}, r"starts with a line \[cM/Mb\]"),
        ({"mask": '2L,0,"1,000"\n'}, "the end is '1,000'"),
        ({"sexes": "H=1\nSR=0,1\n"}, "SR is '0,1'"),
        ({"migration": "5 1 200\n"}, "a line of this file is like '10 50'"),
        ({"population_sizes": "1 5.000\n"}, "with no point in it"),
        ({"population_sizes": "#N/A 100\n5 20\n"}, "line 1: the generation is '#N/A'"),
        ({"mask": "chrX 0 100\n"}, "none of the founders' chromosomes"),
        ({"selection_regime": "1 0.1\n"}, "no parents"),
        ({"selection_regime": "5 0.8\n"}, "Add a line for generation 1"),
        ({"fitness_function": "[dirsel]\n1 0 1 1 1 1\n"}, r"not support .* \[dirsel\]"),
        ({"selected_loci": "[s]\n2L 100 A/T 0.1 0.5 0 0.5 0 0.5\n"}, "not support .* sex-specific"),
        ({"effect_sizes": "2L 100 A/T\n2L 300 C/G\n1 1 1 1 1 1 1 1 2\n"}, "not support .* epistasis"),
        ({"migration": "1 1 others.txt\n"}, "not support .* another haplotype file"),
        ({"sexes": "M=0.5\nF=0.5\nHZ=M:X\n"}, "not support .* hemizygous"),
        ({"regime": "sweep", "kept": 0.5}, "--kept belongs to --regime truncating"),
        ({"snps": 100}, "--snps has no effect beside a file of founders"),
    ],
)
def test_simulate_reports_cause_of_invalid_input(simulate, options, message):
    with pytest.raises(InputError, match=message):
        simulate(**options)
