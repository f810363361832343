"""Readers and writers of site frequency spectra: dadi's ``.fs`` and fastsimcoal2's ``.obs``."""

import math
import re
from pathlib import Path

import numpy as np

from sewall.core import Floats, InputError, PathLike, format_count, format_location, validate_limit
from sewall.data import FrequencySpectrum, compute_minor_weights, fold_spectrum
from sewall.formats.text import read_text, split_numbered_lines

MAX_CELL_COUNT = 20_000_000

_Line = tuple[int, str]

_DADI_HEADER = re.compile(r'((?:\d+\s*)+)(?:(folded|unfolded)\b)?((?:\s*"[^"]*")*)', re.IGNORECASE)
_FASTSIMCOAL_HEADER = re.compile(r"(\d+)\s+observation", re.IGNORECASE)
_FASTSIMCOAL_NAME = re.compile(r"(?:([DM])AFpop(\d+)(?:_(\d+))?|([DM])SFS)", re.IGNORECASE)
_CELL_LABEL = re.compile(r"d\d+_\d+")
_MIN_COUNT_TO_INFER_FOLDING = 200  # fewer SNPs may all have a rare derived allele by chance


def read_spectrum(source: PathLike) -> FrequencySpectrum:
    """Read a spectrum of dadi, moments or fastsimcoal2. The format is identified by content."""
    path = Path(source)
    lines = [line for line in split_numbered_lines(read_text(path)) if not line[1].startswith("#")]
    if len(lines) < 2:
        raise InputError(f"{path} holds no spectrum: it needs a header line and the counts. Check that it is complete.")
    spectrum = _parse_fastsimcoal(path, lines) if _FASTSIMCOAL_HEADER.match(lines[0][1]) else _parse_dadi(path, lines)
    if not spectrum.is_folded and _has_only_minor_alleles(spectrum.counts):
        raise InputError(
            f"{path} is labelled as unfolded, but has no derived allele above a frequency of 0.5, like a folded "
            "spectrum. Write 'folded' in the header of a .fs file, or MAF or MSFS in the name of an .obs file."
        )
    return spectrum


def _has_only_minor_alleles(counts: Floats) -> bool:
    """Return whether the polymorphic cells of the major allele exist and are empty, in a spectrum of many SNPs."""
    major_counts = counts.ravel()[1:-1][compute_minor_weights(counts.shape).ravel()[1:-1] == 0]
    has_many_snps = counts.ravel()[1:-1].sum() >= _MIN_COUNT_TO_INFER_FOLDING
    return bool(has_many_snps and len(major_counts) and not major_counts.any())


def _parse_dadi(path: Path, lines: list[_Line]) -> FrequencySpectrum:
    """Parse the shape, folding and sample names, then the counts in C order, then an optional mask."""
    line_number, header = lines[0]
    if not (match := _DADI_HEADER.fullmatch(header)):
        raise InputError(
            f"{format_location(path, line_number)}: expected the header of a spectrum, such as '21 21 folded' (dadi) "
            "or '1 observations' (fastsimcoal2). Check that it is the right file."
        )
    shape = _validate_shape(path, tuple(map(int, match[1].split())))
    values, cell_count = _parse_numbers(path, lines[1:]), math.prod(shape)
    has_mask = len(lines) > 2 and len(values) == 2 * cell_count and np.isin(values[cell_count:], (0, 1)).all()
    counts = _reshape_counts(path, values[:cell_count] if has_mask else values, shape)
    is_masked = np.isnan(counts) | (values[cell_count:].reshape(shape) == 1 if has_mask else False)
    counts = np.nan_to_num(counts)
    is_folded = match[2].lower() == "folded" if match[2] else _has_only_minor_alleles(counts)
    if is_folded:
        # A cell of tied alleles has a mirror image that is also in the stored half; either may hold their sum.
        weights = compute_minor_weights(shape)
        is_masked &= (weights == 1) | ((weights == 0.5) & np.flip(is_masked))
    samples = tuple(re.findall(r'"([^"]*)"', match[3]))
    if samples and len(samples) != len(shape):
        raise InputError(
            f"{format_location(path, line_number)}: found {format_count(len(samples), 'sample name')} for "
            f"{format_count(len(shape), 'axis', 'axes')}. Give one name for each axis."
        )
    return FrequencySpectrum(counts=counts, is_folded=is_folded, is_masked=is_masked, samples=samples)


def _parse_fastsimcoal(path: Path, lines: list[_Line]) -> FrequencySpectrum:
    """Parse a spectrum of one deme, of a pair, or of any number. The file's name gives the folding and the demes."""
    (line_number, header), (shape_line_number, shape_text), *rows = lines
    if (observation_count := int(header.split()[0])) != 1:
        raise InputError(
            f"{format_location(path, line_number)}: the file holds {observation_count:,} spectra. Give a file of one."
        )
    shape_fields = shape_text.split()
    if all(map(_CELL_LABEL.fullmatch, shape_fields)):
        values = _parse_numbers(path, [(number, _CELL_LABEL.sub("", text)) for number, text in rows])
        if rows and _CELL_LABEL.match(rows[0][1]):  # the columns are the deme with the lower number
            counts = _reshape_counts(path, values, _validate_shape(path, (len(rows), len(shape_fields)))).T
        else:
            counts = _reshape_counts(path, values, _validate_shape(path, (len(shape_fields),)))
    elif all(map(str.isdecimal, shape_fields)) and int(shape_fields[0]) == len(shape_fields) - 1:
        shape = _validate_shape(path, tuple(int(copy_count) + 1 for copy_count in shape_fields[1:]))
        counts = _reshape_counts(path, _parse_numbers(path, rows), shape)
    else:
        raise InputError(
            f"{format_location(path, shape_line_number)}: expected labels such as 'd0_0 d0_1', or the number of demes "
            "followed by the sample size of each. Export the spectrum again."
        )
    is_masked, counts = np.isnan(counts), np.nan_to_num(counts)
    name = _FASTSIMCOAL_NAME.search(path.name)
    deme_indices = tuple(int(number) for number in (name[3], name[2]) if number) if name else ()
    return FrequencySpectrum(
        counts=counts,
        is_folded=(name[1] or name[4]).upper() == "M" if name else _has_only_minor_alleles(counts),
        is_masked=is_masked,
        deme_indices=deme_indices if len(deme_indices) == counts.ndim else (),
    )


def _validate_shape(path: Path, shape: tuple[int, ...]) -> tuple[int, ...]:
    if min(shape, default=0) < 2:
        raise InputError(f"{path}: the spectrum has the shape {shape}, with a sample of no gene copies. Correct it.")
    validate_limit(path, math.prod(shape), MAX_CELL_COUNT, "cells")
    return shape


def _parse_numbers(path: Path, lines: list[_Line]) -> Floats:
    """Return the non-negative numbers or NaN of all ``lines``, concatenated."""
    rows = [np.empty(0)]
    for line_number, text in lines:
        try:
            rows.append(np.array(text.split(), dtype=np.float64))
        except ValueError as error:
            raise InputError(
                f"{format_location(path, line_number)}: {str(error)[:80]}. Write numbers with a decimal point, "
                "separated by spaces or tabs."
            ) from None
        if (is_invalid := (rows[-1] < 0) | np.isinf(rows[-1])).any():
            raise InputError(
                f"{format_location(path, line_number)}: found the count {rows[-1][is_invalid][0]:g}. Counts must be "
                "finite and at least 0."
            )
    return np.concatenate(rows)


def _reshape_counts(path: Path, values: Floats, shape: tuple[int, ...]) -> Floats:
    if len(values) != math.prod(shape):
        raise InputError(
            f"{path}: found {format_count(len(values), 'value')}, but a spectrum of shape "
            f"{' x '.join(map(str, shape))} has {math.prod(shape):,} cells. An axis has one cell more than the sample "
            "has gene copies. Correct the header or, if the file is truncated, copy it again."
        )
    return values.reshape(shape)


def format_dadi(spectrum: FrequencySpectrum) -> str:
    """Return the text of a ``.fs`` file, in which the monomorphic cells are masked."""
    counts, is_masked = _get_stored_counts(spectrum), spectrum.is_masked.copy()
    is_masked.flat[[0, -1]] = True
    if spectrum.is_folded:
        is_masked |= np.flip(is_masked) | (compute_minor_weights(counts.shape) == 0)
    names = ['"{}"'.format(name.replace('"', "'")) for name in spectrum.samples]
    header = " ".join([*map(str, counts.shape), "folded" if spectrum.is_folded else "unfolded", *names])
    return f"{header}\n{_format_numbers(counts, ' ')}\n{_format_numbers(is_masked.astype(float), ' ')}\n"


def format_fastsimcoal(spectrum: FrequencySpectrum) -> tuple[str, str]:
    """Return the suffix that fastsimcoal2 requires of the file's name, and the text. The format has no mask.

    A spectrum with ``deme_indices`` of a pair is written as a matrix, and any other in the multidimensional layout.
    """
    counts, allele_code = _get_stored_counts(spectrum), "M" if spectrum.is_folded else "D"
    if len(spectrum.deme_indices) == 2:
        column_deme, row_deme = spectrum.deme_indices
        labels = "".join(f"\td{column_deme}_{count}" for count in range(len(counts)))
        rows = [f"d{row_deme}_{count}\t{_format_numbers(row, '\t')}" for count, row in enumerate(counts.T)]
        return f"_joint{allele_code}AFpop{row_deme}_{column_deme}.obs", "\n".join(["1 observations", labels, *rows, ""])
    sizes = "\t".join(map(str, [counts.ndim, *(length - 1 for length in counts.shape)]))
    header = "1 observations. No. of demes and sample sizes are on next line"
    return f"_{allele_code}SFS.obs", "\n".join([header, sizes, _format_numbers(counts, "\t"), ""])


def _get_stored_counts(spectrum: FrequencySpectrum) -> Floats:
    return fold_spectrum(spectrum.counts) if spectrum.is_folded else spectrum.counts


def _format_numbers(values: Floats, separator: str) -> str:
    return separator.join(f"{value:.12g}" for value in values.ravel().tolist())
