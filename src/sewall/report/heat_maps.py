"""Heat maps with labelled rows and columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sewall.core import Floats
from sewall.report.style import compute_font_size, create_figure, shorten_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABEL_COUNT = 200
_MAX_SIDE_LENGTH = 9.5  # inches


@contextmanager
def create_heat_map(
    values: Floats,
    row_labels: Sequence[str],
    column_labels: Sequence[str],
    *,
    label: str,
    palette: str,
    limits: tuple[float, float],
    cell_inches: float,
) -> Iterator[Axes]:
    """Draw a heat map in a new figure, and yield its axes for further drawing.

    Parameters
    ----------
    values
        Shape (row, column). NaN is left blank.
    row_labels, column_labels
        Omitted if there are more than 200.
    label
        The label of the colour bar.
    palette
        The name of a Matplotlib colour map.
    limits
        The values at the two ends of the colour map.
    cell_inches
        The preferred side length of a cell.
    """
    row_labels, column_labels = (
        [shorten_label(name) for name in names if len(names) <= _MAX_LABEL_COUNT]
        for names in (row_labels, column_labels)
    )
    side_length = min(2 + cell_inches * len(values), _MAX_SIDE_LENGTH)
    margin, font_size = (
        0.07 * max(map(len, row_labels + column_labels), default=0),
        compute_font_size(side_length, len(values)),
    )
    with create_figure(side_length + margin + 0.9, side_length + 0.7 * margin) as figure:
        axes = figure.add_subplot()
        image = axes.imshow(values, cmap=palette, vmin=limits[0], vmax=limits[1], interpolation="none")
        figure.colorbar(image, shrink=0.5, label=label).outline.set_visible(False)
        axes.set_xticks(
            range(len(column_labels)), column_labels, rotation=55, ha="right", rotation_mode="anchor", size=font_size
        )
        axes.set_yticks(range(len(row_labels)), row_labels, size=font_size)
        axes.spines[:].set_visible(False)
        yield axes
