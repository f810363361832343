"""The start page: the research questions, the unfinished forms and the list of runs."""

from shiny import Inputs, reactive, render, ui

from sewall.app.components import build_badge, build_event_button, build_heading, build_page, build_url
from sewall.app.draft_storage import StoredDraft, list_stored_drafts
from sewall.app.registry import ANALYSES, QUESTIONS, ResearchQuestion
from sewall.app.run_descriptions import build_delete_button, describe_arguments, describe_origin, get_title
from sewall.app.workspace import Workspace, WorkspaceRun

_POLL_INTERVAL = 2  # seconds


def build_layout(workspace: Workspace) -> ui.Tag:
    """Build the static HTML of the start page."""
    run_list = ui.tags.aside(ui.output_ui("runs"), ui.p(f"Stored in {workspace.directory}", class_="help"))
    return build_page(
        "Start",
        build_heading("How drift, migration and selection shaped your populations", "What would you like to know?"),
        ui.div(ui.div(*map(_build_question_card, QUESTIONS), class_="questions"), run_list, class_="start"),
    )


def _build_question_card(question: ResearchQuestion) -> ui.Tag:
    links = {analysis: ui.a(analysis.title, href=build_url(command=analysis.command)) for analysis in question.analyses}
    primary_link, *other_links = (link for analysis, link in links.items() if not analysis.is_auxiliary)
    auxiliary_links = [link for analysis, link in links.items() if analysis.is_auxiliary]
    return ui.tags.section(
        ui.h2(question.text),
        ui.p(f"In place of {question.replaced_programs}", class_="help"),
        primary_link.add_class("btn btn-primary"),
        *other_links,
        ui.tags.details(ui.tags.summary("More tools"), *auxiliary_links) if auxiliary_links else None,
        class_="panel",
    )


def register_handlers(inputs: Inputs, workspace: Workspace) -> None:
    """Register the output that lists the unfinished forms and the runs of ``workspace``, and their deletion."""
    deletion_count = reactive.value(0)

    def read_listing() -> object:
        runs = [(run.name, run.label, run.get_state()) for run in workspace.list_runs()]
        return runs, list_stored_drafts(workspace.directory)

    poll_listing = reactive.poll(read_listing, _POLL_INTERVAL)(read_listing)

    @reactive.effect
    @reactive.event(inputs.delete)
    def _handle_deletion() -> None:
        if run := workspace.find_run(inputs.delete()):
            workspace.delete_run(run)
        deletion_count.set(deletion_count() + 1)

    @reactive.effect
    @reactive.event(inputs.discard)
    def _handle_discard() -> None:
        for draft in list_stored_drafts(workspace.directory):
            if draft.directory.name == inputs.discard():
                workspace.delete_directory(draft.directory)
        deletion_count.set(deletion_count() + 1)

    @render.ui
    @reactive.event(poll_listing, deletion_count)
    def runs() -> ui.TagList:
        draft_rows = list(map(_build_draft_row, list_stored_drafts(workspace.directory)))
        run_rows = list(map(_build_run_row, workspace.list_runs()))
        return ui.TagList(
            (ui.h2("Unfinished forms"), ui.div(*draft_rows, class_="entries drafts")) if draft_rows else None,
            ui.h2("Your runs"),
            ui.div(*run_rows, class_="entries runs")
            if run_rows
            else ui.p("None yet. Choose a question, and try its example."),
        )


def _build_draft_row(draft: StoredDraft) -> ui.Tag:
    title, name = ANALYSES[draft.command].title, draft.directory.name
    question = f"Delete the unfinished form “{title}”, with what you typed in it?"
    return ui.div(
        ui.a(title, href=build_url(command=draft.command, draft=name)),
        ui.tags.small(f"{draft.modification_time:%Y-%m-%d %H:%M}"),
        build_event_button("Delete", "discard", name, class_="link", data_question=question),
    )


def _build_run_row(run: WorkspaceRun) -> ui.Tag:
    state = run.get_state()
    return ui.div(
        ui.a(get_title(run), href=build_url(run=run.name)),
        build_badge(state),
        ui.tags.small(describe_origin(run), ui.br(), describe_arguments(run)),
        None if state == "running" else build_delete_button(run, class_="link"),
    )
