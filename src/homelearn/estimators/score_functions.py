"""Each signal's score function −p′/p, fitted by least squares (Pham and Garat 1997).

The score ψ obeys E[ψ·f] = E[f′] for any f, so its projection on a basis needs no density. The
basis is 1, y and polynomials of tanh(y/2), tabulated over fine bins. Each signal takes as many of
them as its samples can determine.
"""

import numpy as np
from numpy.polynomial import legendre

from homelearn.estimators.sphering import Floats

DEGREE = 10
REACH = 8.0
BINS = 1024
# A term must gain this many times its own sampling variance. Akaike's rule has 2.
PENALTY = 3.0
_RIDGE = 1e-11


def _basis() -> tuple[Floats, Floats]:
    """The functions and their derivatives at the bins' centres, each (bins, terms)."""
    y = (np.arange(BINS) + 0.5) * (2 * REACH / BINS) - REACH
    squashed = np.tanh(y / 2)
    polynomials = legendre.legvander(squashed, DEGREE)
    derivatives = legendre.legval(squashed, legendre.legder(np.eye(DEGREE + 1))).T
    derivatives *= (1 - squashed**2)[:, None] / 2
    values = np.insert(polynomials, 1, y, axis=1)
    slopes = np.insert(derivatives, 1, 1, axis=1)
    # The outermost bins hold all that lies beyond, where the functions are flat.
    slopes[[0, -1]] = 0
    return values, slopes


def _mean_products(shares: Floats, table: Floats) -> Floats:
    """(K, terms, terms). One larger product would wake BLAS's threads, which takes longer."""
    products: Floats = (shares[:, None] * table.T) @ table
    return products


_VALUES, _SLOPES = _basis()
_TERMS = _VALUES.shape[1]


def fitted_scores(signals: Floats) -> tuple[Floats, Floats]:
    """ψ of standardised (K, N) `signals`, and each one's Fisher information E[ψ²].

    A Gaussian has ψ = y, and the least information, 1.
    """
    count, samples = signals.shape
    positions = signals * (BINS / (2 * REACH))
    positions += BINS / 2
    bins = np.clip(positions, 0, BINS - 1, out=positions).astype(np.intp)
    bins += BINS * np.arange(count)[:, None]
    shares = np.bincount(bins.ravel(), minlength=count * BINS).reshape(count, BINS) / samples

    # Each signal gets an orthonormal basis of its own, whose first terms span the same functions.
    products = _mean_products(shares, _VALUES)
    to_orthonormal = np.linalg.inv(np.linalg.cholesky(products + _RIDGE * np.eye(_TERMS)))
    coefficients = np.einsum("kij,kj->ki", to_orthonormal, shares @ _SLOPES)
    slope_products = _mean_products(shares, _SLOPES)
    variances = (to_orthonormal @ slope_products * to_orthonormal).sum(2) / samples
    gains = (coefficients**2 - PENALTY * variances).cumsum(1)
    last_term = gains.argmax(1).clip(min=1)
    coefficients *= np.arange(_TERMS) <= last_term[:, None]

    tables = np.einsum("ki,kij->kj", coefficients, to_orthonormal) @ _VALUES.T
    return tables.astype(np.float32).take(bins), (coefficients**2).sum(1)
