"""Inputs for the "Try an example" button, which are added to a draft like a user's uploads."""

import functools
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import sewall
from sewall.app.drafts import RunDraft, list_files
from sewall.app.forms import Arguments
from sewall.demo import Example, write_example

_OPTION_EXAMPLES: dict[str, tuple[Arguments, str]] = {  # options and description, for commands without input files
    "small_genome": (
        {"snps": 4000, "population_size": 300, "targets": 5, "s": 0.2, "regime": "sweep", "preset": "quick", "sets": 5},
        "The example has a small genome, in which five SNPs are strongly selected.",
    ),
    "radiation": (
        {"optima": "diverging", "epochs": 4, "replicates": 200},
        "The example has four rounds of speciation, with diverging optima.",
    ),
}
_TABLE_ROW_COUNT = 6000
_CANID_TREE = (  # the graph demo's history, without its migration edges
    "(Jackal,(((Italian_wolf,Iberian_wolf),(Mongolian_wolf,Arctic_wolf)),"
    "(Village_dog,((Husky,Samoyed),(Boxer,Poodle)))));\n"
)


def load_example(draft: RunDraft) -> str:
    """Replace the draft's files and options with those of its example, and return the example's description."""
    name, fields = draft.analysis.example or "", draft.form.fields
    draft.clear()
    if name in _OPTION_EXAMPLES:
        options, description = _OPTION_EXAMPLES[name]
        draft.set_options(options)
        return description
    with tempfile.TemporaryDirectory(dir=draft.workspace.scratch_directory) as scratch_directory:
        write = _DERIVED_EXAMPLES.get(name, functools.partial(write_example, name))
        example = write(Path(scratch_directory))
        arguments = dict(zip(fields, example.inputs, strict=False)) | dict(example.options)
        for parameter, path in arguments.items():
            if isinstance(path, Path):
                directory = path if path.is_dir() else path.parent
                files = list_files(directory) if path.is_dir() or parameter == "study" else [path]
                draft.add_uploads(parameter, {str(file.relative_to(directory)): file for file in files})
    draft.set_options({key: value for key, value in arguments.items() if not isinstance(value, Path)})
    return f"The example has simulated {example.subject}. {example.truth}".strip()


def _write_treemix_runs_example(directory: Path) -> Example:
    example = write_example("graph", directory)
    options: Arguments = example.options
    sewall.graph.fit(*example.inputs, **options, replicates=5, seed=0, out=directory / "fit", report=False)
    return replace(example, inputs=(directory / "fit" / "replicates",), options={})


def _write_two_graphs_example(directory: Path) -> Example:
    example, graph_paths = write_example("graph", directory), (directory / "tree.txt", directory / "graph.txt")
    graph_paths[0].write_text(_CANID_TREE)
    graph_paths[1].write_text(f"{_CANID_TREE}Village_dog>Iberian_wolf\nArctic_wolf>Husky\n")
    return replace(example, inputs=(*example.inputs, *graph_paths), options={})


def _write_table_example(directory: Path) -> Example:
    example = write_example("scenarios", directory)
    sewall.scenarios.simulate(*example.inputs, rows=_TABLE_ROW_COUNT, seed=0, out=directory / "table", report=False)
    return replace(example, inputs=(directory / "table",), options={"scenario": sewall.demo.TRUE_SCENARIO})


def _write_run_example(directory: Path) -> Example:
    example = _write_table_example(directory)
    return replace(example, options={**example.options, "study": example.location / "study.yaml"})


def _write_series_example(directory: Path) -> Example:
    sewall.traits.simulate(replicates=1, epochs=1, seed=0, out=directory, report=False)
    return Example(
        subject="means of two populations that diverge with gene flow",
        location=directory,
        command="traits series",
        inputs=(directory / "series.csv",),
        options={},
    )


_DERIVED_EXAMPLES: dict[str, Callable[[Path], Example]] = {
    "treemix_runs": _write_treemix_runs_example,
    "two_graphs": _write_two_graphs_example,
    "table": _write_table_example,
    "run": _write_run_example,
    "series": _write_series_example,
}
