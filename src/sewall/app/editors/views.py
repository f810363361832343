"""The HTML of the editors. The scripts ``sheet.js`` and ``study.js`` build their controls from ``data-content``."""

import json
from collections.abc import Mapping
from typing import Any

from shiny import ui

from sewall.app.components import format_docstring
from sewall.app.forms import Form
from sewall.core import format_list

_EDITOR_NAMES = ("study", "samples", "sites", "design")  # each can depend on the files of those before it

_TABLE_TEXTS = {
    "sites": (
        "Sites, groups and dates",
        "Give each site the year or date of its sample. Leave ``first_record`` empty for native sites. A site with no "
        "values is left out.",
    ),
    "design": (
        "Design",
        "One row for each sample. If the counts have no header, list the samples in the order of its columns. Leave "
        "``replicate`` empty for a founder sample that all lines share.",
    ),
    "samples": ("Sample table", "An individual without a site is left out."),
}
_OPTIONAL_SITES_TEXTS = (
    "Groups and coordinates",
    "Give every site a group for the AMOVA, or at least four sites coordinates for isolation by distance.",
)
_PASTE_HELP = "Type in the cells, or paste a block from a spreadsheet."
_EMPTY_NOTICES = {
    "study": "Drop a study file together with the files that it names, or a DIYABC project. With genotypes alone, you "
    "get a study to adapt.",
    "sites": "Without a sites table, drop the genotypes to get one to fill in.",
    "design": "Without a design, drop the counts to get one to fill in.",
}
_STUDY_HELP = {
    "genotypes, samples": "The files of genotypes and of each individual's site, or ``samples: [Asia, Hawaii]`` with "
    "a name for each POP block. ``ignore: [Guam]`` leaves a site out.",
    "priors": "``size: uniform(100, 10000)``; also ``log_uniform(min, max)``, ``normal(mean, sd, min, max)``, "
    "``log_normal(median, factor)``, ``gamma(mean, shape)`` or a number.",
    "conditions": "``[arrival < split]`` orders events.",
    "demes": "The populations of all scenarios. Each but the root has ``ancestors: [Asia]`` and a ``start_time``, in "
    "generations ago. Several ancestors need ``proportions: [share, 1 - share]``.",
    "epochs": "A deme's sizes, from the oldest. A bottleneck is ``[{start_size: founders, end_time: arrival - 5}, "
    "{start_size: size}]``.",
    "migrations": "``[{demes: [Asia, Hawaii], rate: m}]``, or with ``source`` and ``dest`` for one direction.",
    "scenarios": "Only what differs from ``demes``: ``from-hawaii: {California: {ancestors: [Hawaii]}}``.",
    "sampled": "``{Hawaii: 12}`` for a sample taken 12 generations ago.",
    "loci": "``{microsatellites: {mutation_rate: 5e-4, motif: 2}}``. The rate may be the name of a prior.",
}


def list_editor_names(form: Form) -> list[str]:
    """List the parameters of ``form`` that have an editor."""
    return [name for name in _EDITOR_NAMES if name in form.fields]


def get_editor_id(name: str) -> str:
    """Return the Shiny output ID of the editor of the parameter ``name``."""
    return f"editor_{name}"


def get_edit_id(name: str) -> str:
    """Return the Shiny input ID that carries the ``version`` and the edited ``content`` of that editor."""
    return f"edit_{name}"


def build_editor(
    form: Form, name: str, content: Mapping[str, Any] | None, *, version: int, is_edited: bool
) -> ui.Tag | None:
    """Build the editor of the parameter ``name``. The browser returns ``version`` with each edit."""
    is_required = form.fields[name].option.is_required
    if content is None:
        return ui.div(_EMPTY_NOTICES[name], class_="notice") if is_required else None
    attributes: ui.TagAttrs = {
        "data-name": name,
        "data-input": get_edit_id(name),
        "data-version": str(version),
        "data-content": json.dumps(content),
        "data-edited": is_edited,
        "class": "editor",
    }
    if name == "study":
        editor = ui.Tag("sewall-study", attributes)
        return ui.tags.section(ui.h2(content["file_name"]), editor, _build_study_help(), class_="panel study")
    title, help_text = _OPTIONAL_SITES_TEXTS if name == "sites" and not is_required else _TABLE_TEXTS[name]
    hidden_keys = format_list(content["hidden"])
    body = (
        ui.p(*format_docstring(f"{_PASTE_HELP} {help_text}"), class_="help"),
        ui.Tag("sewall-sheet", attributes),
        ui.p(f"Hidden, since the genotypes no longer have them: {hidden_keys}.", class_="help")
        if hidden_keys
        else None,
    )
    if not is_required:
        return ui.tags.details(ui.tags.summary(f"{title}: show or edit"), *body, class_="panel", open=is_edited)
    return ui.tags.section(ui.h2(title), *body, class_="panel")


def _build_study_help() -> ui.Tag:
    entries = [(ui.tags.dt(name), ui.tags.dd(*format_docstring(text))) for name, text in _STUDY_HELP.items()]
    return ui.tags.details(ui.tags.summary("Help on the fields of a study"), ui.tags.dl(*entries), class_="study-help")
