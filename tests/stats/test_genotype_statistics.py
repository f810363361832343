"""Microsatellite and sequence statistics of Genepop files, against the naive reference implementations."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import naive_statistics as naive
from support.builders import compute_observed_statistics


def format_lengths(genotype):
    return "".join(f"{allele or 0:03d}" for allele in genotype)


def format_sequences(genotype):
    return f"<{''.join('[' + (allele or '') + ']' for allele in genotype)}>"


def draw_loci(rng, inheritance_types, sizes, missing_rate, draw_allele_pool, allow_half_called):
    """Draw genotypes. Males are always called at X and Y loci, since Genepop files encode sex only through them."""
    males = [rng.random(size) < 0.5 for size in sizes]
    loci = []
    for inheritance in inheritance_types:
        pool = draw_allele_pool()

        def draw_genotype(is_male, inheritance=inheritance, pool=pool):
            ploidy = 2 if inheritance == "A" or (inheritance == "X" and not is_male) else 1
            missing_mask = (
                rng.random(ploidy) < missing_rate if allow_half_called else [rng.random() < missing_rate] * ploidy
            )
            is_always_called = is_male and inheritance in "XY"
            return tuple(
                None if is_missing and not is_always_called else pool[rng.integers(len(pool))]
                for is_missing in missing_mask
            )

        loci.append(
            [[draw_genotype(male) if male or inheritance != "Y" else None for male in sample] for sample in males]
        )
    return loci


def compute_file_statistics(tmp_path_factory, loci, inheritance_types, format_genotype, settings):
    lines = ["title", *(f"L{index} <{inheritance}>" for index, inheritance in enumerate(inheritance_types))]
    for sample in zip(*loci, strict=True):
        lines += [
            "POP",
            *(
                f"x , {' '.join(format_genotype(genotype or (None,)) for genotype in row)}"
                for row in zip(*sample, strict=True)
            ),
        ]
    path = tmp_path_factory.mktemp("data") / "data.gen"
    path.write_text("\n".join(lines))
    names = [f"P{index}" for index in range(len(loci[0]))]
    demes = {name: {"epochs": [{"start_size": 9}], "ancestors": ["root"], "start_time": 9} for name in names}
    demes["root"] = {"epochs": [{"start_size": 9}]}
    return compute_observed_statistics({"genotypes": path, "samples": names, "demes": demes, "loci": {"all": settings}})


def drop_absent_genotypes(loci):
    loci = [[[genotype for genotype in sample if genotype] for sample in locus] for locus in loci]
    assume(all(any(map(naive.list_called_alleles, locus)) for locus in loci))
    return loci


def assert_statistics_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert min(abs(actual[name] - candidate) for candidate in np.atleast_1d(value)) < 1e-9, name


DATA_SET_STRATEGIES = {
    "seed": st.integers(0, 2**32),
    "sizes": st.lists(st.integers(1, 9), min_size=1, max_size=4),
    "missing_rate": st.sampled_from([0, 0.1, 0.6]),
}


@given(inheritance_types=st.text("AAHXYM", min_size=1, max_size=5), **DATA_SET_STRATEGIES)
def test_microsatellite_statistics_match_definitions(tmp_path_factory, seed, inheritance_types, sizes, missing_rate):
    rng = np.random.default_rng(seed)
    loci = draw_loci(
        rng, inheritance_types, sizes, missing_rate, lambda: rng.integers(100, 130, rng.integers(1, 9)).tolist(), True
    )
    motifs = rng.integers(1, 5, len(inheritance_types)).tolist()
    expected = naive.compute_naive_microsatellite_statistics(drop_absent_genotypes(loci), motifs)
    settings = {"motif": {f"L{index}": motif for index, motif in enumerate(motifs)}}

    assert_statistics_equal(
        compute_file_statistics(tmp_path_factory, loci, inheritance_types, format_lengths, settings), expected
    )


def test_microsatellite_statistics_of_large_samples_match_definitions(tmp_path_factory):
    rng = np.random.default_rng(1)
    loci = draw_loci(rng, "AA", [300, 5, 40], 0.05, lambda: [100] * 150 + list(range(100, 280, 2)), True)

    assert_statistics_equal(
        compute_file_statistics(tmp_path_factory, loci, "AA", format_lengths, {}),
        naive.compute_naive_microsatellite_statistics(loci, [2, 2]),
    )


@given(
    inheritance_types=st.text("AHYM", min_size=1, max_size=3),
    unknown_rate=st.sampled_from([0, 0.1]),
    **DATA_SET_STRATEGIES,
)
def test_sequence_statistics_match_definitions(
    tmp_path_factory, seed, inheritance_types, sizes, missing_rate, unknown_rate
):
    rng = np.random.default_rng(seed)

    def draw_sequences():
        root = rng.choice(list("ACGT"), rng.choice([5, 64, 150]))
        variants = np.where(rng.random((6, len(root))) < 2 / len(root), rng.choice(list("ACGT"), (6, len(root))), root)
        variants[:, 1:][rng.random((6, len(root) - 1)) < unknown_rate] = "N"
        return ["".join(variant) for variant in variants[: rng.integers(1, 7)]]

    loci = draw_loci(rng, inheritance_types, sizes, missing_rate, draw_sequences, allow_half_called=not unknown_rate)
    expected = naive.compute_naive_sequence_statistics(drop_absent_genotypes(loci))

    assert_statistics_equal(
        compute_file_statistics(tmp_path_factory, loci, inheritance_types, format_sequences, {"mutation_rate": 1e-8}),
        expected,
    )


def test_observed_statistics_match_known_values(study_file):
    statistics = compute_observed_statistics(study_file)
    assert statistics["NAL_1_2"] == 2
    assert statistics["HET_1_2"] == pytest.approx((9 / 15 + 5 / 15 + 9 / 15) / 3)
    assert statistics["NSS_2_1"] == 2
    assert statistics["MPD_2_2"] == 0
    assert statistics["MPB_2_2.3"] == pytest.approx(2 / 3)
