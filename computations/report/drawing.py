"""Draws each kind of figure as SVG."""

import itertools
import math
from functools import singledispatch

import numpy as np

from computations.figures import Figure, Heatmap, Intervals, Mosaic, Picture, Plot, Slices, Trace
from computations.report.brains import draw_mosaic, draw_slices
from computations.report.canvas import (
    ACCENT,
    DIVERGING,
    INK,
    MUTED,
    NARROW,
    PALETTE,
    SEQUENTIAL,
    WIDE,
    Canvas,
    Scale,
    colours,
)

SQUARE = 620
PALE = "#c9d0d9"
_CHARACTER = 6.6


@singledispatch
def draw(figure: Figure) -> str:
    raise TypeError(f"{type(figure).__name__} cannot be drawn")


def _short(label: str) -> str:
    return label if len(label) <= 32 else f"{label[:18]}…{label[-13:]}"


@draw.register
def _intervals(figure: Intervals) -> str:
    labels = [_short(label) for label in figure.labels]
    left, bottom = 14 + _CHARACTER * max(map(len, labels)), 8 + 19 * len(labels)
    canvas = Canvas(NARROW, bottom + 44)
    x = Scale.covering(np.concatenate([figure.low, figure.high, [figure.reference]]), left, NARROW - 18)
    for value, text in x.ticks():
        canvas.line(x(value), 0, x(value), bottom)
        canvas.text(x(value), bottom + 12, text)
    canvas.line(x(figure.reference), 0, x(figure.reference), bottom, MUTED)
    canvas.text((left + NARROW) / 2, bottom + 33, figure.axis, fill=INK)
    for row, label in enumerate(labels):
        y = 13 + 19 * row
        canvas.text(left - 8, y, label, "end", INK)
        if np.isfinite([figure.low[row], figure.estimate[row], figure.high[row]]).all():
            strong = figure.emphasised is None or figure.emphasised[row]
            colour = ACCENT if strong else "#8793a3"
            canvas.line(x(figure.low[row]), y, x(figure.high[row]), y, colour, 1.6)
            centre = x(figure.estimate[row])
            canvas.add("circle", cx=centre, cy=y, r=3.4, stroke=colour, fill=colour if strong else "#fff")
    return canvas.svg()


@draw.register
def _plot(figure: Plot) -> str:
    width = SQUARE if figure.square else WIDE if len(figure.x_ticks) > 10 else NARROW
    palette = itertools.cycle(PALETTE)
    inks = [PALE if trace.style == "backdrop" else next(palette) for trace in figure.traces]
    canvas, top, cursor = Canvas(width, 0), 10.0, 62.0
    for trace, ink in zip(figure.traces, inks, strict=True):
        if trace.label and len(figure.traces) > 1:
            length = 30 + _CHARACTER * len(_short(trace.label))
            top, cursor = (top + 18, 62.0) if cursor + length > width else (top, cursor)
            canvas.line(cursor, top, cursor + 12, top, ink, 4)
            canvas.text(cursor + 17, top, _short(trace.label), "start", INK)
            cursor += length
    top, bottom = top + 14, top + (width - 64 if figure.square else 250)
    canvas.height = bottom + 44
    xs = [np.asarray(trace.x, float) for trace in figure.traces]
    ys = [np.asarray(v, float) for trace in figure.traces for v in (trace.y, trace.low, trace.high) if v is not None]
    if bars := [x for x, trace in zip(xs, figure.traces, strict=True) if trace.style == "bars" and x.size]:
        xs += [x + side * _spacing(x) / 2 for x in bars for side in (-1, 1)]
        ys.append(np.zeros(1))
    x, y = Scale.covering(np.concatenate(xs), 62, width - 16), Scale.covering(np.concatenate(ys), bottom, top)
    if figure.square:
        span = max(x.high - x.low, y.high - y.low)
        x, y = x.spanning(span), y.spanning(span)
    for value, text in y.ticks():
        canvas.line(x.start, y(value), x.end, y(value))
        canvas.text(x.start - 6, y(value), text, "end")
    for value, text in figure.x_ticks or x.ticks():
        canvas.text(x(value), bottom + 12, text)
    canvas.text((x.start + x.end) / 2, bottom + 33, figure.x_axis, fill=INK)
    canvas.text(9, (top + bottom) / 2, figure.y_axis, fill=INK, turn=-90)
    for index, trace in enumerate(figure.traces):
        _trace(canvas, trace, x, y, inks[index], (min(index, len(bars) - 1), len(bars)))
    return canvas.svg()


def _spacing(positions: np.ndarray) -> float:
    gaps = np.diff(np.unique(positions))
    return float(gaps.min()) if gaps.size else 1.0


def _trace(canvas: Canvas, trace: Trace, x: Scale, y: Scale, colour: str, slot: tuple[int, int]) -> None:
    def points(across: np.ndarray, up: np.ndarray) -> list[str]:
        pairs = np.column_stack([across, y(np.asarray(up, float))]).round(1)
        return [f"{a},{b}" for a, b in pairs[np.isfinite(pairs).all(axis=1)].tolist()]

    across, up = x(np.asarray(trace.x, float)), np.asarray(trace.y, float)
    known = np.isfinite(across) & np.isfinite(up)
    if trace.low is not None and trace.high is not None:
        outline = points(across, np.asarray(trace.low)) + points(across, np.asarray(trace.high))[::-1]
        canvas.add("polygon", points=" ".join(outline), fill=colour, opacity="0.15")
    if trace.style == "bars":
        width = 0.85 * _spacing(across) / slot[1] if across.size > 1 else 40 / slot[1]
        path = "".join(f"M{point}V{y(0):.1f}" for point in points(across + width * (slot[0] - (slot[1] - 1) / 2), up))
        canvas.add("path", d=path, stroke=colour, stroke_width=width)
    elif trace.sizes is not None:
        for a, b, radius in np.column_stack([across, y(up), np.sqrt(np.asarray(trace.sizes) / math.pi)])[known]:
            canvas.add("circle", cx=a, cy=b, r=radius, stroke=colour, fill=colour, fill_opacity="0.25")
    elif trace.style in ("points", "backdrop"):
        path = "".join(f"M{point}h0" for point in dict.fromkeys(points(across, up)))
        canvas.add("path", d=path, stroke=colour, stroke_width=3.5 if up.size > 200 else 6, stroke_linecap="round")
        for name, a, b in itertools.compress(zip(trace.names, across, y(up), strict=False), known):
            side = 1 if a < (x.start + x.end) / 2 else -1
            canvas.text(a + 7 * side, b, _short(name), "start" if side > 0 else "end", INK)
    else:
        dashes = "5 4" if trace.style == "dashed" else "none"
        line = " ".join(points(across, up))
        canvas.add("polyline", points=line, fill="none", stroke=colour, stroke_width=1.8, stroke_dasharray=dashes)


@draw.register
def _heatmap(figure: Heatmap) -> str:
    values = np.concatenate([panel.ravel() for panel in figure.panels.values()])
    values = values[np.isfinite(values)]
    high = float(np.abs(values).max(initial=0)) or 1.0
    low, stops = (-high, DIVERGING) if (values < 0).any() else (0.0, SEQUENTIAL)
    rows = [_short(label) for label in figure.row_labels] if len(figure.row_labels) <= 60 else []
    columns = [_short(label) for label in figure.column_labels] if len(figure.column_labels) <= 30 else []
    left, under = (8 + _CHARACTER * max(map(len, labels), default=0) for labels in (rows, columns))
    across = math.ceil(len(figure.panels) / math.ceil(len(figure.panels) / 4))
    width = NARROW if across == 1 else WIDE
    side = (width - left) / across - 12
    square = not rows or len(rows) == len(columns)
    height = max(side if square else side * 0.6, 12 * len(rows) if square else 15 * len(rows))
    level = under * len(columns) <= side
    under = 20 if level and columns else under
    cell = 22 + height + under
    canvas = Canvas(width, cell * math.ceil(len(figure.panels) / across) + 40)
    for index, (title, panel) in enumerate(figure.panels.items()):
        x, y = left + index % across * (side + 12), 22 + index // across * cell
        canvas.text(x + side / 2, y - 12, title, fill=INK)
        canvas.image(colours((panel - low) / (high - low), stops), x, y, side, height, smooth=False)
        for row, label in enumerate(rows if index % across == 0 else []):
            canvas.text(x - 6, y + (row + 0.5) * height / len(rows), label, "end")
        for column, label in enumerate(columns):
            middle = x + (column + 0.5) * side / len(columns)
            if level:
                canvas.text(middle, y + height + 11, label)
            else:
                canvas.text(middle, y + height + 6, label, "end", turn=-90)
    canvas.colour_bar(canvas.height - 32, low, high, stops, figure.scale)
    return canvas.svg()


draw.register(Slices, draw_slices)
draw.register(Mosaic, draw_mosaic)


@draw.register
def _picture(figure: Picture) -> str:
    rows, columns = figure.pixels.shape[:2]
    width = WIDE if columns > 1.5 * rows else NARROW
    canvas = Canvas(width, width * rows / columns)
    canvas.image(figure.pixels, 0, 0, canvas.width, canvas.height, smooth=True)
    return canvas.svg()
