"""An input of any size for every command. ``size`` is relative to the usual one.

The shapes are not those on which sewall was tuned: many populations, large and uneven samples, much missing data, tiny
bottlenecks, shallow reads.
"""

import functools
from dataclasses import dataclass, field

import msprime
import numpy as np
import polars as pl
import scale
import structure
from random_graphs import COPY_COUNT, simulate_counts

import sewall
from sewall.demo.canids import format_treemix_counts
from sewall.demo.lizards import simulate_yule_tree
from sewall.formats import format_newick

CHROMOSOME_LENGTH, MUTATION_RATE, GENERATIONS_PER_YEAR, SAMPLING_YEAR = 25_000, 2e-8, 2, 2020
SPECTRUM_STUDY = """\
genotypes: snps.vcf
samples: samples.csv
priors:
  native_size: log_uniform(1000, 50000)
  size: log_uniform(50, 5000)
  split: uniform(500, 5000)
  arrival: uniform(50, 200)
demes:
  site0: {epochs: [{start_size: native_size}]}
  site1: {ancestors: [site0], start_time: split, epochs: [{start_size: native_size}]}
  site2: {start_time: arrival, epochs: [{start_size: size}]}
scenarios:
  first: {site2: {ancestors: [site0]}}
  second: {site2: {ancestors: [site1]}}
"""
DIYABC_HEADER = """\
data.gen
2 parameters and 1 summary statistics

1 scenarios: 4
scenario 1 [1.0] (2)
N N
0 sample 1
0 sample 2
t merge 1 2

historical parameters priors (2,0)
N N UN[1000,10000,0.0,0.0]
t T UN[20,300,0.0,0.0]

loci description ({locus_count})
{loci}
group priors (1)
group G1 [M]
MEANMU UN[1e-4,1e-3,5e-4,2]
GAMMU GA[1e-5,1e-2,Mean_u,2]
MEANP UN[0.1,0.3,0.22,2]
GAMP GA[0.01,0.9,Mean_P,2]
MEANSNI LU[1e-8,1e-5,1e-7,2]
GAMSNI GA[1e-9,1e-4,Mean_u_SNI,2]

group summary statistics (1)
group G1 [M] (1)
NAL 1

scenario N t pmic_1 snimic_1 NAL_1_1
"""
MODEL_FILE = """\
priors = {"mean": "uniform(0, 10)", "deviation": "log_uniform(0.1, 10)"}

def model(mean, deviation, rng):
    values = rng.normal(mean, deviation, 50)
    return {"average": values.mean(), "maximum": values.max()}
"""


@dataclass(frozen=True)
class CommandCall:
    inputs: list
    options: dict = field(default_factory=dict)

    def format_flags(self):
        pairs = ((f"--{name.replace('_', '-')}", value) for name, value in self.options.items())
        return [argument for flag, value in pairs for argument in ([flag] if value is True else [flag, value])]


def prepare_study(directory, size, **options):
    scale.write_study(directory, sites=4, individuals=60, loci=round(20 * size), bases=0, missing=0.4)
    return CommandCall([directory / "study.yaml"], options)


def prepare_reference_table(directory, size):
    sewall.scenarios.simulate(
        prepare_study(directory, 1).inputs[0], rows=round(6000 * max(size, 0.3)), out=directory / "run", report=False
    )
    return directory / "run"


def prepare_scenario_run(directory, size):
    sewall.scenarios.run(
        prepare_study(directory, size).inputs[0], rows=3000, choice_only=True, out=directory / "run", report=False
    )
    return CommandCall([directory / "run"])


def prepare_genotypes(directory, size):
    structure.simulate_genotypes(directory / "snps.bed", round(1000 * size))
    return CommandCall([directory / "snps.bed"], {"max_k": 4})


def write_colonisation(directory, site_count, size):
    """Write a VCF of sites with 7 to 19 individuals, and return its path and that of its sample table.

    The first two sites split long ago. Each later one is founded from the site two before it, through a bottleneck.
    """
    names, rng = [f"site{index}" for index in range(site_count)], np.random.default_rng(7)
    demography = msprime.Demography()
    for index, name in enumerate(names):
        demography.add_population(name=name, initial_size=8000 if index < 2 else 2000)
    demography.add_mass_migration(1500, source=names[1], dest=names[0], proportion=1)
    for index, name in enumerate(names[2:]):
        founding_time = GENERATIONS_PER_YEAR * (SAMPLING_YEAR - get_first_record(index + 2))
        demography.add_population_parameters_change(founding_time - 4, population=name, initial_size=20)
        demography.add_mass_migration(founding_time, source=name, dest=names[index], proportion=1)
    demography.sort_events()
    sample_sizes = {name: 7 + 3 * (index % 5) for index, name in enumerate(names)}
    individuals = [(f"{name}_{index}", name) for name, count in sample_sizes.items() for index in range(count)]
    chromosomes = msprime.sim_ancestry(
        sample_sizes,
        demography=demography,
        sequence_length=CHROMOSOME_LENGTH,
        recombination_rate=2e-9,
        num_replicates=count_chromosomes(size),
        random_seed=7,
    )
    with (directory / "snps.vcf").open("w") as file:
        print("##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">', sep="\n", file=file)
        print("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *dict(individuals), sep="\t", file=file)
        for index, chromosome in enumerate(chromosomes):
            mutated = msprime.sim_mutations(chromosome, rate=MUTATION_RATE, model="binary", random_seed=index + 1)
            dosages = mutated.genotype_matrix().reshape(mutated.num_sites, -1, 2).sum(axis=2)
            calls = np.array(["0/0", "0/1", "1/1", "./."])[np.where(rng.random(dosages.shape) < 0.15, 3, dosages)]
            for position, row in zip(mutated.sites_position.astype(int) + 1, calls.tolist(), strict=True):
                print(f"contig{index}\t{position}\t.\tA\tC\t.\tPASS\t.\tGT", "\t".join(row), sep="\t", file=file)
    pl.DataFrame(individuals, ["sample", "site"], orient="row").write_csv(directory / "samples.csv")
    return directory / "snps.vcf", directory / "samples.csv"


def count_chromosomes(size):
    return round(200 * size)


def get_first_record(site_index):
    return 1950 + 8 * site_index if site_index >= 2 else None


def prepare_spectrum_study(directory, size):
    write_colonisation(directory, 3, size)
    (directory / "study.yaml").write_text(SPECTRUM_STUDY)
    return CommandCall([directory / "study.yaml"])


def prepare_history(directory, size):
    genotypes_path, samples_path = write_colonisation(directory, 3, size)
    options = {"mutation_rate": MUTATION_RATE, "sequence_length": CHROMOSOME_LENGTH * count_chromosomes(size)}
    return CommandCall([genotypes_path], {"samples": samples_path, **options})


def prepare_invasion(directory, size):
    genotypes_path, samples_path = write_colonisation(directory, site_count := 6, size)
    sites = {
        "site": [f"site{index}" for index in range(site_count)],
        "first_record": [get_first_record(index) for index in range(site_count)],
        "sampled": SAMPLING_YEAR,
    }
    pl.DataFrame(sites).write_csv(directory / "sites.csv")
    options = {"sites": directory / "sites.csv", "generations_per_year": GENERATIONS_PER_YEAR}
    return CommandCall([genotypes_path], {"samples": samples_path, **options})


def prepare_diyabc_project(directory, size):
    scale.write_study(directory, sites=2, individuals=60, loci=(locus_count := round(20 * size)), bases=0, missing=0.4)
    loci = "".join(f"L{index} <A> [M] G1 2 40\n" for index in range(locus_count))
    (directory / "header.txt").write_text(DIYABC_HEADER.format(locus_count=locus_count, loci=loci))
    return CommandCall([directory / "header.txt"])


def prepare_model_file(directory, size):
    (directory / "model.py").write_text(MODEL_FILE)
    return CommandCall([directory / "model.py"], {"rows": round(20_000 * size)})


def prepare_allele_counts(directory, size, populations=16, **options):
    names, allele_counts = simulate_counts(populations, 2, round(30_000 * size), np.random.default_rng(7))
    (directory / "counts.treemix").write_text(format_treemix_counts(names, allele_counts, COPY_COUNT))
    return CommandCall([directory / "counts.treemix"], options)


def prepare_treemix_runs(directory, size):
    counts = prepare_allele_counts(directory, 0.2, 9).inputs[0]
    sewall.graph.fit(
        counts, root="p0", max_edges=4, replicates=max(round(10 * size), 3), out=directory / "fit", report=False
    )
    return CommandCall([directory / "fit" / "replicates"])


def prepare_two_graphs(directory, size):
    counts = prepare_allele_counts(directory, size, 12).inputs[0]
    tree = functools.reduce(lambda clade, index: f"({clade},p{index})", range(10, -1, -1), "p11")
    (directory / "tree.txt").write_text(f"{tree};\n")
    (directory / "graph.txt").write_text(f"{tree};\np2>p9\np4>p7\n")
    return CommandCall([counts, directory / "tree.txt", directory / "graph.txt"])


def build_pool_options(size):
    lines = {"replicates": 6, "controls": 6, "population_size": 200, "generations": 40, "sample_every": 20}
    return lines | {
        "coverage": 20,
        "unevenness": 0.6,
        "pool_individuals": 50,
        "chromosomes": 8,
        "snps": round(100_000 * size),
    }


def prepare_pooled_counts(directory, size):
    sewall.selection.simulate(**build_pool_options(size), seed=7, out=directory / "pools", report=False)
    return CommandCall([directory / "pools" / "counts.sync.gz"], {"design": directory / "pools" / "design.tsv"})


def prepare_species_traits(directory, tips, **options):
    (directory / "tree.nwk").write_text(
        format_newick(simulate_yule_tree(round(tips), np.random.default_rng(7), height=50.0))
    )
    sewall.traits.simulate(
        directory / "tree.nwk", model="ou", alpha=0.05, seed=7, out=directory / "traits", report=False
    )
    table = pl.read_csv(directory / "traits" / "traits.csv")
    table.sample(fraction=0.7, seed=7).write_csv(directory / "some.csv")
    return CommandCall([directory / "tree.nwk", directory / "some.csv"], {"trait": "trait", **options})


def prepare_trait_series(directory, size):
    sewall.traits.simulate(steps=max(round(60 * size), 10), epochs=1, seed=7, out=directory / "radiation", report=False)
    return CommandCall([directory / "radiation" / "series.csv"])


# By command, with any variant after a comma: the label of the usual size, and the function that prepares the input.
CASES = {
    "scenarios stats": ("20 loci", prepare_study),
    "scenarios simulate": ("20 loci", lambda directory, size: prepare_study(directory, size, rows=6000)),
    "scenarios run": ("20 loci", lambda directory, size: prepare_study(directory, size, rows=6000)),
    "scenarios run, spectrum": ("20,000 SNPs", prepare_spectrum_study),
    "scenarios check": ("20 loci", prepare_scenario_run),
    "scenarios genotypes": (
        "20 loci",
        lambda directory, size: prepare_study(directory, size, scenario="both", sets=20),
    ),
    "scenarios convert": ("20 loci", prepare_diyabc_project),
    "abc choose": ("6,000 rows", lambda directory, size: CommandCall([prepare_reference_table(directory, size)])),
    "abc estimate": (
        "6,000 rows",
        lambda directory, size: CommandCall([prepare_reference_table(directory, size)], {"scenario": "both"}),
    ),
    "abc simulate": ("20,000 rows", prepare_model_file),
    "abc export": ("6,000 rows", lambda directory, size: CommandCall([prepare_reference_table(directory, size)])),
    "structure": ("1,000 SNPs", prepare_genotypes),
    "routes": ("6 sites, 20,000 SNPs", prepare_invasion),
    "history": ("3 sites, 20,000 SNPs", prepare_history),
    "graph fit": (
        "30,000 SNPs",
        lambda directory, size: prepare_allele_counts(directory, size, root="p0", max_edges=4),
    ),
    "graph fstats": ("30,000 SNPs", lambda directory, size: prepare_allele_counts(directory, size, 40)),
    "graph edges": ("10 replicates", prepare_treemix_runs),
    "graph compare": ("30,000 SNPs", prepare_two_graphs),
    "selection simulate": ("100,000 SNPs", lambda directory, size: CommandCall([], build_pool_options(size))),
    "selection scan": ("100,000 SNPs", prepare_pooled_counts),
    "selection ne": ("100,000 SNPs", prepare_pooled_counts),
    "selection benchmark": (
        "20,000 SNPs",
        lambda directory, size: CommandCall([], {"snps": round(20_000 * size), "sets": 2, "tests": "fast"}),
    ),
    "selection power": (
        "5,000 SNPs",
        lambda directory, size: CommandCall([], {"snps": round(5000 * size), "sets": 2, "generations": 30}),
    ),
    "traits fit": ("2,000 tips", lambda directory, size: prepare_species_traits(directory, 2000 * size)),
    "traits simulate": (
        "1,000 replicates",
        lambda directory, size: CommandCall([], {"replicates": round(1000 * size)}),
    ),
    "traits series": ("60 times", prepare_trait_series),
    "traits abc": (
        "150 tips",
        lambda directory, size: prepare_species_traits(directory, 150 * size, models="bm,ou,jumps", rows=15_000),
    ),
}
