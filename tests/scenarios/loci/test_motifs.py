"""Inference of microsatellite motifs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sewall.scenarios.loci.motifs import infer_motif


@given(st.integers(2, 6), st.lists(st.integers(3, 200), min_size=3, max_size=20), st.integers(60, 300), st.data())
def test_infer_motif_ignores_one_off_ladder_allele(motif, counts, min_length, data):
    lengths = np.repeat(min_length + motif * np.arange(len(counts)), counts)
    outlier = data.draw(
        st.integers(min_length - 20, lengths.max() + 20).filter(lambda length: (length - min_length) % motif)
    )
    copy_count = data.draw(st.integers(1, 2 if len(counts) < 5 else min(counts)))
    assert infer_motif(lengths) == infer_motif(np.append(lengths, [outlier] * copy_count)) == motif


def test_infer_motif_handles_interleaved_ladders():
    assert infer_motif(np.repeat([100, 104, 108, 112, 105, 109, 113], 20)) == 4
    assert infer_motif(np.repeat(np.arange(100, 108), 20)) == 1
