"""Detection of names that are probably two spellings of one individual or site."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

_MIN_SIMILARITY = 0.8
_MAX_TOKEN_COUNT, _MAX_NAME_LENGTH = 40, 200
_MAX_COMPARISON_COUNT = 200_000  # of fuzzy comparisons; differences in case, separators and affixes are always found


def find_near_match(first_names: Iterable[str], second_names: Iterable[str]) -> tuple[str, str] | None:
    """Return a name from each collection such that the two nearly match, or None.

    Names nearly match if they differ only in case, accents, separators or leading zeros, by a prefix or a suffix, or by
    a misspelling. Names with different numbers do not, since individuals are numbered consecutively.

    >>> find_near_match(["fly12", "Tokio"], ["fly13", "Tokyo"]), find_near_match(["fly1"], ["fly10"])
    (('Tokio', 'Tokyo'), None)
    """
    first, second = ({_tokenise_name(name): name for name in names} for names in (first_names, second_names))
    if match := _find_contained_name(first, second):
        return match
    if match := _find_contained_name(second, first):
        return match[1], match[0]
    for first_tokens, second_tokens in islice(_iter_equally_numbered(first, second), _MAX_COMPARISON_COUNT):
        letters = ("".join(filter(str.isalpha, tokens)) for tokens in (first_tokens, second_tokens))
        if difflib.get_close_matches(next(letters), letters, cutoff=_MIN_SIMILARITY):
            return first[first_tokens], second[second_tokens]
    return None


def find_single_typo(first_names: Iterable[str], second_names: Iterable[str]) -> tuple[str, str] | None:
    """Return a name from each collection such that deleting at most one character from each makes them equal, or None.

    >>> find_single_typo(["fly21"], ["bee12", "fly12"]), find_single_typo(["1"], ["2"])
    (('fly21', 'fly12'), None)
    """
    name_by_variant = {variant: name for name in first_names for variant in _iter_deletions(name)}
    matches = (
        (name_by_variant[variant], name)
        for name in second_names
        for variant in _iter_deletions(name)
        if variant in name_by_variant
    )
    return next(matches, None)


def _iter_deletions(name: str) -> Iterator[str]:
    """Yield ``name``, and its non-empty variants that lack one character."""
    text = name.casefold()[:_MAX_NAME_LENGTH]
    return filter(None, (text[:index] + text[index + 1 :] for index in range(len(text) + 1)))


def _tokenise_name(name: str) -> tuple[str, ...]:
    """Split ``name`` into runs of lower-case letters without accents, and numbers without leading zeros."""
    text = "".join(
        character for character in unicodedata.normalize("NFKD", name) if not unicodedata.combining(character)
    )
    tokens = re.findall(r"[^\W\d_]+|\d+", text.casefold())[:_MAX_TOKEN_COUNT]
    return tuple(token.lstrip("0") or "0" for token in tokens)


def _find_contained_name(
    names: dict[tuple[str, ...], str], containing_names: dict[tuple[str, ...], str]
) -> tuple[str, str] | None:
    """Return a name and another whose tokens include its tokens as a run. Both arguments are keyed by tokens."""
    for tokens, containing_name in containing_names.items():
        for start in range(len(tokens)):
            for stop in range(start + 1, len(tokens) + 1):
                if tokens[start:stop] in names:
                    return names[tokens[start:stop]], containing_name
    return None


def _iter_equally_numbered(
    first: Iterable[tuple[str, ...]], second: Iterable[tuple[str, ...]]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Yield the pairs of tokenised names that have the same numbers."""
    second_by_numbers = defaultdict(list)
    for tokens in second:
        second_by_numbers[tuple(filter(str.isdecimal, tokens))].append(tokens)
    for tokens in first:
        yield from ((tokens, other) for other in second_by_numbers[tuple(filter(str.isdecimal, tokens))])
