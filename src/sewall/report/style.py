"""The style that all figures share. Matplotlib is imported only when a figure is drawn."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sewall.report.fonts import apply_fallback_fonts

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

TEXT_COLOUR, MUTED_COLOUR, FAINT_COLOUR, ACCENT_COLOUR, ALERT_COLOUR = (
    "#22282e",
    "#6b7680",
    "#cfd6dc",
    "#0072b2",
    "#d55e00",
)

_COLOUR_BLIND_SAFE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c7a00", "#7a5195")
_RC_PARAMS: dict[Any, Any] = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9.5,
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,  # a $ in a user's label is literal
    "text.hinting": "none",  # faster, and text has the same width in PNG and SVG
    "axes.edgecolor": MUTED_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # automatic title placement would measure all ticks on every draw
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "xtick.labelcolor": TEXT_COLOUR,
    "ytick.labelcolor": TEXT_COLOUR,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.fonttype": "none",
    "svg.hashsalt": "sewall",  # makes the SVG deterministic
}


@contextmanager
def _apply_style() -> Iterator[None]:
    import matplotlib

    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # see describe_missing_fonts
        yield


@contextmanager
def create_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a new figure, sized in inches. The style applies inside the block."""
    from matplotlib.figure import Figure

    with _apply_style():
        yield (figure := Figure(figsize=(width, height), layout="constrained"))
        apply_fallback_fonts(figure)


def get_colours(count: int) -> list[Any]:
    """Return ``count`` distinct colours. Up to eight are safe for colour-blind readers."""
    if count <= len(_COLOUR_BLIND_SAFE):
        return list(_COLOUR_BLIND_SAFE[:count])
    from matplotlib import colormaps

    return [colormaps["turbo"](0.05 + 0.9 * index / (count - 1)) for index in range(count)]


def shorten_label(label: str, max_length: int = 32) -> str:
    """Replace the middle of a label longer than ``max_length`` characters by an ellipsis."""
    return label if len(label) <= max_length else f"{label[: max_length // 2]}\u2026{label[1 - max_length // 2 :]}"


def compute_font_size(inches: float, label_count: int) -> float:
    """Return the font size, in points, at which ``label_count`` labels fit along an axis of ``inches``."""
    return min(55 * inches / label_count, 9.5)


def render_figure(figure: Figure) -> dict[str, bytes]:
    """Return the content of the figure's files, by extension. This fixes the figure's layout.

    Measuring text is most of the cost, and Matplotlib would repeat it for the layout and for each file.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    svg, png = io.BytesIO(), io.BytesIO()
    axis_list = [axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
    with _apply_style():
        figure.set_dpi(_RC_PARAMS["savefig.dpi"])
        FigureCanvasAgg(figure)  # the layout and the PNG share its renderer, which caches text metrics
        for axis in axis_list:
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 2})
        for axis in axis_list:
            _fix_label_positions(axis)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return {"svg": svg.getvalue(), "png": png.getvalue()}


def _fix_label_positions(axis: Axis) -> None:
    """Keep the label of a drawn ``axis`` where it is, so that later draws need not measure the tick labels."""
    display_position = axis.label.get_transform().transform(axis.label.get_position())
    axis.set_label_coords(*axis.axes.transAxes.inverted().transform(display_position))
    if not axis.offsetText.get_text():  # the offset text is positioned below the tick labels
        for tick in (*axis.majorTicks, *axis.minorTicks):
            tick.label1.set_in_layout(False)
