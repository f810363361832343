"""Translation of the library's messages, which name flags, commands and paths, to the terms of a form."""

import html
import re

from sewall.app.forms import Form
from sewall.app.registry import ANALYSES

_FLAG = re.compile(
    r"(?:\b(?P<verb>[Gg]ive|[Uu]se|[Aa]dd) )?(?<![\w'-])--(?P<negation>no-)?(?P<name>[a-z][a-z0-9-]*)"
    r"(?: (?P<value>'[^']*'|-?\w+(?:[.,-]\w+)*))?"
)
_SUBJECT = re.compile(r"^(Error: )?([a-z][a-z0-9_]*)(?= is )")  # as in "min_count is 0."
_CODE_SPAN = re.compile(r"``(--[a-z0-9-]+|[a-z0-9]+(?:_[a-z0-9]+)+)``")
_PARAMETER = re.compile(r"(?<![^\s(])[a-z0-9]+(?:_[a-z0-9]+)+(?=[,.)]?(?:\s|$))")  # as in "Give k or max_k."
_COMMAND = re.compile(r"(?:'|``)sewall ([a-z ]+)(?:'|``)")
_REPORT_PROSE = re.compile(r"(?<=<p>)[^<]+|(?<=<figcaption>)[^<]+")  # the template escapes all text
_INPUT_DIRECTORY = re.compile(r"(?<![\w/\\])input[/\\](\w+)[/\\]")


def translate_message(text: str, form: Form) -> str:
    """Replace the flags in ``text`` by the labels of the fields of ``form``, and shorten the paths of uploads.

    >>> from sewall.app.forms import build_form
    >>> translate_message("input/counts/a.txt: give --ploidy 1, or lower --max-edges.", build_form("graph fit"))
    'a.txt: set “Ploidy” to 1, or lower “Max edges”.'
    """
    text = _SUBJECT.sub(lambda match: (match[1] or "") + (_quote_label(match[2], form) or match[2]), text)
    text = _CODE_SPAN.sub(lambda match: _quote_label(match[1].removeprefix("--"), form) or match[0], text)
    if "study" not in form.fields:  # a study file has fields with the names of parameters
        text = _PARAMETER.sub(lambda match: _quote_label(match[0], form) or match[0], text)
    return _translate_prose(text, form)


def translate_report(page: str, form: Form) -> str:
    """Translate the paragraphs and captions of the HTML report ``page``. Its tables hold data, and are unchanged."""
    return _REPORT_PROSE.sub(lambda match: html.escape(_translate_prose(html.unescape(match[0]), form)), page)


def _translate_prose(text: str, form: Form) -> str:
    """Replace flags, quoted commands and the paths of uploads. Unlike parameter names, they cannot name an estimate."""
    text = _INPUT_DIRECTORY.sub(lambda match: "" if match[1] in form.fields else match[0], text)
    text = _COMMAND.sub(lambda match: f"“{ANALYSES[match[1]].title}”" if match[1] in ANALYSES else match[0], text)
    return _FLAG.sub(lambda match: _translate_flag(match, form), text)


def _quote_label(name: str, form: Form) -> str | None:
    field = form.fields.get(name.replace("-", "_"))
    return field.quoted_label if field else None


def _translate_flag(match: re.Match[str], form: Form) -> str:
    """Return the replacement of a match of ``_FLAG``. Its ``value`` may be merely the next word of the sentence."""
    if not (label := _quote_label(match["name"], form)):
        return match[0]
    field, verb, value = form.fields[match["name"].replace("-", "_")], match["verb"], match["value"]
    suffix = f" {value}" if value else ""
    if not verb:
        return f"{label}{' (off)' if match['negation'] else ''}{suffix}"
    if field.control_type == "checkbox":
        instruction = f"{'uncheck' if match['negation'] else 'check'} the box {label}{suffix}"
    elif field.option.value_type is bool:
        instruction = f"set {label} to {'no' if match['negation'] else 'yes'}{suffix}"
    elif value and (value in field.choices or not value[0].isalpha()):
        instruction = f"set {label} to {value}"
    else:
        return f"{verb} {label}{suffix}"
    return instruction[0].upper() + instruction[1:] if verb.istitle() else instruction
