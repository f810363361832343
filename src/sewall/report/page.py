"""The HTML report: the answer, its uncertainty, figures and methods, in one self-contained file."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from sewall.core import Provenance
from sewall.report.citations import find_citations
from sewall.report.tables import format_cell

_MAX_TABLE_ROWS = 200  # displayed on the page; the table's file has all rows


@dataclass(frozen=True)
class FigureReference:
    """A figure on the page. ``name`` is a key of the result's ``plots()``."""

    name: str
    caption: str


Block = str | pl.DataFrame | FigureReference | list[FigureReference]


@dataclass(frozen=True)
class Section:
    """A titled sequence of paragraphs, tables, figures and rows of figures."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Page:
    """The content of a report.

    Attributes
    ----------
    answer
        The headline.
    is_warning
        Whether the headline is highlighted as a warning.
    details
        The lines below the headline.
    methods
        The methods paragraph. The works that it cites are listed below it.
    """

    title: str
    answer: str
    is_warning: bool = False
    details: Sequence[str] = ()
    sections: Sequence[Section] = ()
    methods: str = ""

    @property
    def citations(self) -> list[str]:
        return find_citations(self.methods)

    def to_html(self, svgs: Mapping[str, bytes], provenance: Provenance) -> str:
        """Render the page, with the SVG of each figure embedded. All text is escaped."""
        import jinja2

        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("sewall.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["cell"] = format_cell
        templates.tests.update(
            table=lambda block: isinstance(block, pl.DataFrame),
            figure=lambda block: isinstance(block, FigureReference),
        )
        encoded_svgs = {name: base64.b64encode(svg).decode() for name, svg in svgs.items()}
        return templates.get_template("page.html").render(
            page=self, svgs=encoded_svgs, run=provenance.to_dict(), max_row_count=_MAX_TABLE_ROWS
        )


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage with at most one decimal.

    >>> format_percent(0.1234), format_percent(0.5), format_percent(0.004)
    ('12.3 %', '50 %', '0.4 %')
    """
    return f"{round(100 * fraction, 1):g} %" if not 0 < fraction < 0.0005 else "under 0.1 %"
