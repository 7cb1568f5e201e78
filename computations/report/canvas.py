"""The SVG primitives that figures are drawn with.

A plotting library would take longer to import than most studies take to run.
"""

import base64
import io
import math
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array

WIDE, NARROW = 920, 450
INK, MUTED, RULE, ACCENT = "#1c2530", "#5b6675", "#e2e6ec", "#14678c"
# The palette of Okabe and Ito, which colour-blind readers can tell apart, led by the accent.
PALETTE = (ACCENT, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b6675", "#000000")
DIVERGING = ((20, 70, 140), (110, 170, 215), (247, 247, 247), (240, 150, 110), (165, 20, 40))
SEQUENTIAL = ((247, 249, 251), (150, 200, 220), (20, 103, 140), (10, 35, 70))
GLOWING = ((150, 235, 255), (30, 100, 230), (60, 60, 70), (225, 50, 30), (255, 235, 90))


def colours(fractions: Array, stops: tuple[tuple[int, int, int], ...]) -> NDArray[np.uint8]:
    positions = np.linspace(0, 1, len(stops))
    channels = [np.interp(fractions, positions, channel) for channel in zip(*stops, strict=True)]
    return np.nan_to_num(np.stack(channels, axis=-1), nan=205).astype(np.uint8)


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def covering(cls, values: Array, start: float, end: float) -> "Scale":
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        margin = 0.04 * (high - low) or 0.5 * abs(high) or 1
        return cls(low - margin, high + margin, start, end)

    def spanning(self, span: float) -> "Scale":
        middle = (self.low + self.high) / 2
        return Scale(middle - span / 2, middle + span / 2, self.start, self.end)

    def __call__(self, value: Any) -> Any:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= rough)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(i * step, f"{i * step:.6g}".replace("-", "−")) for i in multiples]


class Canvas:
    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height
        self.elements: list[str] = []

    def add(self, tag: str, content: str = "", **attributes: Any) -> None:
        spelt = " ".join(
            f'{name.replace("_", "-")}="{f"{value:.1f}" if isinstance(value, float) else escape(str(value))}"'
            for name, value in attributes.items()
        )
        self.elements.append(f"<{tag} {spelt}>{escape(content)}</{tag}>")

    def text(self, x: float, y: float, text: str, anchor: str = "middle", fill: str = MUTED, turn: int = 0) -> None:
        printable = "".join(filter(str.isprintable, text))
        place = f"translate({x:.1f} {y:.1f}) rotate({turn})"
        self.add("text", printable, transform=place, dy="0.35em", text_anchor=anchor, fill=fill)

    def line(self, x1: float, y1: float, x2: float, y2: float, stroke: str = RULE, width: float = 1) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, stroke_width=width)

    def image(self, pixels: NDArray[Any], x: float, y: float, width: float, height: float, smooth: bool) -> None:
        from PIL import Image

        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
        self.add(
            "image", href="data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode(),
            x=x, y=y, width=width, height=height, preserveAspectRatio="none",
            image_rendering="auto" if smooth else "pixelated",
        )  # fmt: skip

    def colour_bar(self, y: float, low: float, high: float, stops: Any, label: str) -> None:
        scale = Scale(low, high, self.width / 2 - 130, self.width / 2 + 130)
        self.image(colours(np.linspace(0, 1, 128), stops)[None], scale.start, y, 260, 9, smooth=True)
        self.text(scale.start - 12, y + 4, label, "end", INK)
        for value, text in scale.ticks():
            self.text(scale(value), y + 21, text)

    def svg(self) -> str:
        size = f'width="{self.width:.0f}" height="{self.height:.0f}" viewBox="0 0 {self.width:.0f} {self.height:.0f}"'
        font = 'font-family="Inter, system-ui, sans-serif" font-size="12"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(self.elements)}</svg>'
