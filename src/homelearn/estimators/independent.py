"""Independent components of a table or of signals, from the energy with repeated indices."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from homelearn.estimators.base import check_positive
from homelearn.estimators.rotations import least_energy_rotation, most_negentropy_rotation
from homelearn.estimators.sphering import Floats, Sphered, sphere, sphere_tame_rows
from homelearn.estimators.spikes import may_be_spikes, separates_as_well
from homelearn.estimators.unmixing import Unmixing, most_likely

_FLOATS = [np.float64, np.float32]


class IndependentComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Separates linear mixtures of independent sources, of which at most one may be Gaussian.

    It whitens the rows, and takes the rotation with the least energy of orders 3 and 4 with
    repeated indices. That is the criterion of CuBICA (Blaschke and Wiskott 2004), which extends
    JADE's (Cardoso and Souloumiac 1993). A bounded contrast refines it, and then Newton steps on
    the likelihood, with a density fitted to each source.
    A step costs O(rows·n_components²).

    Args:
        n_components: Sources to find, among as many principal axes. None takes them all.
        refine: Without it, the result is the energy's minimum, and exactly uncorrelated.
        max_iter: Steps of the refinement.
        tol: It ends when a step is under this many standard errors of the estimate.
        random_state: A seed, a RandomState or None.

    Attributes:
        components_: (n_components, features). The sources are `(X - mean_) @ components_.T`,
            with variance 1 over the rows that were fitted, and the strongest first. Where the
            rows span fewer directions, the last are zero.
        mixing_: (features, n_components). Each column's largest entry is positive.
        mean_: Of the rows that were fitted.
        outliers_: The indices of the rows that were left out as wild.
        n_iter_: Steps of the refinement.
    """

    def __init__(
        self,
        n_components: int | None = None,
        random_state: Any = None,
        *,
        refine: bool = True,
        max_iter: int = 200,
        tol: float = 0.2,
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state
        self.refine = refine
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the sources of (samples, channels) `X`. `y` is ignored."""
        X = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2)
        count = min(X.shape) if self.n_components is None else self.n_components
        check_scalar(count, "n_components", Integral, min_val=1, max_val=X.shape[1])
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_positive(self.tol, "tol")
        rng = check_random_state(self.random_state)

        sphered, is_tame = sphere_tame_rows(X, count)
        rotation = self._rotation(sphered, rng)
        if may_be_spikes(X[~is_tame], sphered, rotation, count):
            whole = sphere(X, count)
            of_whole = self._rotation(whole, rng)
            if separates_as_well(of_whole @ whole.matrix, X[is_tame], sphered, rotation):
                sphered, rotation = whole, of_whole
                is_tame[:] = True
        found = len(rotation)
        if not found:
            raise ValueError("All rows of X are the same, so it has no components.")
        if found < count:
            message = f"The rows span only {found} directions, so the other components are zero."
            warnings.warn(message, stacklevel=2)
        unmixing = Unmixing(rotation, iterations=0, has_converged=True)
        if self.refine:
            unmixing = most_likely(sphered.signals, rotation, self.max_iter, self.tol)
        if not unmixing.has_converged:
            warnings.warn(
                f"The refinement did not settle in {self.max_iter} steps. The columns may not be "
                "mixtures of independent sources. Try fewer n_components, or a higher max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )

        self.components_, self.mixing_ = _in_order(sphered, unmixing.matrix, count)
        self.mean_ = sphered.mean
        self.outliers_ = np.flatnonzero(~is_tame)
        self.n_iter_ = unmixing.iterations
        self._n_features_out = count
        return self

    def _rotation(self, sphered: Sphered, rng: np.random.RandomState) -> Floats:
        if not len(sphered.signals):
            return np.empty((0, 0))
        rotation = least_energy_rotation(sphered.signals, rng)
        return most_negentropy_rotation(sphered.signals, rotation) if self.refine else rotation

    def transform(self, X: Any) -> Floats:
        """The (samples, n_components) sources."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_FLOATS, reset=False)
        sources: Floats = (X - self.mean_) @ self.components_.T
        return sources.astype(X.dtype, copy=False)

    def inverse_transform(self, X: Any) -> Floats:
        """The (samples, channels) mixtures of these sources."""
        check_is_fitted(self)
        sources = check_array(X, dtype=_FLOATS)
        if sources.shape[1] != self._n_features_out:
            raise ValueError(f"Expected {self._n_features_out} sources, got {sources.shape[1]}.")
        rows: Floats = sources @ self.mixing_.T + self.mean_
        return rows.astype(sources.dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _in_order(sphered: Sphered, matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The components and the mixing matrix, in an order and with signs that no seed changes."""
    mixing = sphered.inverse @ np.linalg.inv(matrix)
    order = np.argsort(-np.linalg.norm(mixing, axis=0), kind="stable")
    largest = mixing[np.abs(mixing).argmax(0), np.arange(len(matrix))]
    arranging = np.zeros((count, len(matrix)))
    arranging[np.arange(len(matrix)), order] = np.sign(largest[order])
    return arranging @ matrix @ sphered.matrix, mixing @ arranging.T
