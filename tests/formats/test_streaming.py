import numpy as np
from support.builders import build_snps

from sewall.data import Snps
from sewall.formats import genotypes, stream_genotypes


def test_snps_in_memory_are_streamed_in_bounded_chunks(monkeypatch):
    monkeypatch.setattr(genotypes, "_MAX_CHUNK_SIZE", 160)
    counts = np.random.default_rng(1).integers(3, size=(11, 40))
    snps = build_snps(counts, 2, [0] * 40, skipped_counts={"indel": 3})
    chunks = list(stream_genotypes(snps))
    assert [len(chunk.loci) for chunk in chunks] == [4, 4, 3]
    joined = Snps.concatenate(chunks)
    np.testing.assert_array_equal(joined.allele_counts, counts)
    assert joined.loci.equals(snps.loci)
    assert joined.skipped_counts == {"indel": 3}
