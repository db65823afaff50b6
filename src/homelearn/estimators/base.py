"""What both estimators share: the code network, the batches, and the choice among restarts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from homelearn.core.seeds import seeded_torch
from homelearn.estimators import measures, neighbours
from homelearn.tasks.unit_rows import row_ids, sample_of

# Restarts are compared on at most this many rows.
JUDGED_ROWS = 1024
# The fitted measures hold this many numbers of the table at most.
MEASURED_NUMBERS = 2**24
# With n_init="auto", the codes of one batch, over all restarts, hold about this many numbers.
RESTART_NUMBERS = 8192


@dataclass(frozen=True)
class Batch:
    """Distinct rows, and the share of the batch that each stands for."""

    rows: Tensor
    shares: Tensor


class Table:
    """The inputs, centred, with each column's range alike, and a typical row of length 1."""

    def __init__(self, X: NDArray[Any], rng: np.random.Generator) -> None:
        self.mean = X.mean(0, dtype=np.float64)
        ranges = np.ptp(X, axis=0).astype(np.float64)
        # A column that differs only by rounding is constant.
        rounding = 4 * np.finfo(X.dtype).eps * np.abs(self.mean)
        ranges[ranges <= rounding] = np.inf
        rows = ((X - self.mean) / ranges).astype(np.float32)
        sum_of_squares = np.einsum("nd,nd->", rows, rows, dtype=np.float64)
        length = float(np.sqrt(sum_of_squares / len(X))) or 1.0
        self.scale = ranges * length
        self._rows = torch.from_numpy(rows).div_(length)
        self._ids = row_ids(X)
        self._rng = rng
        self.distinct = int(self._ids.max()) + 1

    def batches(self, size: int) -> Iterator[Batch]:
        """Without end. If the distinct rows fit in one batch, each batch is the whole table."""
        if self.distinct <= size:
            yield from repeat(self._batch(np.arange(len(self._ids))))
        while True:
            order = self._rng.permutation(len(self._ids))
            yield from map(self._batch, np.array_split(order, len(order) // size))

    def _batch(self, indices: NDArray[np.intp]) -> Batch:
        _, first, counts = np.unique(self._ids[indices], return_index=True, return_counts=True)
        shares = torch.from_numpy(counts / len(indices)).float()
        return Batch(self._rows[indices[first]], shares)


class CodeNetworks(nn.Module):
    """Independent networks side by side: (N, inputs) to logits of shape (copies, N, units)."""

    def __init__(self, widths: list[int], copies: int, spread: float) -> None:
        super().__init__()
        # Inputs have length 1, and a hidden layer's output has length near √width.
        scales = [spread] if len(widths) == 2 else [1.0, spread / widths[1] ** 0.5]
        self.weights = nn.ParameterList(
            scale * torch.randn(copies, inputs, outputs)
            for scale, (inputs, outputs) in zip(scales, pairwise(widths), strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(copies, 1, width) for width in widths[1:])

    def forward(self, x: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer > 0:
                x = x.tanh()
            x = x @ weight + bias
        return x


def check_positive(value: float, name: str) -> None:
    check_scalar(value, name, Real, min_val=0, include_boundaries="neither")


class CodeEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    n_components: int
    hidden_units: int
    n_neighbors: int
    n_init: int | str
    max_iter: int
    batch_size: int
    learning_rate: float
    init_scale: float
    random_state: Any

    _most_restarts: int

    def _train(self, networks: CodeNetworks, table: Table, judged: Batch) -> Tensor:
        """Train every restart, and give each one's objective on `judged`. Lower is better."""
        raise NotImplementedError

    def _dependence(self, signs: Tensor) -> Tensor:
        """Of (N, units) soft bits in −1..1, weighted to stand beside the neighbours' agreement."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        for name, least in (
            ("n_components", 1),
            ("hidden_units", 0),
            ("n_neighbors", 0),
            ("max_iter", 1),
            ("batch_size", 2),
        ):
            check_scalar(getattr(self, name), name, Integral, min_val=least)
        check_positive(self.learning_rate, "learning_rate")
        check_positive(self.init_scale, "init_scale")
        if self.n_init != "auto":
            check_scalar(self.n_init, "n_init", Integral, min_val=1)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a code for the rows of `X`. `y` is ignored."""
        self._check_parameters()
        X = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        with seeded_torch(seed, "code networks"), torch.enable_grad():
            if self.n_neighbors:
                fitted = neighbours.fit_to_neighbours(
                    X, self.n_components, self.hidden_units, self.n_neighbors, self._dependence
                )
            else:
                fitted = self._fit_invertible(Table(X, np.random.default_rng(seed)))
        self.coefs_, self.intercepts_, self.objective_ = fitted
        self.n_iter_ = neighbours.STEPS if self.n_neighbors else self.max_iter
        self._n_features_out = self.n_components

        most_rows = max(JUDGED_ROWS, MEASURED_NUMBERS // X.shape[1])
        measured = X[sample_of(len(X), most_rows)]
        codes = self._encode(measured)
        self.binariness_ = measures.binariness(codes)
        self.invertibility_ = measures.invertibility(measured, codes)
        self.total_correlation_ = measures.total_correlation(codes)
        return self

    def _fit_invertible(self, table: Table) -> neighbours.Layers:
        hidden = [self.hidden_units] if self.hidden_units else []
        widths = [len(table.mean), *hidden, self.n_components]
        networks = CodeNetworks(widths, self._restarts(table), self.init_scale).float()
        judged = next(table.batches(JUDGED_ROWS))
        objectives = self._train(networks, table, judged)
        best = int(objectives.nan_to_num(torch.inf).argmin())
        weights = [weight[best].detach().double().numpy() for weight in networks.weights]
        biases = [bias[best, 0].detach().double().numpy() for bias in networks.biases]
        # The first layer absorbs the table's scaling, so that it takes rows in their own units.
        weights[0] = weights[0] / table.scale[:, None]
        biases[0] = biases[0] - table.mean @ weights[0]
        return weights, biases, float(objectives[best])

    def transform(self, X: Any) -> NDArray[Any]:
        """The (N, n_components) code, with values in [0, 1]."""
        check_is_fitted(self)
        return self._encode(validate_data(self, X, dtype=[np.float64, np.float32], reset=False))

    def _encode(self, X: NDArray[Any]) -> NDArray[Any]:
        for layer, (weight, bias) in enumerate(zip(self.coefs_, self.intercepts_, strict=True)):
            if layer > 0:
                X = np.tanh(X)
            X = X @ weight + bias
        codes: NDArray[Any] = expit(X)
        return codes

    def _restarts(self, table: Table) -> int:
        if self.n_init != "auto":
            return int(self.n_init)
        # Small problems have the worst local minima, and restarts cost them next to nothing.
        size = min(table.distinct, self.batch_size) * self.n_components
        return max(1, min(self._most_restarts, RESTART_NUMBERS // size))
