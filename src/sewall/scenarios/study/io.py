"""Entry point for reading a study from a study file, a DIYABC project or a dictionary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack, cast

from sewall.abc import select_statistics
from sewall.core import InputError, PathLike, compute_checksum, is_path, parse_names
from sewall.formats import InputOptions, TableLike, YamlEntry, parse_input_options, read_header, require_file
from sewall.scenarios.study.diyabc import HEADER_FILE_NAMES, read_diyabc_project
from sewall.scenarios.study.model import Study
from sewall.scenarios.study.parser import parse_study
from sewall.scenarios.study.validation import validate_study

StudyLike = PathLike | Mapping[str, Any] | Study

STUDY_FILE = "study.yaml"
STUDY_FILE_SUFFIXES = (".yaml", ".yml", ".json")

_STUDY_FILE_NAMES = (STUDY_FILE, "study.yml")


@dataclass(frozen=True)
class StudyDocument:
    """A study file or dictionary before parsing. ``directory`` is the base of its relative paths.

    ``name``, ``inputs`` and ``files`` are as in ``StudyDesign``.
    """

    root: YamlEntry
    name: str
    directory: Path
    inputs: dict[str, str]
    files: dict[str, Any]


def read_study(
    study: StudyLike,
    *,
    samples: TableLike | None = None,
    exclude_loci: Sequence[str] | None = None,
    statistics: Sequence[str] | None = None,
    **options: Unpack[InputOptions],
) -> Study:
    """Read and validate a study, without simulating.

    Parameters
    ----------
    study
        A study file, a DIYABC project's directory or header, or the contents of a study file as a dictionary.
    samples
        A table with the columns ``sample`` and ``site``, which replaces the study's sample table.
    exclude_loci
        Names or patterns of loci to exclude, in addition to those that the study excludes.
    statistics
        Families, names or patterns of the statistics to use. By default, all.
    **options
        The fields of ``formats.InputOptions``. A list of names extends the study's, and any other value replaces it.
    """
    options = parse_input_options(options)
    excluded = YamlEntry(parse_names(exclude_loci), "--exclude-loci", "the list")
    if isinstance(study, Study):
        if samples is not None or exclude_loci or options:
            raise InputError("A Study object already has its samples and loci. To change them, give the study file.")
    elif (document := open_study_document(study, samples, excluded)) is not None:
        study = parse_study(
            document.root,
            name=document.name,
            directory=document.directory,
            samples=samples,
            excluded=excluded,
            options=options,
        )
        study = validate_study(replace(study, inputs={**document.inputs, **study.inputs}, files=document.files))
    else:
        study = validate_study(_read_project(Path(cast(PathLike, study)), samples, excluded, options))
    return replace(study, statistics=tuple(select_statistics(study.statistics, statistics, "--statistics")))


def open_study_document(source: StudyLike, samples: TableLike | None, excluded: YamlEntry) -> StudyDocument | None:
    """Return the study file or dictionary ``source``, or None if it is a DIYABC project or a ``Study``."""
    if isinstance(source, Study):
        return None
    if isinstance(source, Mapping):
        return StudyDocument(YamlEntry(source, "The study", "top level"), "study", Path(), {}, {})
    path = _find_study_file(Path(source))[0] if Path(source).is_dir() else Path(source)
    if require_file(path).suffix.lower() not in STUDY_FILE_SUFFIXES:
        return None
    name = path.resolve().parent.name if path.name in _STUDY_FILE_NAMES else path.stem
    paths = {"file": path, "samples": Path(samples)} if is_path(samples) else {"file": path}
    files = {role: str(file.resolve()) for role, file in paths.items()} | _record_exclusions(excluded)
    return StudyDocument(YamlEntry.from_file(path), name, path.parent, {str(path): compute_checksum(path)}, files)


def _record_exclusions(excluded: YamlEntry) -> dict[str, Any]:
    return {"exclude_loci": excluded.value} if excluded.value else {}


def _read_project(path: Path, samples: TableLike | None, excluded: YamlEntry, options: InputOptions) -> Study:
    """Read the DIYABC header at ``path``, or the one in that directory."""
    path, notes = _find_study_file(path) if path.is_dir() else (path, [])
    if "header" not in path.name.lower():
        raise InputError(
            f"{path} is neither a study file (.yaml) nor a DIYABC header. If it holds the genotypes, write a study "
            "file that names it; 'sewall demo' writes an example."
        )
    if samples is not None:
        raise InputError(f"{path}: a DIYABC project takes its samples from the POP blocks. Omit --samples.")
    study = read_diyabc_project(path, excluded, options)
    return replace(
        study,
        input_notes=(*notes, *study.input_notes),
        files={"file": str(path.resolve()), **_record_exclusions(excluded)},
    )


def _find_study_file(directory: Path) -> tuple[Path, list[str]]:
    """Return the study file or header in ``directory``, with a note if a second header differs from it."""
    files = {file.name.lower(): file for file in directory.iterdir()}
    candidates = [files[name.lower()] for name in (*_STUDY_FILE_NAMES, *HEADER_FILE_NAMES) if name.lower() in files]
    if not candidates:
        raise InputError(f"{directory} holds no study.yaml, header.txt or headerRF.txt. Give the study file itself.")
    if len(candidates) > 1 and not _is_same_header(candidates[0], candidates[1]):
        return candidates[0], [
            f"Read {candidates[0].name}, as DIYABC would. {candidates[1].name} differs; to use it, give its path."
        ]
    return candidates[0], []


def _is_same_header(first: Path, second: Path) -> bool:
    """Return whether two DIYABC headers are equivalent. A study file as ``first`` takes precedence, and gives True."""
    if first.name in _STUDY_FILE_NAMES:
        return True
    try:
        return read_header(first) == read_header(second)
    except InputError:
        return False
