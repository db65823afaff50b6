"""The whitening by which a trained student tells an image of another kind."""

import torch
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache
from homelearn.fitting.fit import Fit
from homelearn.fitting.sample import features_of_rows
from homelearn.fitting.teaching import Lessons
from homelearn.fitting.view_whitening import usual_length

MOST_IMAGES = 2000
# Of features whose variance is 1.
RIDGE = 0.3


@torch.no_grad()
def fit_student_whitening(fit: Fit) -> None:
    run = fit.run
    encoder = run.encoder(str(fit.hardware.device))
    head = encoder.student_head
    lessons = Lessons.read(run)
    assert head
    assert lessons
    cache = PixelCache(run.cache_folder)
    rows = generator(0, "student whitening").permutation(len(cache))[:MOST_IMAGES].tolist()
    batches: list[Tensor] = []
    with head.norm.register_forward_hook(lambda _, __, output: batches.append(output.cpu())):
        features_of_rows(encoder, cache, rows)
    # Rows come out shorter for having been fitted, so others set the scale.
    _, groups = lessons.groups[rows].unique(return_inverse=True)
    sets_scale = groups % 4 == 0
    if not sets_scale.all():
        standardised = torch.cat(batches)
        head.whitening.copy_(_whitening(standardised[~sets_scale], standardised[sets_scale]))
    run.write_weights(encoder.weights(), run.saved_step())


def _whitening(fitted: Tensor, others: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh((fitted.T @ fitted / len(fitted)).double())
    matrix: Tensor = (axes * (variances + RIDGE).rsqrt()).float()
    # A quantile of few lengths is too low.
    margin = 1 + 3 / len(others)
    return matrix / (usual_length(others @ matrix) * margin)
