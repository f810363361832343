import demes
import msprime
import numpy as np
import polars as pl
import pytest
from support.spectra import build_exchange, build_history, build_split

import sewall
from sewall.coalescent import solve_branch_lengths
from sewall.core import InputError, show_progress
from sewall.data import Genotypes, Locus, SpectrumLayout
from sewall.history import config, pipeline, search
from sewall.history.fitting import CandidateFitter


def test_search_recovers_msprime_history(fish_result, fish_directory):
    split, flow = fish_result.events.filter("in_best").to_dicts()
    assert split["time"] == pytest.approx(3 * 8000, rel=0.2)
    assert (flow["event"], flow["source"], flow["populations"]) == ("gene flow", "North", "South")
    assert flow["support"] > 0.9
    graph = demes.load(fish_directory / "history.yaml")
    assert graph["South"].epochs[-1].end_size == pytest.approx(4000, rel=0.2)
    assert graph["South"].start_time == pytest.approx(8000, rel=0.2)
    assert fish_result.passes
    assert fish_result.models["weight"].sum() == pytest.approx(1, abs=0.01)


def test_report_has_each_figure_that_it_refers_to(fish_result):
    page = fish_result.build_page().to_html(dict.fromkeys(fish_result.plots(), b""), fish_result.provenance)
    assert "years ago" in page
    assert "the best history with " in page
    assert fish_result.plots()["alternative-2"]().axes


def test_written_study_has_the_fitted_spectra_and_scenario(fish_result, fish_directory):
    study = sewall.scenarios.read_spectrum_study(fish_directory / "study.yaml")
    assert len(study.scenarios) > 1
    assert study.scenarios[0].history == fish_result.fitted.scenario.history
    np.testing.assert_array_equal(
        study.observed.block_spectra[0].counts, fish_result.study.observed.block_spectra[0].counts
    )


def test_interrupted_run_resumes_to_the_same_result_at_other_thread_count(
    fish_options, fish_result, tmp_path, monkeypatch
):
    def interrupt(*_arguments, **_options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "fit_spectra", interrupt)
        with pytest.raises(KeyboardInterrupt):
            sewall.history.run(**fish_options, threads=3, out=tmp_path, report=False)
    monkeypatch.setattr(CandidateFitter, "fit", interrupt)
    resumed = sewall.history.run(**fish_options | {"seed": None}, threads=2, out=tmp_path, report=False)
    assert resumed.models.equals(fish_result.models)
    assert resumed.events.equals(fish_result.events)


def test_constraints_hold_in_all_histories_of_proposed_groups(fish_options, tmp_path):
    result = sewall.history.run(
        fish_options["genotypes"],
        require="pulse from pop2 to pop1",
        forbid="size change,migration",
        seed=1,
        out=tmp_path,
        report=False,
    )
    assert pl.read_csv(tmp_path / "groups.csv")["site"].to_list() == ["pop1"] * 4 + ["pop2"] * 4
    assert result.models["events"].str.contains("pulse from pop2 to pop1").all()
    assert not result.models["events"].str.contains("size change|growth|migration|contact").any()
    assert result.to_dict()["time_units"] == "N generations"
    assert result.events["time"][0] == pytest.approx(0.8, rel=0.4)


@pytest.mark.parametrize(("excess", "change_count"), [(0.0, 0), (1.0, 1)])
def test_spectrum_of_one_population_has_size_change_only_if_it_is_not_neutral(tmp_path, excess, change_count):
    counts = 5000 / np.arange(1, 16) * (1 + excess * 0.5 ** np.arange(15))
    (path := tmp_path / "one.fs").write_text(f"17 unfolded\n0 {' '.join(map(str, counts))} 0\n")
    events = sewall.history.run(path, axes="Lake", seed=1).events.filter("in_best")
    assert events["populations"].to_list() == ["Lake"] * change_count
    assert (events["effect"] > 1).all()


@pytest.fixture
def ancient_migration_options(tmp_path):
    """Return the arguments for a spectrum without noise, with undetectable migration after a split at 2,000."""
    history = build_history([1e4, 1e4], [build_split(2000, 1, 0), *build_exchange(1500, 2000, 0, 1, 3e-4)])
    layout = SpectrumLayout(bin_probabilities=(np.eye(7),) * 2, tables=((0, 1),))
    (lengths,) = solve_branch_lengths(history, {}, layout, np.ones((1, 13)))
    (path := tmp_path / "two.fs").write_text(f"7 7 unfolded\n{' '.join(map(str, lengths))}\n")
    return {"genotypes": path, "mutation_rate": 1e-8, "sequence_length": 1e8, "seed": 1}


@pytest.mark.parametrize(("forbid", "is_covered"), [(None, True), ("gene flow,size change", False)])
def test_interval_of_split_time_allows_for_undetected_events(ancient_migration_options, forbid, is_covered):
    (split,) = sewall.history.run(**ancient_migration_options, forbid=forbid).events.filter("in_best").to_dicts()
    assert (split["time_q05"] < 2000 < split["time_q95"]) == is_covered


def test_costly_search_continues_with_fewer_gene_copies(ancient_migration_options, monkeypatch):
    monkeypatch.setitem(config._MAX_COPY_COUNTS, 2, (8, 6, 4))
    monkeypatch.setattr(search, "_MAX_COST", 100)  # above the 91 moments of the tree
    result = sewall.history.run(**ancient_migration_options, require="migration", forbid="size change")
    assert result.document["loci"]["snps"]["max_copies"] == 4
    assert result.study.observed.block_spectra[0].layout.copy_counts == (4, 4)
    assert result.events["time"][0] == pytest.approx(2000, rel=0.2)


def test_sequences_are_dated_by_reference_table(tmp_path):
    demography = msprime.Demography.isolated_model([1e5] * 3)
    demography.add_population_split(time=4e5, derived=[0, 1], ancestral=2)
    names = [f"{site}{index}" for site in ("East", "West") for index in range(3)]
    loci = msprime.sim_ancestry(
        {0: 3, 1: 3}, demography=demography, sequence_length=500, num_replicates=8, random_seed=1
    )
    for index, ancestry in enumerate(loci):
        sequences = msprime.sim_mutations(ancestry, rate=1e-8, random_seed=index + 1).alignments(
            reference_sequence="ACGT" * 125
        )
        records = (f">{names[copy // 2]}\n{sequence}\n" for copy, sequence in enumerate(sequences))
        (tmp_path / f"locus{index}.fasta").write_text("".join(records))
    samples = pl.DataFrame({"sample": names, "site": [name[:4] for name in names]})
    result = sewall.history.run(tmp_path, samples=samples, mutation_rate=1e-8, forbid="gene flow", rows=400, seed=1)
    (split,) = result.events.to_dicts()
    assert 5e4 < split["time_q05"] < 4e5 < split["time_q95"]  # the prior starts near 2,000


def test_microsatellites_are_compared_by_reference_table(tmp_path):
    rng = np.random.default_rng(0)
    means = np.repeat(rng.integers(95, 105, size=(2, 8, 1)), 8, axis=0)
    genotypes = Genotypes(
        individuals=tuple(f"fly{index}" for index in range(16)),
        block_indices=np.repeat([0, 1], 8),
        loci=tuple(Locus(name=f"ms{index}") for index in range(8)),
        alleles=(2 * (means + rng.integers(3, size=(16, 8, 2)))).astype(np.int16),
    )
    samples = pl.DataFrame({"sample": genotypes.individuals, "site": ["East"] * 8 + ["West"] * 8})
    result = sewall.history.run(
        genotypes, samples=samples, mutation_rate=5e-4, forbid="ancient migration", rows=300, seed=1
    )
    assert sorted(result.models["events"]) == [
        "",
        "continuous migration between East and West",
        "secondary contact between East and West",
    ]
    assert result.models["weight"].sum() == pytest.approx(1, abs=0.01)
    assert [scenario.weight for scenario in result.study.scenarios] == [2, 1, 1]
    assert "Only the standard histories were compared" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence_length": None}, "needs both --mutation-rate and --sequence-length"),
        ({"mutation_rate": 0.1}, "--mutation-rate is 0.1"),
        ({"outgroup": "Soth"}, "no site 'Soth'"),
        ({"rows": 1000}, "--rows does not apply to SNPs"),
        ({"axes": "A,B"}, "--axes applies only to a spectrum file"),
        ({"require": "bottleneck"}, "cannot read 'bottleneck'"),
        ({"forbid": "pulse from North to West"}, "no population 'West'"),
        ({"require": "pulse", "forbid": "gene flow"}, "No history .* has 'pulse' and lacks 'gene flow'"),
    ],
)
def test_invalid_options_are_rejected(fish_options, options, message):
    with pytest.raises(InputError, match=message):
        sewall.history.run(**fish_options | options)


def test_cluster_gives_the_same_result(ancient_migration_options, capsys):
    distributed = pytest.importorskip("distributed")
    addresses = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **addresses) as cluster,
        show_progress(),
    ):
        actual = sewall.history.run(**ancient_migration_options, cluster=cluster)
    assert capsys.readouterr().err.count("The cluster has 2 threads.") == 1
    expected = sewall.history.run(**ancient_migration_options)
    assert actual.models.equals(expected.models)
    assert actual.events.equals(expected.events)
