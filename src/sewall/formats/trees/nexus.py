"""Parser for the trees of NEXUS files, as written by BEAST, MrBayes, ape and Mesquite."""

import re
from collections.abc import Iterator

from sewall.core import InputError
from sewall.data import Phylogeny
from sewall.formats.trees.newick import (
    QUOTED_PATTERN,
    NewickParser,
    format_offset_location,
    strip_comments,
    unquote_label,
)

_COMMAND = re.compile(rf"\s*+(\w*+)((?:(?<![^\s(,)=])(?:{QUOTED_PATTERN})|[^;])*+);?")
_TREE = re.compile(rf"\s*+u?tree\b(?:{QUOTED_PATTERN}|[^=;])*+=\s*+", re.IGNORECASE)
_TOKEN = re.compile(rf"{QUOTED_PATTERN}|[^\s,]+")
_TRANSLATION_ENTRY = re.compile(rf"\s*+({QUOTED_PATTERN}|[^\s,]++)\s*+({QUOTED_PATTERN}|[^,]*+)\s*+,?")


def parse_nexus(text: str, source: object) -> Iterator[Phylogeny]:
    """Yield the trees of a text that starts with ``#NEXUS``, with translated tip names."""
    text = strip_comments(text, source)
    offset, tree_count = text.find("#") + len("#NEXUS"), 0
    taxa: dict[str, str] = {}
    translation: dict[str, str] = {}
    while offset < len(text):
        if tree_match := _TREE.match(text, offset):
            parser = NewickParser(text, source)
            yield parser.parse_tree(tree_match.end(), translation or taxa)
            offset, tree_count = parser.offset + 1, tree_count + 1
        elif command := _COMMAND.match(text, offset):
            if (keyword := command[1].lower()) == "translate":
                translation = _parse_translation(command[2], format_offset_location(source, text, command.start(1)))
            elif keyword == "taxlabels":  # without a translate table, a tip may be a one-based index into this list
                names = [unquote_label(token) for token in _TOKEN.findall(command[2])]
                taxa = {str(taxon_number): name for taxon_number, name in enumerate(names, 1)}
                taxa |= {name: name for name in names}
            elif keyword == "begin":
                translation = {}
            offset = command.end()
    if not tree_count:
        raise InputError(f"{source} is a NEXUS file without a tree. Give one that has a TREES block.")


def _parse_translation(entries: str, location: str) -> dict[str, str]:
    """Parse the body of a ``translate`` command into a mapping from keys to taxon names."""
    pairs = [(unquote_label(key), name) for key, name in _TRANSLATION_ENTRY.findall(entries.strip())]
    if len(dict(pairs)) < len(pairs) or any(not name or "\n" in name.strip() for _, name in pairs):
        raise InputError(f"{location}: each entry of a translate table needs a number of its own, a name and a comma.")
    return {key: unquote_label(name) for key, name in pairs}
