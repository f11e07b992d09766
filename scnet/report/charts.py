"""Line charts, as SVG."""

import io
from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike


def line_chart(title: str, x_label: str, lines: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> bytes:
    """Lines take their colours by their place, so an empty one keeps the others' the same."""
    figure = Figure((4.2, 2.9), layout="constrained")
    axes = figure.subplots()
    drawn = {name: axes.plot(*points)[0] for name, points in lines.items()}
    shown = {name: line for name, line in drawn.items() if len(line.get_xydata())}  # type: ignore[arg-type]
    for text in axes.legend(shown.values(), shown.keys(), frameon=False).get_texts():
        text.set_parse_math(False)
    axes.set(title=title, xlabel=x_label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
