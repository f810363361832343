"""Loading of a finished run from its output directory."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sewall.abc import TABLE_DIRECTORY, ReferenceTable, TableManifest, open_stored_table
from sewall.core import RESULT_FILE, InputError, PathLike, is_path, log_message, matches_fingerprint, read_json
from sewall.formats import INPUT_OPTION_NAMES, TableLike
from sewall.scenarios.loci.snp_group import SnpGroup
from sewall.scenarios.simulator import build_table_design
from sewall.scenarios.spectra.parser import read_spectrum_study
from sewall.scenarios.spectra.results import SpectraResult
from sewall.scenarios.spectra.study import SpectrumStudy
from sewall.scenarios.study.io import StudyLike, read_study
from sewall.scenarios.study.model import Study


def load_run(
    directory: Path, study_source: StudyLike | None, samples: TableLike | None
) -> tuple[dict[str, Any], Study, ReferenceTable]:
    """Return the run's ``result.json``, its study and its table, with the statistics and rows that the run used.

    ``study_source`` and ``samples``, if given, replace the paths recorded in ``result.json``.
    """
    run_record = read_json(directory / RESULT_FILE)
    try:
        statistics, row_count = tuple(run_record["settings"]["statistics"]), run_record["settings"]["rows"]
    except LookupError, TypeError:
        run_record = None
    if run_record is None or (table := open_stored_table(directory)) is None:
        raise InputError(f"{directory} holds no finished run. Give the output directory of 'sewall scenarios run'.")
    study = _read_run_study(read_study, directory, run_record, study_source, samples)
    study = match_stored_table(study, directory)
    if not _is_table_of_study(study, table.manifest):
        raise InputError(
            f"The table in {directory} is of a different study: the study, its data or its --samples have changed "
            "since the run. Give the original ones with --study and --samples, or run again."
        )
    return run_record, replace(study, statistics=statistics), replace(table, row_count=min(row_count, table.row_count))


def holds_only_statistics(directory: PathLike | None) -> bool:
    """Return whether ``directory`` holds a result of ``scenarios stats`` and no table, which a run may replace."""
    if directory is None or (Path(directory) / TABLE_DIRECTORY).exists():
        return False
    record = read_json(Path(directory) / RESULT_FILE)
    return isinstance(record, dict) and record.get("command") == "scenarios stats"


def load_spectrum_run(
    run: object, study_source: StudyLike | None, samples: TableLike | None
) -> tuple[dict[str, Any], SpectrumStudy] | None:
    """Return the ``result.json`` and the study of a run of the method ``spectrum``, or None for any other run.

    ``run`` is a result or an output directory.
    """
    if isinstance(run, SpectraResult):
        return run.provenance.to_dict() | run.to_dict(), run.study
    if not is_path(run):
        return None
    run_record = read_json((directory := Path(run)) / RESULT_FILE)
    if not isinstance(run_record, dict) or run_record.get("method") != "spectrum":
        return None
    study = _read_run_study(read_spectrum_study, directory, run_record, study_source, samples)
    if not matches_fingerprint(run_record["content"]["study"], study.compute_content_fingerprints()["study"]):
        raise InputError(
            f"The run in {directory} is of a different study: the study, its data or its --samples have changed "
            "since. Give the original ones with --study and --samples, or run again."
        )
    return run_record, study


def _read_run_study[Design](
    read: Callable[..., Design],
    directory: Path,
    run_record: dict[str, Any],
    study_source: StudyLike | None,
    samples: TableLike | None,
) -> Design:
    """Call ``read`` with the arguments that the run recorded, or with those that replace them."""
    files = run_record.get("study", {})
    if study_source is None:
        candidate_paths = [files.get("file"), *list(run_record["inputs"])[:1]]
        study_source = next((path for path in candidate_paths if path and Path(path).is_file()), None)
        if study_source is None:
            cause = f"is no longer at {files['file']}" if "file" in files else "was not a file"
            raise InputError(f"The study of {directory} {cause}. Give it with --study.")
    samples = files.get("samples") if samples is None else samples
    options = {name: value for name, value in run_record["settings"].items() if name in INPUT_OPTION_NAMES}
    return read(study_source, samples=samples, exclude_loci=files.get("exclude_loci"), **options)


def match_stored_table(study: Study, directory: Path | None) -> Study:
    """Return ``study`` without its corrections for artefacts if the table in ``directory`` lacks them."""
    group = study.groups[0]
    if not (isinstance(group, SnpGroup) and group.uncorrected and directory):
        return study
    note = (
        f"The table in {directory} was simulated without these corrections, so they are not applied, and the estimates "
        "may be biased. To apply them, run the study with another --out."
    )
    uncorrected = replace(study, groups=(group.uncorrected,), input_notes=(*study.input_notes, note))
    if (table := open_stored_table(directory)) is None or not _is_table_of_study(uncorrected, table.manifest):
        return study
    log_message(note)
    return uncorrected


def _is_table_of_study(study: Study, manifest: TableManifest) -> bool:
    """Return whether ``manifest`` has the model fingerprint and the observed statistics of ``study``."""
    if not study.available_statistics.issuperset(manifest.statistics):
        return False
    design = build_table_design(replace(study, statistics=tuple(manifest.statistics)))
    is_same_model = matches_fingerprint(manifest.fingerprint, design.fingerprint)
    return is_same_model and np.allclose(design.observed, manifest.observed, rtol=1e-9)
