"""The bibliography. A report lists the works that its methods paragraph cites.

``works.txt`` has one work per line, in alphabetical order: the citation key, a colon, and the reference.
"""

from pathlib import Path


def read_works() -> dict[str, str]:
    """Return each work's reference, by citation key."""
    lines = Path(__file__).with_name("works.txt").read_text(encoding="utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines)


def find_citations(text: str) -> list[str]:
    """Return the references of the works whose citation keys occur in ``text``.

    >>> find_citations("We grew a forest (Breiman 2001).")
    ['Breiman L (2001) Random forests. Machine Learning 45:5-32.']
    """
    return [reference for key, reference in read_works().items() if key in text]
