import pytest

from homelearn.core.text import counted


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 images"), (1, "1 image"), (2, "2 images"), (1200, "1,200 images")]
)
def test_a_count_has_separators_and_its_noun_agrees(count, text):
    assert counted(count, "image") == text
