import numpy as np
import pytest

from homelearn.data.framing import Framed, fitted_tile, overlapping_boxes, stitched
from homelearn.data.images.raster import PastLimit


@pytest.mark.parametrize(
    ("size", "asked", "tile"),
    [
        ((1024, 1024), None, None),
        ((672, 266), None, None),
        ((3000, 4000), None, (1000, 1000)),
        ((200, 4000), None, (200, 800)),
        ((4000, 200), None, (800, 200)),
        ((3000, 4000), 0, None),
        ((100, 4000), 256, (100, 256)),
        ((100, 200), 256, None),
    ],
)
def test_large_and_long_images_are_cut(size, asked, tile):
    assert fitted_tile(size, asked) == tile


def test_unasked_tiles_cover_any_image_within_the_limit_and_leave_no_gap_in_the_map():
    for size in np.exp(np.random.default_rng(0).uniform(2, 11, (300, 2))).astype(int).tolist():
        boxes = overlapping_boxes(size, fitted_tile(size, None) or size)
        left, top, width, height = boxes[-1]
        assert [top + height, left + width] == size
        whole = stitched(np.ones((len(boxes), 1, 4, 6), np.float32), Framed(None, boxes))
        assert (whole == 1).all()


def test_a_tiles_map_lies_where_the_tile_does():
    boxes = overlapping_boxes((100, 280), (100, 100))
    assert [box.left for box in boxes] == [0, 90, 180]
    maps = np.zeros((3, 1, 10, 10), np.float32)
    maps[1, 0, 2, 0] = 1
    whole = stitched(maps, Framed(None, boxes))
    assert (whole.shape, np.argwhere(whole).tolist()) == ((1, 10, 28), [[0, 2, 9]])


def test_too_many_tiles_are_refused():
    with pytest.raises(PastLimit, match="the limit is 100"):
        overlapping_boxes((5000, 5000), (100, 100))
