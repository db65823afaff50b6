import csv
import io
from pathlib import Path

import numpy as np
import pytest

from homelearn.data.csv_files import CsvLayout

CELLS = ["", "", " ", "1.5", "a,b", 'say "x"', "two\nlines", "\n\n", ",", '"']


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_records_that_are_picked_by_their_lines_are_those_of_a_whole_reading(quoting):
    text = io.StringIO(newline="")
    rows = np.random.default_rng(0).choice(CELLS, (500, 3)).tolist()
    csv.writer(text, quoting=quoting).writerows([list("abc"), *rows])
    lines = list(io.StringIO(text.getvalue(), newline=""))
    layout = CsvLayout(Path("t.csv"), ",", True, 1, [list("abc")])
    picked = layout.records_at(lines, layout.spans(lines)[1::3])
    assert list(picked) == list(layout.records(lines))[1::3]
