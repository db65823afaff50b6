"""Predictability minimization (Schmidhuber, 1992): code units play against their predictors."""

from itertools import islice
from numbers import Integral
from typing import Any, Literal

import torch
from sklearn.utils import check_scalar
from torch import Tensor

from homelearn.estimators.base import Batch, CodeEstimator, CodeNetworks, Table, check_positive
from homelearn.models.predictors import UnitPredictors
from homelearn.moments.inputs import standardise

# No restart may win by outrunning its own predictors. So restarts are compared under perfect
# predictors where the contexts can be counted, and otherwise after the predictors catch up.
MOST_UNITS_JUDGED_EXACTLY = 6
JUDGING_STEPS = 100
PREDICTOR_RIDGE = 0.1
ADAM_BETAS = (0.5, 0.99)
ONLINE_RATE_SHARE = 0.2
# One row has no mean of its own, so on-line updates keep a running one, which moves at this rate.
ONLINE_MEAN_RATE = 0.05
MOST_UNITS_AT_FULL_RATE = 4


class PredictabilityMinimization(CodeEstimator):
    """Learns a code whose sigmoid units cannot be predicted from each other.

    Each unit has a predictor, which sees the other units and minimises its squared error
    (Eq. 1). The code units take the predictions as constants, and maximise the same error
    (Eq. 2), or their variance less that of the predictions (Eq. 3).

    Args:
        n_components: Code units.
        hidden_units: Width of a tanh layer before the code units; 0 for none.
        n_neighbors: With 1 or more, that many nearest rows by cosine learn to share a row's
            bits, and the code need not be invertible. It then has a schedule of its own, and
            takes only `hidden_units` and `dependence_weight`.
        dependence_weight: Of the share of each bit that the other bits predict. The predictors
            are then linear, and exact for each batch.
        predictor_hidden_units: Width of each predictor's tanh layer; 0 for none.
        objective: "error" is Eq. 2, and "variance" is Eq. 3.
        update: "batch" takes `batch_size` rows a step, and "online" one.
        predictor_steps: The predictors' steps before each step of the code units.
        n_init: Restarts, which run side by side. The one with the best objective is kept.
            "auto" takes up to 32, and fewer for larger problems.
        max_iter: Steps of the code units.
        batch_size: Rows a step. Equal rows count once.
        learning_rate: Adam's rate for the code units. On-line updates take a fifth of it.
        predictor_learning_rate: The same for the predictors. Above 4 units it shrinks as 1/√units.
        init_scale: The spread of the code units' first logits.
        random_state: A seed, a RandomState or None.

    It has the fitted attributes of `FactorialCode`.
    """

    _most_restarts = 32

    def __init__(
        self,
        n_components: int = 2,
        *,
        hidden_units: int = 0,
        n_neighbors: int = 0,
        dependence_weight: float = 0.3,
        predictor_hidden_units: int = 0,
        objective: Literal["error", "variance"] = "error",
        update: Literal["batch", "online"] = "batch",
        predictor_steps: int = 2,
        n_init: int | str = "auto",
        max_iter: int = 600,
        batch_size: int = 256,
        learning_rate: float = 0.1,
        predictor_learning_rate: float = 0.3,
        init_scale: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.hidden_units = hidden_units
        self.n_neighbors = n_neighbors
        self.dependence_weight = dependence_weight
        self.predictor_hidden_units = predictor_hidden_units
        self.objective = objective
        self.update = update
        self.predictor_steps = predictor_steps
        self.n_init = n_init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.predictor_learning_rate = predictor_learning_rate
        self.init_scale = init_scale
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.predictor_hidden_units, "predictor_hidden_units", Integral, min_val=0)
        check_scalar(self.predictor_steps, "predictor_steps", Integral, min_val=1)
        check_positive(self.predictor_learning_rate, "predictor_learning_rate")
        for name, choices in (
            ("objective", ("error", "variance")),
            ("update", ("batch", "online")),
        ):
            value = getattr(self, name)
            if value not in choices:
                raise ValueError(f"{name} must be one of {choices}, got {value!r}.")

    def _dependence(self, signs: Tensor) -> Tensor:
        # A unit's least squared error, given all the others, is 1 over its diagonal entry in the
        # inverse of the correlations.
        z = standardise(signs)
        correlations = z.T @ z / len(z) + PREDICTOR_RIDGE * torch.eye(z.shape[1])
        errors: Tensor = 1 / torch.linalg.inv(correlations).diagonal()
        return self.dependence_weight * (1 + PREDICTOR_RIDGE - errors.mean())

    def _train(self, networks: CodeNetworks, table: Table, judged: Batch) -> Tensor:
        copies = len(networks.weights[0])
        if self.update == "online":
            batch_size = 1
            rate_share = ONLINE_RATE_SHARE
            mean_rate = ONLINE_MEAN_RATE
        else:
            batch_size = self.batch_size
            rate_share = 1.0
            mean_rate = 1.0
        code_rate = rate_share * self.learning_rate
        shrinkage = max(1, self.n_components / MOST_UNITS_AT_FULL_RATE) ** 0.5
        predictor_rate = rate_share * self.predictor_learning_rate / shrinkage

        predictors = UnitPredictors(self.n_components, self.predictor_hidden_units, copies).float()
        code_optimiser = torch.optim.Adam(
            networks.parameters(), code_rate, betas=ADAM_BETAS, fused=True
        )
        predictor_optimiser = torch.optim.Adam(
            predictors.parameters(), predictor_rate, betas=ADAM_BETAS, fused=True
        )

        def predict(codes: Tensor) -> Tensor:
            logits: Tensor = predictors(2 * codes - 1)
            return logits.sigmoid()

        def train_predictors(codes: Tensor, shares: Tensor, steps: int) -> None:
            for _ in range(steps):
                predictor_optimiser.zero_grad()
                prediction_error(codes, predict(codes), shares).sum().backward()
                predictor_optimiser.step()

        means = torch.full((copies, 1, self.n_components), 0.5)
        for batch in islice(table.batches(batch_size), self.max_iter):
            codes = networks(batch.rows).sigmoid()
            train_predictors(codes.detach(), batch.shares, self.predictor_steps)
            if self.objective == "error":
                gain = prediction_error(codes, predict(codes).detach(), batch.shares)
            else:
                batch_means = batch.shares @ codes.detach()
                means = means.lerp(batch_means[:, None], mean_rate)
                gain = unpredicted_variance(codes, predict(codes), batch.shares, means)
            code_optimiser.zero_grad()
            (-gain.sum()).backward()
            code_optimiser.step()

        codes = networks(judged.rows).sigmoid().detach()
        if self.n_components <= MOST_UNITS_JUDGED_EXACTLY:
            predictions = conditional_expectations(codes, judged.shares)
        else:
            train_predictors(codes, judged.shares, JUDGING_STEPS)
            predictions = predict(codes).detach()
        return -prediction_error(codes, predictions, judged.shares)


def conditional_expectations(codes: Tensor, shares: Tensor) -> Tensor:
    """Perfect predictors: each unit's mean over the rows in which the other bits are the same.

    The codes and the result are (..., N, units). Each copy costs O((N + 2^units)·units).
    """
    units = codes.shape[-1]
    powers_of_two = 2 ** torch.arange(units)
    bit_values = torch.where(codes > 0.5, powers_of_two, 0)
    # A unit's context is the row's code as a number, with that unit's bit cleared.
    contexts = bit_values.sum(-1, keepdim=True) - bit_values
    table = codes.new_zeros(*codes.shape[:-2], 2**units, units)

    def sum_over_context(values: Tensor) -> Tensor:
        return table.scatter_add(-2, contexts, values).gather(-2, contexts)

    weights = shares[:, None].expand_as(codes)
    return sum_over_context(weights * codes) / sum_over_context(weights)


def prediction_error(codes: Tensor, predictions: Tensor, shares: Tensor) -> Tensor:
    """Eq. 1 and Eq. 2: Σ_i E (P_i − y_i)², for (..., N, units) and the rows' shares."""
    return (predictions - codes).square().sum(-1) @ shares


def unpredicted_variance(
    codes: Tensor, predictions: Tensor, shares: Tensor, means: Tensor
) -> Tensor:
    """Eq. 3: Σ_i Var(y_i) − Σ_i E (P_i − mean y_i)²."""
    return ((codes - means).square() - (predictions - means).square()).sum(-1) @ shares
