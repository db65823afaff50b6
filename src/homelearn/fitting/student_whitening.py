"""The whitening by which a trained student tells an image of another kind."""

import torch
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.data.cache import PixelCache
from homelearn.fitting.fit import Fit
from homelearn.fitting.sample import features_of_rows
from homelearn.fitting.teaching import Lessons
from homelearn.fitting.view_whitening import floored_spread, length_of_new
from homelearn.models.adapter import Whitening

MOST_IMAGES = 1000
# Of features whose variance is 1.
RIDGE = 0.03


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
    with head.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[1].cpu())):
        features_of_rows(encoder, cache, rows)
    # Rows come out shorter for having been fitted, so others set the scale.
    _, groups = lessons.groups[rows].unique(return_inverse=True)
    sets_scale = groups % 4 == 0
    if not sets_scale.all():
        pooled = torch.cat(batches)
        head.whitening = _whitening(pooled[~sets_scale], pooled[sets_scale])
    run.write_weights(encoder.weights(), run.saved_step())


def _whitening(fitted: Tensor, others: Tensor) -> Whitening:
    centre = fitted.mean(0)
    spread = floored_spread(torch.cat([fitted, others]))
    standardised = ((fitted - centre) / spread).double()
    variances, axes = torch.linalg.eigh(standardised.T @ standardised / len(fitted))
    matrix = (axes * (variances + RIDGE).rsqrt()).float() / spread[:, None]
    return Whitening(centre, matrix / length_of_new((others - centre) @ matrix))
