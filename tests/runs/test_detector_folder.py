from pathlib import Path

import pytest
from parts import plates

import homelearn


def test_a_detector_of_format_1_gives_the_scores_that_it_gave():
    detector = homelearn.load(Path(__file__).with_name("stored_detector_1"))
    images = [image[::4, ::4] for image in plates(1, 1) + plates(1, 2, studs=[])]
    assert detector.detect(images).scores == pytest.approx([0.5339, 0.8096], rel=0.01)
