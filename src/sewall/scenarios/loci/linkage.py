"""Thinning to one SNP per RAD tag or genomic window, since the model assumes independent loci."""

import numpy as np
import polars as pl

from sewall.core import Flags

# For the SNP at base 45 of tag 12, Stacks writes 12:45:+ or 12_45, ipyrad loc12_pos45, and DArT 12-45-A/G.
_TAG_PATTERN = r"^(\d+)[:_]\d{1,4}(?::[-+])?$|^(loc\d+)_pos\d+|^(\d+)(?:\|F\|0)?-+\d+[-:][ACGT][/>][ACGT]"
_UNPLACED_CHROMOSOMES = ["un", "unknown", "0", "na", "."]
_MAX_TAG_LENGTH = 1000


def assign_tags(loci: pl.DataFrame) -> pl.DataFrame:
    """Set placeholder positions to null, and add the column ``tag``: the RAD tag in the name of each such SNP."""
    position, name = pl.col("pos"), pl.col("name")
    # Format converters number SNPs consecutively when their positions are unknown.
    is_numbering = (pl.len().over("chrom") >= 20) & ((position.diff() == 1).mean().over("chrom") > 0.9)
    has_position = ((position > 0) & ~is_numbering).fill_null(False)
    is_placed = has_position & ~pl.col("chrom").str.to_lowercase().is_in(_UNPLACED_CHROMOSOMES)
    # Stacks 1 names every SNP of a tag by the tag's number alone.
    tag = pl.coalesce(
        *(name.str.extract(_TAG_PATTERN, group) for group in (1, 2, 3)), pl.when(name.is_duplicated()).then(name)
    )
    is_named_by_position = (name.str.replace("_", ":") == pl.format("{}:{}", "chrom", "pos")).fill_null(False)
    tagged = loci.with_columns(
        tag=pl.when(~is_placed & ~is_named_by_position).then(tag), is_placed=is_placed, has_position=has_position
    )
    # Untagged SNPs on an unplaced chromosome have real positions, unless all could be offsets within tags.
    is_sequence = (pl.col("tag").count().over("chrom") == 0) & (position.max().over("chrom") > _MAX_TAG_LENGTH)
    is_genomic_position = pl.col("is_placed") | (pl.col("has_position") & is_sequence)
    return tagged.with_columns(pos=pl.when(is_genomic_position).then(position)).drop("is_placed", "has_position")


def sample_one_per_tag(loci: pl.DataFrame, rng: np.random.Generator) -> Flags:
    """Return a mask that retains untagged SNPs and one random SNP per tag.

    Taking the first or the most variable SNP would bias the observed data relative to the simulations.
    """
    draws = loci.select("tag", draw=pl.Series(rng.random(len(loci))))
    return (
        draws.select(pl.col("tag").is_null() | (pl.col("draw") == pl.col("draw").min().over("tag")))
        .to_series()
        .to_numpy()
    )


def sample_one_per_window(loci: pl.DataFrame, window: int, rng: np.random.Generator) -> Flags:
    """Return a mask that retains one random SNP per window, and the SNPs without a position.

    Each window starts at the first SNP at least ``window`` bases after the previously retained one.
    """
    is_retained = loci["pos"].is_null().to_numpy().copy()
    placed = loci.with_row_index("row_index").drop_nulls("pos").sort("chrom", "pos", maintain_order=True)
    # Concatenate the chromosomes, with a gap of one window between them.
    gap = (
        pl.when(pl.col("chrom") == pl.col("chrom").shift()).then(pl.col("pos").diff().clip(0, window)).otherwise(window)
    )
    position, row_indices = placed.select(gap.cum_sum()).to_series().to_numpy(), placed["row_index"].to_numpy()
    window_ends, draws, window_start = np.searchsorted(position, position + window), rng.random(len(row_indices)), 0
    while window_start < len(row_indices):
        selected = window_start + int(draws[window_start] * (window_ends[window_start] - window_start))
        is_retained[row_indices[selected]], window_start = True, window_ends[selected]
    return is_retained
