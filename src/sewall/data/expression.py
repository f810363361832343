"""Arithmetic expressions of named parameters, such as ``arrival - duration``. They are never executed as Python."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from sewall.core import Floats, InputError, stored_as

ParameterValues = Mapping[str, Floats]  # parameter name to values of shape (row,)
Term = float | str | tuple[Any, ...]  # a number, a parameter name, or (operation, *operands)

NAME_PATTERN = r"[^\W\d][\w.]*"
MAX_TOKEN_COUNT = 200

_TOKEN = re.compile(rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>{NAME_PATTERN})|\*\*|\S")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_FUNCTION_ARITIES = {"exp": 1, "log": 1, "log10": 1, "sqrt": 1, "min": 2, "max": 2}
_OPERATIONS: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True)
class Expression:
    """A parsed expression: its syntax tree ``term``, and its source ``text``.

    >>> Expression.parse("t1 - 2 * d").evaluate({"t1": np.array([10.0]), "d": np.array([3.0])}, 1)
    array([4.])
    """

    term: Term = field(metadata=stored_as("term"))
    text: str = field(compare=False)
    location: str = field(default="", compare=False)  # file and line, for error messages

    @classmethod
    def parse(cls, text: str, location: str = "Expression") -> Self:
        """Parse ``text``. ``location`` prefixes error messages."""
        tokens = list(_TOKEN.finditer(text))
        if len(tokens) > MAX_TOKEN_COUNT:
            raise InputError(f"{location}: an expression may have {MAX_TOKEN_COUNT} parts at most. Shorten this one.")
        # Names and numbers become placeholders, so that Python's parser accepts `t1.2`, `lambda` and `007`.
        python_tokens = [
            f"_{token_index}" if token.lastgroup else token[0].replace("^", "**")
            for token_index, token in enumerate(tokens)
        ]
        try:
            if not all(token.lastgroup or token[0] in "+-**/^()," for token in tokens):
                raise SyntaxError
            term = _build_term(ast.parse(" ".join(python_tokens), mode="eval").body, tokens)
        except SyntaxError:
            raise InputError(
                f"{location}: cannot read '{text}' as a number or an expression. Use numbers with a decimal point, "
                f"parameter names, + - * / ^, brackets and the functions {', '.join(_FUNCTION_ARITIES)}."
            ) from None
        return cls(term, " ".join(text.split()), location)

    @classmethod
    def from_number(cls, value: float, location: str = "") -> Self:
        """Return a constant expression."""
        return cls(float(value), f"{value:g}", location)

    @property
    def names(self) -> tuple[str, ...]:
        """Distinct parameter names, in order of first appearance."""
        return tuple(dict.fromkeys(_iter_names(self.term)))

    @property
    def additive_names(self) -> tuple[str, ...]:
        """Names that are only added or subtracted, and therefore have the unit of the expression."""
        return tuple(_iter_names(self.term, operations=("+", "-")))

    def evaluate(self, values: ParameterValues, row_count: int) -> Floats:
        """Return the expression's values, of shape (row_count,), for parameter ``values`` of the same shape."""
        if isinstance(self.term, str):
            return values[self.term]
        with np.errstate(all="ignore"):  # callers validate the result and name the failing expression
            return np.full(row_count, _evaluate_term(self.term, values), dtype=np.float64)

    def __str__(self) -> str:
        return self.text


def _build_term(node: ast.expr, tokens: list[re.Match[str]]) -> Term:
    """Convert a Python syntax tree over placeholders for ``tokens``. Raise ``SyntaxError`` at an unsupported node."""
    match node:
        case ast.Name(placeholder):
            token = tokens[int(placeholder[1:])]
            return float(token[0]) if token.lastgroup == "number" else token[0]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)], _build_term(left, tokens), _build_term(right, tokens)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return "-" if isinstance(sign, ast.USub) else "+", 0.0, _build_term(operand, tokens)
        case ast.Call(ast.Name(placeholder), arguments, []):
            if _FUNCTION_ARITIES.get(function_name := tokens[int(placeholder[1:])][0]) == len(arguments):
                return function_name, *(_build_term(argument, tokens) for argument in arguments)
    raise SyntaxError


def _iter_names(term: Term, operations: tuple[str, ...] = tuple(_OPERATIONS)) -> Iterator[str]:
    """Yield the parameter names in ``term``, descending only through the given ``operations``."""
    if isinstance(term, str):
        yield term
    elif isinstance(term, tuple) and term[0] in operations:
        for operand in term[1:]:
            yield from _iter_names(operand, operations)


def _evaluate_term(term: Term, values: ParameterValues) -> Floats | float:
    if isinstance(term, tuple):
        return _OPERATIONS[term[0]](*(_evaluate_term(operand, values) for operand in term[1:]))
    return values[term] if isinstance(term, str) else term
