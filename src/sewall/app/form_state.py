"""The actions on an open form, and the parts of its page that each one changes. They run on the library thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shiny import ui

from sewall.app.components import build_alert, build_event_button, build_notice
from sewall.app.controls import build_file_summary, build_menu, get_attachment_id
from sewall.app.draft_storage import close_draft, list_stored_drafts
from sewall.app.drafts import RunDraft
from sewall.app.editors import get_editor
from sewall.app.editors.views import build_editor, get_editor_id, list_editor_names
from sewall.app.forms import ControlValue
from sewall.app.preview_panel import Preview, build_preview, validate_draft
from sewall.app.workspace import WorkspaceRun

_UNRENDERED = object()


@dataclass(kw_only=True)
class PageUpdate:
    """Changes to the page after an action.

    Attributes
    ----------
    outputs
        New content, by Shiny output ID.
    control_values
        New values of controls, by parameter name.
    label
        New name of the run, or None if it is unchanged.
    run
        A started run, to whose page the browser is redirected.
    """

    outputs: dict[str, ui.Tag | None] = field(default_factory=dict)
    control_values: dict[str, ControlValue] = field(default_factory=dict)
    label: str | None = None
    run: WorkspaceRun | None = None


class FormState:
    """A draft, and what its page displays."""

    def __init__(self, draft: RunDraft) -> None:
        self.draft = draft
        self.editor_names = list_editor_names(draft.form)
        self._editor_contents: dict[str, object] = dict.fromkeys(self.editor_names, _UNRENDERED)
        self._editor_versions = dict.fromkeys(self.editor_names, 0)
        self._preview: Preview | None = None  # None if the draft has changed since
        self._has_alert = False

    def apply_action(self, action: Callable[[], PageUpdate | None]) -> PageUpdate:
        """Call ``action``, one of the methods below, and add the changes that follow from it to its update.

        An action returns None if it changes neither the page nor the input of the run.
        """
        if self.draft.run:  # Run was clicked twice
            return PageUpdate(run=self.draft.run)
        try:
            if (update := action()) is None:
                return PageUpdate()
            if not update.run:
                self._preview = None
                update.outputs = ({"note": None} if self._has_alert else {}) | self._render_outputs() | update.outputs
                self.draft.write_state()
            self._has_alert = False
        except Exception as error:  # an invalid file must not end the session
            alert = build_alert(self.draft.format_error(error), self.draft.form)
            update, self._has_alert = PageUpdate(outputs={"note": alert}), True
        return update

    def get_preview(self) -> Preview:
        """Return the preview of the draft as it now is."""
        self._preview = self._preview or (Preview([]) if self.draft.run else build_preview(self.draft))
        return self._preview

    def open(self, template_run: WorkspaceRun | None, draft_name: str | None) -> PageUpdate:
        """Start from ``template_run``, from the stored draft ``draft_name``, or else from the latest stored draft."""
        draft = self.draft
        if template_run and template_run.command == draft.form.command:
            draft.copy_run(template_run)
            return self._reset_controls(None)
        stored_drafts = list_stored_drafts(draft.workspace.directory)
        stored_drafts.sort(key=lambda stored: stored.directory.name != draft_name)
        if not (stored := next((stored for stored in stored_drafts if stored.command == draft.form.command), None)):
            return PageUpdate()
        draft.restore(stored.directory)
        text = f"This is your unfinished form of {stored.modification_time:%Y-%m-%d %H:%M}. "
        return self._reset_controls(
            build_notice(text, build_event_button("Clear the form", "clear", class_="link", data_discards="*"))
        )

    def close(self) -> None:
        """Store the draft if it has edits, and otherwise delete it."""
        close_draft(self.draft.directory, self.draft.workspace.directory)

    def clear(self) -> PageUpdate:
        self.draft.clear()
        return self._reset_controls(None)

    def load_example(self) -> PageUpdate:
        from sewall.app.examples import load_example

        description = load_example(self.draft)
        return self._reset_controls(build_notice(description))

    def add_uploads(self, name: str, uploads: Mapping[str, Path]) -> PageUpdate:
        self.draft.add_uploads(name, uploads)
        return PageUpdate(outputs={"note": None})

    def remove_input(self, name: str) -> PageUpdate:
        if name in self.draft.files:
            self.draft.remove_input(name)
        return PageUpdate(outputs={"note": None})

    def set_controls(self, control_values: Mapping[str, ControlValue]) -> PageUpdate | None:
        if control_values.items() <= (self.draft.form.get_initial_values() | self.draft.control_values).items():
            return None  # the browser confirms an update
        self.draft.control_values |= control_values
        return PageUpdate()

    def set_label(self, label: str) -> None:
        self.draft.label = label
        self.draft.write_state()

    def save_edit(self, name: str, version: int, content: dict[str, Any]) -> PageUpdate:
        """Store an edit. The editor is rendered again only if the edit was made in an outdated ``version`` of it."""
        editor, draft = get_editor(self.draft.form.command, name), self.draft
        with draft.restrict_reads():
            editor.save_content(draft, content)
            is_current = version == self._editor_versions[name]
            self._editor_contents[name] = (editor.load_content(draft), True) if is_current else _UNRENDERED
        sheet_option = f"{name}_sheet"  # an edited table is no longer a workbook
        return PageUpdate(control_values={sheet_option: ""} if draft.control_values.pop(sheet_option, "") else {})

    def start_run(self) -> PageUpdate:
        """Start the run, unless it would fail on its input."""
        if not self.draft.analysis.preview:
            validate_draft(self.draft)
        elif error := self.get_preview().error:
            raise error
        return PageUpdate(run=self.draft.start_run())

    def _reset_controls(self, note: ui.Tag | None) -> PageUpdate:
        """Return an update that shows ``note``, and sets every control to its value in the draft."""
        initial_values = self.draft.form.get_initial_values()
        return PageUpdate(
            outputs={"note": note}, control_values=initial_values | self.draft.control_values, label=self.draft.label
        )

    def _render_outputs(self) -> dict[str, ui.Tag | None]:
        """Render the editors whose content has changed, the lists of files and the menus."""
        draft, fields, outputs = self.draft, self.draft.form.fields, dict[str, ui.Tag | None]()
        with draft.restrict_reads():
            for name in self.editor_names:
                outputs |= self._render_editor(name)
            attachments = {name: build_menu(fields[name], entries) for name, entries in _list_menus(draft).items()}
        attachments |= {
            name: build_file_summary(name, path, draft.list_input_files(name)) for name, path in draft.files.items()
        }
        for name, form_field in fields.items():
            if output_id := get_attachment_id(form_field):
                outputs[output_id] = attachments.get(name)
        return outputs

    def _render_editor(self, name: str) -> dict[str, ui.Tag | None]:
        draft, is_edited = self.draft, name in self.draft.edits
        content = get_editor(draft.form.command, name).load_content(draft) if draft.files or is_edited else None
        if (content, is_edited) == self._editor_contents[name]:
            return {}
        self._editor_contents[name] = content, is_edited
        self._editor_versions[name] += 1
        editor = build_editor(draft.form, name, content, version=self._editor_versions[name], is_edited=is_edited)
        return {get_editor_id(name): editor}


def _list_menus(draft: RunDraft) -> dict[str, dict[str, list[str]]]:
    if not draft.files:  # an empty form need not wait for the readers' imports
        return {}
    from sewall.app.menu_entries import list_menu_entries

    return list_menu_entries(draft)
