"""`audit`: how much the features of any model's embeddings repeat each other."""

import os
from functools import partial
from pathlib import Path

from homelearn.embeddings.reading import read_embeddings
from homelearn.embeddings.rows import Embeddings
from homelearn.settings.sections import OPTIONS
from homelearn.tasks.audit.auditing import Sample, audit_sample, rows_to_sample, sample_of
from homelearn.tasks.audit.result import Audit


def audit(array: object, seed: int = 0) -> Audit:
    """Audit (rows, features) embeddings, or a file of them. Many rows are sampled with `seed`."""
    seed = OPTIONS["seed"].checked(seed)
    if isinstance(array, str | os.PathLike):
        file = read_embeddings(Path(array), partial(rows_to_sample, seed=seed))
        return audit_sample(Sample(file.values, file.total_rows, file.columns), seed)
    rows = array.embeddings if isinstance(array, Embeddings) else array
    return audit_sample(sample_of(rows, seed), seed)
