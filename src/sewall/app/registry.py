"""The commands that the app offers, with the metadata that their signatures and docstrings do not provide."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class AnalysisSpec:
    """Presentation of one command.

    Attributes
    ----------
    command
        Command line name, such as ``graph fit``.
    title
        Title of the form, in plain words.
    visible_options
        Space-separated optional parameters that are shown outside "More options".
    preview
        Key in ``previews.PREVIEWS``.
    example
        Name of an example in ``examples``, or of a demo.
    directory_parameter
        The parameter that accepts a directory.
    is_auxiliary
        Whether the start page lists the command under "More tools".
    """

    command: str
    title: str
    _: KW_ONLY
    visible_options: str = ""
    preview: str | None = None
    example: str | None = None
    directory_parameter: str | None = None
    is_auxiliary: bool = False


@dataclass(frozen=True)
class ResearchQuestion:
    """A card of the start page: a question, the programs that sewall replaces, and the commands that answer it."""

    text: str
    replaced_programs: str
    analyses: list[AnalysisSpec]


QUESTIONS = [
    ResearchQuestion(
        "What history produced these populations?",
        "GADMA, Stairway Plot",
        [
            AnalysisSpec(
                "history",
                "Search for the history",
                visible_options="samples mutation_rate sequence_length generation_time",
                preview="genotypes",
                example="history",
            ),
        ],
    ),
    ResearchQuestion(
        "Which of these histories produced my genotypes?",
        "DIYABC, abcranger, abcrf",
        [
            AnalysisSpec(
                "scenarios run",
                "Compare my scenarios",
                visible_options="method rows",
                preview="study",
                example="scenarios",
                directory_parameter="study",
            ),
            AnalysisSpec(
                "abc choose",
                "Choose from a reference table",
                visible_options="observed method",
                preview="table",
                example="table",
                directory_parameter="table",
            ),
            AnalysisSpec(
                "abc estimate",
                "Estimate from a reference table",
                visible_options="observed scenario",
                preview="table",
                example="table",
                directory_parameter="table",
            ),
            *(
                AnalysisSpec(
                    f"scenarios {name}",
                    title,
                    visible_options=visible_options,
                    preview="study",
                    example="scenarios",
                    directory_parameter="study",
                    is_auxiliary=True,
                )
                for name, title, visible_options in (
                    ("stats", "Compute observed statistics", "method"),
                    ("simulate", "Simulate a reference table", "rows"),
                    ("genotypes", "Simulate genotype files", "scenario sets values"),
                )
            ),
            AnalysisSpec(
                "scenarios check",
                "Check a scenario of a finished run",
                visible_options="scenario rows",
                preview="run",
                example="run",
                directory_parameter="run",
                is_auxiliary=True,
            ),
            AnalysisSpec(
                "scenarios convert",
                "Convert a DIYABC project",
                preview="project",
                directory_parameter="project",
                is_auxiliary=True,
            ),
            AnalysisSpec(
                "abc export",
                "Export a table for abcranger",
                visible_options="observed",
                preview="table",
                example="table",
                directory_parameter="table",
                is_auxiliary=True,
            ),
        ],
    ),
    ResearchQuestion(
        "Which sites form genetic groups?",
        "STRUCTURE, hierfstat, adegenet",
        [
            AnalysisSpec(
                "structure",
                "Find the groups",
                visible_options="samples sites max_k",
                preview="genotypes",
                example="structure",
            ),
        ],
    ),
    ResearchQuestion(
        "By what routes did this species invade?",
        "nested DIYABC analyses",
        [
            AnalysisSpec(
                "routes",
                "Trace the routes",
                visible_options="samples rows",
                preview="invasion",
                example="routes",
            ),
        ],
    ),
    ResearchQuestion(
        "How are populations related, and by how many migration edges?",
        "TreeMix, OrientAGraph, OptM",
        [
            AnalysisSpec(
                "graph fit",
                "Fit a graph",
                visible_options="samples root max_edges",
                preview="populations",
                example="graph",
            ),
            AnalysisSpec(
                "graph edges",
                "Choose edges from my TreeMix runs",
                preview="treemix_runs",
                example="treemix_runs",
                directory_parameter="folder",
            ),
            AnalysisSpec(
                "graph fstats",
                "Test for admixture with f3 and f4",
                visible_options="samples",
                preview="populations",
                example="graph",
            ),
            AnalysisSpec(
                "graph compare",
                "Compare two graphs",
                visible_options="samples replicates",
                preview="populations",
                example="two_graphs",
            ),
        ],
    ),
    ResearchQuestion(
        "Which SNPs were selected, and what design would find them?",
        "PoPoolation2, poolSeq, CLEAR, MimicrEE2",
        [
            AnalysisSpec(
                "selection scan",
                "Scan my experiment",
                visible_options="tests fdr",
                preview="experiment",
                example="selection",
            ),
            AnalysisSpec(
                "selection ne",
                "Estimate its effective size",
                visible_options="census",
                preview="experiment",
                example="selection",
            ),
            AnalysisSpec(
                "selection power",
                "Plan an experiment",
                visible_options="replicates population_size generations time_points coverage s",
                example="small_genome",
            ),
            AnalysisSpec(
                "selection simulate",
                "Simulate an experiment",
                visible_options="replicates population_size generations targets s snps",
                example="small_genome",
            ),
            AnalysisSpec(
                "selection benchmark",
                "Compare tests of selection",
                visible_options="preset regime sets tests",
                example="small_genome",
            ),
        ],
    ),
    ResearchQuestion(
        "How did this trait evolve on this tree?",
        "geiger, phylolm, OUwie, TreEvo",
        [
            AnalysisSpec(
                "traits fit", "Compare models", visible_options="trait models log", preview="tips", example="traits"
            ),
            AnalysisSpec(
                "traits abc",
                "Compare models by simulation",
                visible_options="trait models",
                preview="tips_or_clades",
                example="traits",
            ),
            AnalysisSpec(
                "traits series",
                "Analyse samples through time",
                visible_options="trait method",
                preview="series",
                example="series",
            ),
            AnalysisSpec(
                "traits simulate", "Simulate a trait", visible_options="alpha m0 optima replicates", example="radiation"
            ),
        ],
    ),
]
ANALYSES = {analysis.command: analysis for question in QUESTIONS for analysis in question.analyses}


def find_question(command: str) -> ResearchQuestion:
    """Return the question under which ``command`` is listed."""
    return next(question for question in QUESTIONS if ANALYSES[command] in question.analyses)
