"""Parser for Newick trees with SIMMAP regime maps. It is iterative, so nesting depth is unlimited."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from sewall.core import InputError, format_list, format_location, validate_limit
from sewall.data import Phylogeny, RegimeMap

MAX_NODE_COUNT = 20_000_000
QUOTED_PATTERN = r"""'(?:[^']|'')*+'|"[^"]*+\""""

_ROUNDING_TOLERANCE = 1e-5  # the segments of a branch may exceed its length by this plus 0.1 %
_NODE = re.compile(rf"""([(,)])\s*+({QUOTED_PATTERN}|[^(),:;]*+)\s*+(?::\s*+((?:\{{[^{{}}();]*+\}})?[^(),;]*+))?""")
_TERMINATOR = re.compile(r"[\s;]*+")
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^\s(,)=\]])(?:{QUOTED_PATTERN})|\[")  # a quote inside a label is literal
_BRACKET = re.compile(r"[\[\]]")
_MAP_COMMENT = re.compile(r"\[&map\s*+=\s*+(\{[^{}]*+\})\s*+\]", re.IGNORECASE)  # SIMMAP 1.5


def strip_comments(text: str, source: object) -> str:
    """Remove bracketed comments, keeping their newlines (for line numbers) and the braces of SIMMAP 1.5 maps."""
    if "[" not in text:
        return text
    fragments, fragment_start, offset = [], 0, 0
    while match := _QUOTED_OR_COMMENT.search(text, offset):
        offset = match.end()
        if match[0] == "[":
            fragment, offset = text[fragment_start : match.start()], _find_comment_end(text, match.start(), source)
            map_match = _MAP_COMMENT.match(text, match.start()) if fragment.rstrip().endswith(":") else None
            fragments += [fragment, map_match[1] if map_match else "\n" * text.count("\n", match.start(), offset)]
            fragment_start = offset
    return "".join([*fragments, text[fragment_start:]])


def _find_comment_end(text: str, start: int, source: object) -> int:
    """Return the offset after the comment that opens at ``start``. Comments may be nested."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            return bracket.end()
    raise InputError(f"{format_offset_location(source, text, start)}: a comment opens with [ but never closes.")


def format_offset_location(source: object, text: str, offset: int) -> str:
    """Return the source and line of character ``offset`` in ``text``, for error messages."""
    return format_location(source, text.count("\n", 0, offset) + 1)


def unquote_label(token: str) -> str:
    """Remove the quotes of a quoted label, or the newlines of an unquoted one."""
    if len(token) > 1 and token[0] in "'\"" and token[-1] == token[0]:
        return token[1:-1].replace("''", "'").strip()
    return token.replace("\n", "").strip()  # some programs wrap lines inside a name


def parse_newick(text: str, source: object, *, dated: bool = True) -> Iterator[Phylogeny]:
    """Yield the trees in ``text``. ``source`` is used in error messages.

    If ``dated`` is false, branch lengths are ignored and tip names may repeat.
    """
    text = strip_comments(text, source)
    offset = _skip_terminators(text, 0)
    if offset == len(text):
        raise InputError(f"{source} holds no complete Newick tree. Give a tree such as ((A:1,B:1):1,C:2);")
    while offset < len(text):
        parser = NewickParser(text, source, dated=dated)
        yield parser.parse_tree(offset)
        offset = _skip_terminators(text, parser.offset)


def _skip_terminators(text: str, offset: int) -> int:
    return match.end() if (match := _TERMINATOR.match(text, offset)) else offset


def _count_nodes(text: str, start: int) -> int:
    """Estimate the node count without parsing, so that an oversized tree is rejected quickly.

    Punctuation in quoted names makes the estimate inexact.
    """
    semicolon = text.find(";", start)
    end = len(text) if semicolon < 0 else semicolon
    return 1 + text.count("(", start, end) + text.count(",", start, end)


class NewickParser:
    """Single-use parser for one tree in a text without comments. After parsing, ``offset`` is the end of the tree."""

    def __init__(self, text: str, source: object, *, dated: bool = True) -> None:
        self.text, self.source, self.dated, self.offset = text, source, dated, 0
        self._parent, self._branch_lengths = array("q", [-1]), array("d", [0.0])
        self._tip_names: list[str] = []
        self._node_labels: dict[int, str] = {}
        self._segments: dict[int, list[tuple[str, float]]] = {}

    def parse_tree(self, start: int, translation: Mapping[str, str] | None = None) -> Phylogeny:
        """Parse the tree at offset ``start``, renaming tips by the NEXUS ``translation`` table."""
        validate_limit(self.source, _count_nodes(self.text, start), MAX_NODE_COUNT, "nodes in one tree")
        self._parse_nodes(start)
        names = [translation.get(name, name) for name in self._tip_names] if translation else self._tip_names
        if self.dated and len(set(names)) < len(names):
            duplicates = format_list(f"'{name}'" for name, count in Counter(names).items() if count > 1)
            raise InputError(
                f"{format_offset_location(self.source, self.text, start)}: the tree has duplicate tips, {duplicates}. "
                "Give each tip a name of its own."
            )
        return Phylogeny(
            parent=np.array(self._parent),
            branch_lengths=np.array(self._branch_lengths),
            tip_names=tuple(names),
            regime_map=self._build_regime_map(),
            node_labels=self._node_labels,
        )

    def _parse_nodes(self, start: int) -> None:
        text, parent, branch_lengths = self.text, self._parent, self._branch_lengths
        self.offset, open_node = start, 0
        if not text.startswith("(", start):
            raise self._build_syntax_error("where a tree should open with (")
        while open_node >= 0:
            if not (match := _NODE.match(text, self.offset)):
                raise self._build_syntax_error("before the tree's brackets are closed")
            (delimiter, label, branch), self.offset = match.groups(), match.end()
            if delimiter == ")":
                node, open_node = open_node, parent[open_node]
                if label:
                    self._node_labels[node] = unquote_label(label)
            else:
                node = len(parent)
                parent.append(open_node)
                branch_lengths.append(0.0)
                if node == MAX_NODE_COUNT:  # _count_nodes stopped early at a semicolon in a quoted name
                    validate_limit(self.source, node + 1, MAX_NODE_COUNT, "nodes or more in one tree")
            if text.startswith("(", self.offset):
                if delimiter != ")" and not label and branch is None:
                    open_node = node
                    continue
                raise self._build_syntax_error("where a comma or a semicolon should be")
            if delimiter != ")":
                self._tip_names.append(self._parse_tip_name(label))
            if node and self.dated:
                branch_lengths[node] = self._parse_branch(node, branch)
        if self.offset < len(text) and text[self.offset] != ";":
            raise self._build_syntax_error("after the tree's brackets are closed")

    def _parse_tip_name(self, label: str) -> str:
        if not (name := unquote_label(label)):
            raise InputError(
                f"{self._format_location()}: tip {len(self._tip_names) + 1:,} has no name. Name it, or remove it."
            )
        return name

    def _parse_branch(self, node: int, token: str | None) -> float:
        """Return the length of the branch above ``node``, and store its regime segments if it has any."""
        if not token or token[0] != "{":
            return self._parse_length(node, token)
        map_text, _, length_text = token[1:].partition("}")
        segments = (
            self._parse_simmap_1_5(node, map_text, length_text)
            if length_text.strip()
            else self._parse_simmap_1_0(node, map_text)
        )
        # SIMMAP lists the youngest segment first.
        self._segments[node] = [
            (unquote_label(regime.strip()), segment_length) for regime, segment_length in reversed(segments)
        ]
        if not all(regime for regime, _ in self._segments[node]):
            raise InputError(
                f"{self._format_location()}: {self._describe_branch(node)} has a segment without a regime. Write "
                "{regime,1}."
            )
        return (
            self._parse_length(node, length_text)
            if length_text.strip()
            else sum(segment_length for _, segment_length in self._segments[node])
        )

    def _parse_simmap_1_0(self, node: int, map_text: str) -> list[tuple[str, float]]:
        """Parse the (regime, length) segments of ``{a,1:b,2}``."""
        pairs = (segment.rpartition(",") for segment in map_text.split(":"))
        return [(regime, self._parse_length(node, length_text)) for regime, _, length_text in pairs]

    def _parse_simmap_1_5(self, node: int, map_text: str, length_text: str) -> list[tuple[str, float]]:
        """Parse the (regime, length) segments of ``{a,1,b}3``. The last segment has the remaining length."""
        tokens, branch_length = map_text.split(","), self._parse_length(node, length_text)
        segment_lengths = [self._parse_length(node, token) for token in tokens[1::2]]
        if len(tokens) % 2 == 0 or sum(segment_lengths) > 1.001 * branch_length + _ROUNDING_TOLERANCE:
            raise InputError(
                f"{self._format_location()}: the map of {self._describe_branch(node)} does not fit its length of "
                f"{branch_length:g}. Give each regime but the last a length, as in [&map={{a,1,b}}]3."
            )
        return list(zip(tokens[::2], [*segment_lengths, max(branch_length - sum(segment_lengths), 0.0)], strict=True))

    def _parse_length(self, node: int, token: str | None) -> float:
        if not token:
            raise InputError(
                f"{self._format_location()}: the length of {self._describe_branch(node)} is missing. "
                "Give a dated tree, with all its branch lengths."
            )
        try:
            length = float(token.replace("\n", ""))
        except ValueError:
            length = math.nan
        if not 0 <= length < math.inf:
            raise InputError(
                f"{self._format_location()}: the length of {self._describe_branch(node)} is '{token.strip()[:40]}', "
                f"which is {'negative' if length < 0 else 'not a finite number'}. Branch lengths must be 0 or more."
            )
        return length

    def _describe_branch(self, node: int) -> str:
        is_tip = node == len(self._parent) - 1
        return f"the branch to {'' if is_tip else 'the clade that ends with '}'{self._tip_names[-1]}'"

    def _build_regime_map(self) -> RegimeMap | None:
        if not self._segments:
            return None
        if any(length and node not in self._segments for node, length in enumerate(self._branch_lengths)):
            raise InputError(
                f"{self._format_location()}: only some branches have regimes. Assign a regime to every branch."
            )
        rows = [(node, *segment) for node in sorted(self._segments) for segment in self._segments[node]]
        nodes, names, lengths = map(np.array, zip(*rows, strict=True))
        regimes, regime_indices = np.unique(names, return_inverse=True)
        regime_map = RegimeMap(
            regimes=tuple(regimes.tolist()), node_indices=nodes, regime_indices=regime_indices, segment_lengths=lengths
        )
        return regime_map.remap_nodes(np.arange(len(self._parent)))

    def _format_location(self) -> str:
        return format_offset_location(self.source, self.text, self.offset)

    def _build_syntax_error(self, context: str) -> InputError:
        remainder = self.text[self.offset : self.offset + 30].strip()
        actual = repr(remainder) if remainder else "the end of the file"
        return InputError(
            f"{self._format_location()} holds no complete Newick tree: found {actual} {context}. Check its brackets, "
            "and put quotes around names that hold brackets, commas or colons."
        )
