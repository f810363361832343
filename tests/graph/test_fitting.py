"""``sewall graph fit``, from counts to output files."""

import gzip
import itertools
import json

import msprime
import numpy as np
import polars as pl
import pytest
from support.graph_counts import TIPS, write_graph_counts
from support.treemix_reference import assert_fit_recovers_serial_founder_edges

import sewall
from sewall import InputError
from sewall.cli import main
from sewall.demo.canids import format_treemix_counts, simulate_allele_counts
from sewall.graph.fitting.analysis import BeamSearch, GraphAnalysis
from sewall.graph.fitting.naming import describe_branch
from sewall.graph.fitting.plots import _LABEL_INCHES, _compute_arc, _compute_label_positions
from sewall.graph.inputs.matrices import read_matrix


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    return write_graph_counts(tmp_path_factory.mktemp("graph") / "counts.txt", 1, 0.3, snp_count=20_000)


@pytest.fixture(scope="module")
def completed_run(counts):
    out = counts.parent / "out"
    return sewall.graph.fit(counts, root="Out", max_edges=3, replicates=6, seed=1, out=out), out


def test_fit_recovers_and_reports_true_edge(completed_run):
    result, out = completed_run
    (edge,) = result.chosen.to_dicts()
    assert (edge["source"], edge["recipient"], edge["direction_is_clear"], edge["support"]) == ("A", "F", True, 1)
    assert edge["weight"] == pytest.approx(0.3, abs=0.05)
    stored = json.loads((out / "result.json").read_text())
    assert stored["chosen_edges"] == 1
    assert [fit["edges"] for fit in stored["fits"]] == [0, 1, 2, 3]
    assert "From A into F" in (out / "report.html").read_text(encoding="utf-8")
    assert len(list(out.glob("treemix/m*"))) == 7 * 4
    assert not (out / ".sewall" / "checkpoints").exists()


def test_treemix_files_round_trip(counts, completed_run):
    result, out = completed_run
    reloaded = sewall.graph.fit(counts, start=out / "treemix" / "m2", edges=2, replicates=0)
    assert reloaded.start_fits[0].log_likelihood == pytest.approx(result.get_fit(2).log_likelihood, abs=0.01)
    names, model = read_matrix(out / "treemix" / "m2.modelcov.gz")
    order = [TIPS.index(name) for name in names]
    assert model == pytest.approx(result.get_fit(2).covariance[np.ix_(order, order)], rel=1e-5)
    column_counts = {"vertices": [11] * 15, "edges": [7] * 16, "treeout": [1, 6, 6]}
    for suffix, expected in column_counts.items():
        lines = gzip.decompress((out / "treemix" / f"m2.{suffix}.gz").read_bytes()).splitlines()
        assert [len(line.split()) for line in lines] == expected


def test_replicate_files_reproduce_delta_m(completed_run, tmp_path):
    result, out = completed_run
    main(["graph", "edges", str(out / "replicates"), "--out", str(tmp_path), "--no-report", "--quiet"])
    expected, actual = (
        pl.read_csv(directory / "evanno.tsv", separator="\t")["Deltam"].drop_nulls() for directory in (out, tmp_path)
    )
    assert actual.to_list() == pytest.approx(expected.to_list(), rel=1e-3)
    assert len(actual) == 2
    assert result.criteria.delta_m_choice == 1


def test_interrupted_run_resumes_independently_of_thread_count(counts, completed_run, tmp_path, monkeypatch):
    options = {"root": "Out", "max_edges": 3, "replicates": 6, "out": tmp_path, "report": False, "threads": 1}
    monkeypatch.setattr(GraphAnalysis, "_evaluate_fold", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sewall.graph.fit(counts, seed=1, **options)
    monkeypatch.undo()
    searches, original_search = [], BeamSearch.find_best_graphs
    monkeypatch.setattr(
        BeamSearch, "find_best_graphs", lambda *arguments: searches.append(1) or original_search(*arguments)
    )
    resumed = sewall.graph.fit(counts, **options)
    assert len(searches) == 5
    assert resumed.fits.equals(completed_run[0].fits)
    assert resumed.migrations.equals(completed_run[0].migrations)


def test_fit_chooses_no_edge_for_tree(tmp_path):
    path = write_graph_counts(tmp_path / "tree.txt", 0, snp_count=1500)
    result = sewall.graph.fit(path, root="Out", max_edges=2, replicates=0, seed=0)
    assert result.chosen_edges == 0
    assert result.summary()[0] == "The data support a tree, without migration edges."


def test_jackknife_standard_error_matches_sampling_distribution(tmp_path):
    paths = (write_graph_counts(tmp_path / "counts.txt", seed, 0.3, snp_count=4000) for seed in range(40))
    edges = pl.concat(
        sewall.graph.fit(path, root="Out", known_edges="A>F", edges=1, replicates=0).chosen for path in paths
    )
    assert 0.7 < edges["weight"].std() / edges["se"].mean() < 1.4
    assert edges["weight"].mean() == pytest.approx(0.3, abs=0.015)


def test_fit_recovers_msprime_pulse(tmp_path):
    demography = msprime.Demography()
    for name in TIPS:
        demography.add_population(name=name, initial_size=2000)
    demography.add_mass_migration(30, source="D", dest="B", proportion=0.25)
    for time, source, dest in [(150, "F", "E"), (200, "D", "C"), (300, "B", "A"), (400, "E", "C"), (550, "C", "A")]:
        demography.add_mass_migration(time, source=source, dest=dest, proportion=1)
    demography.add_mass_migration(800, source="A", dest="Out", proportion=1)
    loci = msprime.sim_ancestry(dict.fromkeys(TIPS, 5), demography=demography, num_replicates=3000, random_seed=1)
    mutated = (
        msprime.sim_mutations(locus, 1e-4, discrete_genome=False, random_seed=index)
        for index, locus in enumerate(loci, 1)
    )
    allele_counts = np.vstack([(locus.genotype_matrix() > 0).reshape(-1, 7, 10).sum(axis=2) for locus in mutated])
    (path := tmp_path / "counts.txt").write_text(format_treemix_counts(TIPS, allele_counts, 10))
    (edge,) = sewall.graph.fit(path, root="Out", edges=1, replicates=0).chosen.to_dicts()
    assert (edge["source"], edge["recipient"]) == ("B", "D")
    assert edge["weight"] == pytest.approx(0.25, abs=3 * edge["se"])


def test_search_respects_constraints_and_recovers_from_poor_start(counts, tmp_path):
    (tree := tmp_path / "start.nwk").write_text("[a comment]((F:1,'B'):0.1,(A, Out)95:2,\n C, (D,E));")
    result = sewall.graph.fit(counts, root="C,D", known_edges="Out > B", start=tree, max_edges=2, replicates=0)
    assert result.fits["edges"].to_list() == [1, 2]
    for edge_count in (1, 2):
        graph = result.get_fit(edge_count).graph
        assert ["C", "D"] in [result.get_population_names(graph.clades[child]) for child in graph.children[graph.root]]
        assert [result.get_population_names(clade) for clade in graph.list_edge_clades()[0]] == [["Out"], ["B"]]
    expected = sewall.graph.fit(counts, root="Out", edges=0, replicates=0).get_fit().log_likelihood
    actual = sewall.graph.fit(counts, start=tree, edges=0, replicates=0).get_fit().log_likelihood
    assert actual == pytest.approx(expected)


def test_start_graph_does_not_leak_into_cross_validation(counts, completed_run):
    result, out = completed_run
    result_with_start = sewall.graph.fit(counts, root="Out", start=out / "treemix" / "m3", max_edges=3, replicates=0)
    assert result_with_start.cross_validation.segment_rss == pytest.approx(result.cross_validation.segment_rss)


def test_filter_note_appears_once(counts):
    assert str(sewall.graph.fit(counts, maf=0.1, edges=0, replicates=0)).count("minor allele frequency") == 1


def test_summary_reports_edge_limits_and_arbitrary_root(counts, tmp_path):
    summary = str(sewall.graph.fit(counts, max_edges=1, replicates=3))
    assert "at least 1 migration edge" in summary
    assert "root is arbitrary" in summary
    distances = 1 - np.eye(6)
    for name, values in {"f2": 0.1 * distances, "se": 0.001 * distances}.items():
        pl.DataFrame(values, TIPS[:6]).insert_column(0, pl.Series("", TIPS[:6])).write_csv(tmp_path / f"{name}.csv")
    assert "Only 0 of the 2 edges" in str(sewall.graph.fit(tmp_path / "f2.csv", f2_errors=tmp_path / "se.csv"))


def test_ambiguous_direction_is_reported_for_five_populations(tmp_path):
    ancestry = {"Out": "root", "in": "root", "b": "in", "a": "in", "A": "a", "c": "b", "de": "b", "D": "de", "E": "de"}
    ancestry = {node: ({parent: 1}, 0.04) for node, parent in ancestry.items()} | {"C": ({"c": 0.6, "a": 0.4}, 0.03)}
    names = ["Out", "A", "C", "D", "E"]
    (path := tmp_path / "c.txt").write_text(
        format_treemix_counts(names, simulate_allele_counts(ancestry, names, 20_000, 20, np.random.default_rng(0)), 20)
    )
    result = sewall.graph.fit(path, root="Out", edges=1, replicates=0)
    assert not result.chosen["direction_is_clear"].item()
    assert "Its direction is ambiguous" in str(result)
    assert "Other graphs fit about as well" in str(result)
    assert (result.alternatives["has"] != "").all()
    with pytest.raises(InputError, match="No blocks were held out"):
        result.plot_held_out()


def test_large_clade_is_named_by_its_basal_split(completed_run):
    result, _ = completed_run
    graph = result.get_fit(1).graph
    assert describe_branch(graph, frozenset(range(1, 7)), TIPS) == "the ancestor of A and C (6 populations)"
    assert describe_branch(graph, frozenset(range(3, 7)), TIPS) == "the ancestor of C, D, E and F"


def test_low_support_gives_warning(completed_run, tmp_path):
    tree = write_graph_counts(tmp_path / "tree.txt", 3, snp_count=2000)
    result = sewall.graph.fit(tree, root="Out", edges=3, replicates=6, seed=1, populations=TIPS)
    assert f"position of {(result.chosen['recipient_support'] < 0.7).sum()} edge" in str(result)
    assert "Do not rely" not in str(completed_run[0])
    assert result.provenance.settings["populations"] == TIPS


def test_labels_of_crossing_edges_do_not_overlap():
    arcs = [_compute_arc(np.array([x, 0.0]), np.array([1 - x, 2.0])) for x in (0.2, 0.4, 0.6, 0.8)]
    for first, second in itertools.combinations(_compute_label_positions(arcs), 2):
        assert (np.abs(first - second) >= _LABEL_INCHES).any()


def test_data_frame_and_f2_matrix_without_errors_are_rejected(tmp_path):
    (path := tmp_path / "f2.txt").write_text("A B C\nA 0 0.1 0.2\nB 0.1 0 0.2\nC 0.2 0.2 0\n")
    for data, message in [(path, "needs --f2-errors"), (pl.DataFrame({"A": ["1,2"]}), "are a DataFrame")]:
        with pytest.raises(InputError, match=message):
            sewall.graph.fit(data)


def test_special_characters_in_names_are_escaped(tmp_path):
    names = ["<b>Île</b>", "=1*2", "(x)", "NA", "population", "l'Aa", "$y$"]
    path = write_graph_counts(tmp_path / "odd.txt", 2, 0.3, names=names)
    sewall.graph.fit(path, root=names[0], edges=1, replicates=0, out=(out := tmp_path / "out"))
    assert "<b>Île" not in (out / "report.html").read_text(encoding="utf-8")
    assert "'=1*2" in (out / "edges.tsv").read_text(encoding="utf-8")
    for start in (out / "tree.nwk", out / "treemix" / "m1.vertices.gz"):
        assert sewall.graph.fit(path, root=names[0], start=start, edges=1, replicates=0).chosen["source"][0] == "=1*2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": "out"}, "no population 'out'. Did you mean 'Out'"),
        ({"root": TIPS}, "names every population"),
        ({"max_edges": 5}, "7 populations can identify at most 4 edges"),
        ({"edges": 3, "max_edges": 2}, "from 0 to 2"),
        ({"known_edges": "A-F"}, "source>recipient"),
        ({"start": "(A,B,(C,D,E,F));"}, "lacks or repeats Out"),
        ({"start": "(Out,(A,B,(C,D,E,F));"}, "no complete Newick tree"),
    ],
)
def test_invalid_options_are_rejected(counts, tmp_path, options, message):
    if "start" in options:
        (tmp_path / "tree").write_text(options["start"])
        options = {"start": tmp_path / "tree"}
    with pytest.raises(InputError, match=message):
        sewall.graph.fit(counts, **options)


def test_demo_recovers_simulated_edges(tmp_path, capsys):
    main(["demo", "graph", "--out", str(tmp_path), "--seed", "1", "--no-report"])
    summary = capsys.readouterr().out
    assert "From Village_dog into Iberian_wolf" in summary
    assert "The data support 2 migration edges." in summary


@pytest.mark.reference
def test_fit_recovers_edge_of_serial_founder_simulation(reference):
    assert_fit_recovers_serial_founder_edges(reference, edge_count=1)
