"""The ``sewall graph fstats`` command: admixture tests that need no graph."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from sewall.core import InputError, Ints, PathLike, command, compute_fingerprint, open_run, parse_names, suggest_name
from sewall.data import Genotypes, Snps
from sewall.formats import TableLike, compute_input_checksums
from sewall.graph.f_statistics.jackknife import BlockJackknife
from sewall.graph.f_statistics.results import FstatsResult
from sewall.graph.inputs.options import GraphInputOptions, build_input_settings
from sewall.graph.inputs.reader import read_blocks

MAX_F4_POPULATIONS = 60


@command(inherits=["graph fit"])
def fstats(
    counts: PathLike | Genotypes | Snps,
    *,
    outgroup: str | None = None,
    tree: PathLike | None = None,
    f4_ratio: str | Sequence[str] | None = None,
    samples: TableLike | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[GraphInputOptions],
) -> FstatsResult:
    """Test for admixture with f3, f4 and Patterson's D.

    Estimates f3 for every three populations and f4 for every four, with block-jackknife standard errors. With an
    outgroup, it adds Patterson's D and the f4-ratio for every trio, and f-branch.

    Parameters
    ----------
    counts
        TreeMix's allele counts, or genotypes in any format.
    outgroup
        The outgroup population of Patterson's D, the f4-ratio of each trio, and f-branch.
    tree
        A Newick file of the populations' tree, for D and f-branch. By default, it is estimated.
    f4_ratio
        Five populations ``A,O,X,C,B`` for each ratio f4(A, O; X, C) / f4(A, O; B, C): X's ancestry from B's lineage.
    """
    if tree is not None and outgroup is None:
        raise InputError("--tree is for Patterson's D and f-branch, which need an outgroup. Add --outgroup.")
    with open_run("graph fstats", threads=threads, out=out, force=force, report=report) as run:
        blocks = read_blocks(counts, samples=samples, outgroup=outgroup, **options)
        quintets = _parse_quintets(f4_ratio, blocks.populations)
        trio_analysis = None
        if outgroup is not None:
            from sewall.graph.f_statistics.trios import TrioAnalysis  # imports the graph search, which takes time

            trio_analysis = TrioAnalysis.from_blocks(blocks, tree)
        ratio_names = [blocks.populations[index] for index in quintets.flat]
        provenance = run.start(
            settings={
                **build_input_settings(options, blocks.block_size),
                **{name: value for name, value in {"outgroup": outgroup, "f4_ratio": ratio_names}.items() if value},
            },
            inputs=compute_input_checksums(counts, samples, tree),
            content={
                "counts": compute_fingerprint(blocks.populations, blocks.f2),
                **({"tree": compute_fingerprint(trio_analysis.tree.parent)} if trio_analysis and tree else {}),
            },
            is_random=False,
        )
        jackknife, notes = BlockJackknife(blocks), list(blocks.notes)
        skip_f4 = len(blocks.populations) > MAX_F4_POPULATIONS
        if skip_f4:
            notes.append(
                f"f4 is omitted: it would have {3 * math.comb(len(blocks.populations), 4):,} rows. Select at most "
                f"{MAX_F4_POPULATIONS} with --populations to compute it."
            )
        result = FstatsResult(
            provenance=provenance,
            blocks=blocks,
            f3=jackknife.compute_f3(run.workers),
            f4=None if skip_f4 else jackknife.compute_f4(),
            f4_ratio=jackknife.compute_f4_ratios(quintets) if len(quintets) else None,
            d=trio_analysis.tabulate_trios() if trio_analysis else None,
            f_branch=trio_analysis.tabulate_branches() if trio_analysis else None,
            tree=trio_analysis.tree if trio_analysis else None,
            notes=notes + (trio_analysis.notes if trio_analysis else []),
        )
        return run.publish(result)


def _parse_quintets(f4_ratio: str | Sequence[str] | None, populations: Sequence[str]) -> Ints:
    """Return the population indices of each requested f4-ratio, of shape (ratio, 5)."""
    names = parse_names(f4_ratio, populations)
    for name in names:
        if name not in populations:
            raise InputError(f"--f4-ratio: there is no population '{name}'. {suggest_name(name, populations)}")
    if any(len(set(names[start : start + 5])) != 5 for start in range(0, len(names), 5)):
        raise InputError(f"--f4-ratio has {','.join(names)}, but each ratio needs five different populations.")
    return np.array([populations.index(name) for name in names], np.int64).reshape(-1, 5)
