"""In-page editors for study files, and for the tables of sites, samples and designs."""

from typing import Any, Protocol

from sewall.app.drafts import RunDraft


class InputEditor(Protocol):
    """The editor of one file parameter. Call its methods inside ``RunDraft.restrict_reads``."""

    def load_content(self, draft: RunDraft) -> dict[str, Any] | None:
        """Update the file to match the draft's other inputs, and return the content to display, if any."""

    def save_content(self, draft: RunDraft, content: dict[str, Any]) -> None:
        """Store ``content``, as the browser sent it, in the draft."""


def get_editor(command: str, name: str) -> InputEditor:
    """Return the editor of a parameter from ``views.list_editor_names``. This imports the readers."""
    from sewall.app.editors.study import StudyEditor
    from sewall.app.editors.tables import TableEditor
    from sewall.app.table_specs import get_table_spec

    return StudyEditor() if name == "study" else TableEditor(get_table_spec(command, name))
