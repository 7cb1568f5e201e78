import base64
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from computations.figures import Figure, Heatmap, Intervals, Mosaic, Picture, Plot, Slices, Trace
from computations.layout import Grid
from computations.report.canvas import DIVERGING, Scale
from computations.report.drawing import draw

TEXT = '<b>"&\x00'
GRID = Grid.of((6, 8, 6), np.diag([2.0, 2, 2, 1]))


def elements(figure, tag):
    return ElementTree.fromstring(draw(figure)).findall(f"{{*}}{tag}")


def pictures(figure):
    data = (base64.b64decode(image.get("href").partition(",")[2]) for image in elements(figure, "image"))
    return [np.array(Image.open(io.BytesIO(png))).astype(int) for png in data]


def coloured(pixels):
    return np.argwhere(np.ptp(pixels, axis=2) > 50).tolist()


def every_kind(value):
    v, volume = np.full(2, value), np.full(GRID.shape, value)
    styles = ("line", "dashed", "points", "backdrop", "bars")
    traces = [Trace(TEXT, [0, 1], v, style, v, v, [TEXT, TEXT]) for style in styles]
    return [
        Intervals("", [TEXT, TEXT], v, v, v, TEXT),
        Plot("", [*traces, Trace(TEXT, [0, 1], v, "points", sizes=[9, 9])], TEXT, TEXT, square=True),
        Heatmap("", {TEXT: np.full((2, 2), value)}, TEXT, [TEXT, TEXT], [TEXT, TEXT]),
        Slices("", GRID, volume, volume, TEXT),
        Mosaic("", GRID, volume.reshape(1, -1), np.ones(volume.size, bool), [TEXT], volume, TEXT),
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0.0, -3e12, 1e-18, np.nan, np.inf])
def test_every_kind_survives_flat_and_missing_values_and_keeps_text_as_text(value):
    for figure in every_kind(value):
        root = ElementTree.fromstring(draw(figure))
        assert TEXT[:-1] in [text.text for text in root.findall("{*}text")]
        places = [v for element in root for name, v in element.attrib.items() if name != "href"]
        assert not any("nan" in v or "inf" in v for v in places), type(figure).__name__


def test_an_unknown_kind_is_an_error():
    with pytest.raises(TypeError):
        draw(Figure("bare"))


def test_ticks_are_round_numbers_within_the_scale():
    assert [text for _, text in Scale(-0.23, 0.71, 0, 100).ticks()] == ["−0.2", "0", "0.2", "0.4", "0.6"]


def test_intervals_are_placed_in_proportion_and_filled_where_emphasised():
    x = np.array([0.0, 1, 3])
    dots = elements(Intervals("", list("abc"), x, x - 1, x + 1, "", x > 2), "circle")
    a, b, c = (float(dot.get("cx")) for dot in dots)
    assert c - b == pytest.approx(2 * (b - a), abs=0.3)
    assert [dot.get("fill") == "#fff" for dot in dots] == [True, True, False]


def test_a_square_plot_has_one_scale_and_discs_have_their_areas():
    trace = Trace("", [0, 10, 0], [0, 0, 1], "points", sizes=[100, 400, 100])
    origin, right, above = elements(Plot("", [trace], "", "", square=True), "circle")
    across, up = float(right.get("cx")) - float(origin.get("cx")), float(origin.get("cy")) - float(above.get("cy"))
    assert across == pytest.approx(10 * up, rel=0.01)
    assert float(right.get("r")) == pytest.approx(2 * float(origin.get("r")), rel=0.02)


def test_signed_panels_share_a_scale_that_is_white_at_zero():
    first, second, _ = pictures(Heatmap("", {"a": np.array([[-2.0, 0]]), "b": np.array([[1.0, np.nan]])}, ""))
    assert first[0].tolist() == [list(DIVERGING[0]), list(DIVERGING[2])]
    assert second[0].tolist() == [list(DIVERGING[3]), [205] * 3]


@pytest.mark.parametrize("stored", [1, -1], ids=["left first", "right first"])
def test_the_left_front_of_the_brain_is_drawn_at_the_top_left(stored):
    overlay = np.zeros(GRID.shape)
    overlay[0, 7, 2] = 5
    grid, overlay = Grid.of(GRID.shape, np.diag([2.0 * stored, 2, 2, 1])), overlay[::stored]
    background = np.ones(GRID.shape)
    assert {(row, column % 6) for row, column in coloured(pictures(Slices("", grid, overlay, background, ""))[0])} == {
        (0, 0)
    }
    mosaic = Mosaic("", grid, overlay.reshape(1, -1, order="F"), np.ones(overlay.size, bool), ["a"], background, "")
    assert [coloured(plane) for plane in pictures(mosaic)[:3]] == [[[3, 7]], [[3, 0]], [[0, 0]]]


def test_a_picture_keeps_its_pixels():
    pixels = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)
    np.testing.assert_array_equal(pictures(Picture("", pixels))[0], pixels)
