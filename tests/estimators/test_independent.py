from contextlib import nullcontext

import numpy as np
import pytest
import torch
from mixtures import KINDS, leak, mixture
from scipy.linalg import expm
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from homelearn.estimators import IndependentComponents
from homelearn.estimators.rotations import FOURTH_WEIGHT, THIRD_WEIGHT
from homelearn.moments import moment_energy

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
MIXED = list(KINDS["Mixed"].values())


def fitted(rows, *arguments, **options):
    return IndependentComponents(*arguments, random_state=0, **options).fit(rows)


@pytest.mark.filterwarnings("ignore:The rows span only")
def test_it_passes_scikit_learns_checks():
    check_estimator(IndependentComponents(), on_skip=None)


@pytest.mark.parametrize("kind", KINDS["Mixed"])
def test_every_kind_of_source_is_separated(kind):
    rows, mixing = mixture([KINDS["Mixed"][kind]], 3, 5000, seed=0)
    assert leak(fitted(rows).components_, mixing) < 0.1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_skewed_sources_leak_a_fifth_of_fasticas():
    rows, mixing = mixture(list(KINDS["Skewed"].values()), 12, 5000, seed=0)
    theirs = leak(FastICA(random_state=0).fit(rows).components_, mixing)
    assert leak(fitted(rows).components_, mixing) < theirs / 5


def test_no_start_stays_on_the_saddle_between_two_sources():
    rows, mixing = mixture([KINDS["Mixed"]["uniform"]], 2, 1000, seed=0)
    for seed in range(150):
        assert leak(IndependentComponents(2, seed).fit(rows).components_, mixing) < 0.05


def test_unrefined_it_is_a_minimum_of_the_energy_with_repeats():
    def energy(sources):
        z = torch.from_numpy(sources)
        third = (4**3 - 4) * moment_energy(z, 3, repeats=True)
        fourth = (4**4 - 4) * moment_energy(z, 4, repeats=True)
        return THIRD_WEIGHT * third + FOURTH_WEIGHT * fourth

    rows, _ = mixture(MIXED, 4, 2000, seed=1)
    found = fitted(rows, refine=False)
    sources = np.delete(found.transform(rows), found.outliers_, axis=0)
    for turn in np.random.default_rng(0).normal(0, 0.01, (20, 4, 4)):
        assert energy(sources @ expm(turn - turn.T)) > energy(sources)


@pytest.mark.parametrize("count", [2, 8])
@pytest.mark.parametrize("size", [30, 1e9])
def test_wild_rows_are_left_out_and_named(count, size):
    rows, mixing = mixture(list(KINDS["Sub-Gaussian"].values()), count, 3000, seed=0)
    clean = leak(fitted(rows).components_, mixing)
    rows[::50] = size * rows.std() * np.random.default_rng(0).standard_t(3, (60, count))
    found = fitted(rows)
    assert leak(found.components_, mixing) < 1.5 * clean + 0.005
    assert found.outliers_.tolist() == list(range(0, 3000, 50))


@pytest.mark.parametrize(("count", "share"), [(4, 0.02), (16, 0.04)])
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_a_code_for_missing_values_is_wild(count, share, columns):
    rows, mixing = mixture(MIXED, count, 5000, seed=0)
    missing = round(share * len(rows))
    rows[:missing, columns] = -9999
    found = fitted(rows)
    assert leak(found.components_, mixing) < 0.07
    assert found.outliers_[:missing].tolist() == list(range(missing))


@pytest.mark.parametrize(
    ("count", "share", "quiet"),
    [(3, 0.01, 0), (3, 0.01, 0.02), (4, 0.005, 0.003), (8, 0.01, 0.01), (16, 0.005, 0.003)],
)
@pytest.mark.parametrize("dense", [[], [KINDS["Mixed"]["uniform"]]])
def test_rare_spikes_are_sources_and_not_wild(count, share, quiet, dense):
    def spikes(rng, count):
        return rng.normal(size=count) * np.where(rng.random(count) < share, 1, quiet)

    rows, mixing = mixture([spikes, *dense], count, 10_000, seed=0)
    assert leak(fitted(rows).components_, mixing) < 0.05


@pytest.mark.parametrize("kind", ["Laplace", "uniform"])
def test_wild_rows_among_two_sources_never_pass_for_spikes(kind):
    for seed in range(20):
        rows, mixing = mixture([KINDS["Mixed"][kind]], 2, 4000, seed)
        rows[:40] += 20 * rows.std(0) * np.random.default_rng(seed).normal(size=(40, 2))
        assert leak(fitted(rows).components_, mixing) < 0.1


def test_wild_rows_stay_out_where_few_rows_make_every_source_look_gaussian():
    rows, mixing = mixture([KINDS["Mixed"]["uniform"]], 16, 800, seed=0)
    rows[:8] += 30 * rows.std(0) * np.random.default_rng(0).normal(size=(8, 16))
    assert leak(fitted(rows).components_, mixing) < 0.15


def test_a_large_constant_column_hides_no_source():
    rows, mixing = mixture([KINDS["Mixed"]["uniform"]], 3, 2000, seed=0)
    with pytest.warns(UserWarning, match="span only 3"):
        found = fitted(np.column_stack([rows, np.full(2000, 1e8)]).astype(np.float32))
    assert leak(found.components_[:3, :3], mixing) < 0.05


def test_few_rows_for_many_sources_are_enough():
    rows, mixing = mixture(list(KINDS["Sub-Gaussian"].values()), 64, 5000, seed=0)
    assert leak(fitted(rows).components_, mixing) < 0.1


@pytest.mark.parametrize("values", [(0, 1), (-1, 0, 0, 0, 0, 1)])
def test_discrete_sources_even_with_a_gaussians_skewness_and_kurtosis(values):
    for seed in range(5):
        rows, mixing = mixture([lambda rng, count: rng.choice(values, count)], 4, 3000, seed)
        assert leak(fitted(rows).components_, mixing) < 0.03


def test_the_columns_units_and_the_seed_do_not_matter():
    rows, mixing = mixture(MIXED, 4, 3000, seed=0)
    units = np.array([1e-9, 1, 1e9, 5])
    assert leak(fitted(rows * units + 100 * units).components_ * units, mixing) < 0.05
    other = IndependentComponents(random_state=5).fit_transform(rows)
    np.testing.assert_allclose(other, fitted(rows).transform(rows), atol=0.05)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("asked", [3, None])
@pytest.mark.parametrize(("offset", "tolerance"), [(40.1, 1e-4), (1000.1, 1e-3)])
def test_fewer_sources_than_channels_give_the_rows_back(offset, tolerance, asked, dtype):
    rows, mixing = mixture(list(KINDS["Sub-Gaussian"].values()), 3, 2000, seed=0)
    sensors = np.random.default_rng(0).normal(size=(7, 3)) * (np.arange(7) > 0)[:, None]
    readings = (rows @ sensors.T + offset).astype(dtype)
    with nullcontext() if asked else pytest.warns(UserWarning, match="span only 3 directions"):
        found = fitted(readings, asked)
    sources = found.transform(readings)
    assert leak(found.components_[:3], sensors @ mixing) < 0.05
    np.testing.assert_allclose(sources.std(0), [1, 1, 1, 0, 0, 0, 0][:asked], atol=1e-4)
    np.testing.assert_allclose(found.inverse_transform(sources), readings, atol=tolerance)


def test_bad_input_is_named():
    rows, _ = mixture(MIXED, 3, 500, seed=0)
    with pytest.raises(ValueError, match="n_components == 4, must be <= 3"):
        fitted(rows, 4)
    with pytest.raises(ValueError, match="All rows of X are the same"):
        fitted(np.full((9, 2), 0.1))
    with pytest.raises(ValueError, match="Expected 3 sources, got 2"):
        fitted(rows).inverse_transform(rows[:, :2])
    with pytest.warns(ConvergenceWarning, match="did not settle in 1 steps"):
        fitted(rows, max_iter=1, tol=1e-9)
