import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from largest_tensor import LargestTensor
from sklearn.utils.estimator_checks import check_estimator

from homelearn.estimators import FactorialCode, PredictabilityMinimization, measures
from homelearn.estimators.predictability import (
    conditional_expectations,
    prediction_error,
    unpredicted_variance,
)
from homelearn.models.predictors import UnitPredictors

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tasks_1992.py"))
TASKS, is_solved = example["TASKS"], example["is_solved"]
both = pytest.mark.parametrize("estimator", [FactorialCode, PredictabilityMinimization])


@pytest.mark.parametrize("hidden", [0, 3])
def test_a_predictor_has_no_path_from_its_own_unit(hidden):
    predictors = UnitPredictors(4, hidden)
    for parameter in predictors.parameters():
        torch.nn.init.normal_(parameter)
    jacobian = torch.autograd.functional.jacobian(predictors, torch.rand(1, 4))[0, :, 0]
    assert torch.equal(jacobian == 0, torch.eye(4, dtype=torch.bool))


def test_equation_2_equals_equation_3_under_exact_conditional_expectations():
    codes = (torch.rand(40, 3) < 0.4).double()
    shares = torch.rand(40).double().softmax(0)
    predictions = conditional_expectations(codes, shares)
    same = (codes[:, 1:] == codes[0, 1:]).all(1)
    torch.testing.assert_close(
        predictions[0, 0], shares[same] @ codes[same, 0] / shares[same].sum()
    )
    by_variance = unpredicted_variance(codes, predictions, shares, shares @ codes)
    torch.testing.assert_close(prediction_error(codes, predictions, shares), by_variance)


@pytest.mark.parametrize("task", TASKS)
def test_factorial_code_solves_every_task(task):
    inputs, units, _ = TASKS[task]
    fit = FactorialCode(units, random_state=0).fit(inputs)
    assert is_solved(inputs, fit.transform(inputs))
    assert (fit.binariness_, fit.invertibility_, fit.total_correlation_) == pytest.approx((1, 1, 0))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("4 one-hot → 2", {}),
        ("4 bits → 4", {}),
        ("4 one-hot → 2", {"objective": "variance"}),
        ("4 bits → 4", {"update": "online"}),
        ("4 bits → 4", {"hidden_units": 8, "predictor_hidden_units": 4}),
    ],
    ids=str,
)
def test_predictability_minimization_solves_the_small_tasks(task, options):
    inputs, units, _ = TASKS[task]
    assert is_solved(
        inputs, PredictabilityMinimization(units, random_state=0, **options).fit_transform(inputs)
    )


def test_the_measures_on_known_codes():
    inputs, copied = np.eye(4), np.array([[0, 0], [0, 0], [1, 1], [1, 0.6]])
    assert measures.binariness(copied) == 7 / 8
    assert measures.invertibility(inputs, copied) == 0.5
    assert measures.total_correlation(copied) == 1


@both
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator(max_iter=5, n_init=2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@both
def test_bad_input_is_named(estimator):
    fit = estimator(3, max_iter=2, random_state=0).fit(np.eye(4))
    assert fit.get_feature_names_out().tolist() == [
        f"{estimator.__name__.lower()}{i}" for i in range(3)
    ]
    for X, message in (
        (np.full((2, 4), np.nan), "NaN"),
        ([list("abcd")], "string"),
        (np.eye(5), "5 features"),
    ):
        with pytest.raises(ValueError, match=message):
            fit.transform(X)
    with pytest.raises(ValueError, match="n_components"):
        estimator(0).fit(np.eye(4))


@both
def test_memory_does_not_grow_as_the_square_of_the_rows(estimator):
    X = np.random.default_rng(0).normal(size=(100_000, 8))
    with LargestTensor() as watch:
        codes = estimator(32, max_iter=3, random_state=0).fit_transform(X)
    assert codes.shape == (100_000, 32)
    assert watch.largest < 5_000_000


@pytest.mark.parametrize("kind", [FactorialCode, PredictabilityMinimization])
def test_a_columns_unit_does_not_matter(kind):
    table = np.random.default_rng(0).integers(2, size=(100, 2)).astype(float)
    codes = [
        kind(random_state=0, max_iter=100).fit_transform(table * unit) for unit in (1, [1e-7, 1e3])
    ]
    np.testing.assert_allclose(*codes, atol=1e-3)
