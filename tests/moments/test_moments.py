import math
from itertools import product

import pytest
import torch
from enumeration import assert_same_value_and_gradient, cross_energy, draw, self_energy, unit
from largest_tensor import LargestTensor

from homelearn.moments import cross_moment_energy, general, moment_energy, pairs, tuned
from homelearn.moments.all_orders import all_orders_energy
from homelearn.moments.energy import block_energy, weighted_energy
from homelearn.moments.values import low_order_energies
from homelearn.tasks.audit.dependence import whiten

both = pytest.mark.parametrize("unbiased", [False, True])
tails = pytest.mark.parametrize("heavy", [False, True])


@pytest.fixture(params=["whole", "tiled"])
def tiles(request, monkeypatch):
    if request.param == "tiled":
        monkeypatch.setattr(pairs, "TILE_ELEMENTS", 700)
        monkeypatch.setattr(tuned, "TILE_SIDE", 4)


@both
@tails
@pytest.mark.parametrize(("count", "features"), [(2, 3), (11, 7), (21, 5), (9, 2)])
def test_every_order_matches_enumeration(count, features, heavy, unbiased, tiles):
    (z,) = draw(count, features, heavy)
    for order in range(2, features + 1):
        expected = self_energy(z, order, unbiased)
        assert_same_value_and_gradient(moment_energy(z, order, unbiased), expected, [z])


@both
@tails
@pytest.mark.parametrize(("count", "order"), [(7, 2), (30, 2), (13, 3)])
def test_cross_energy_matches_enumeration(count, order, heavy, unbiased, tiles):
    views = draw(count, 5, heavy, views=order)
    ours = cross_moment_energy(*views, unbiased=unbiased)
    assert_same_value_and_gradient(ours, cross_energy(views, unbiased), views)


@both
def test_newton_and_the_recurrence_agree_on_wide_input(unbiased, monkeypatch):
    (z,) = draw(12, 64, heavy=True)
    by_newton = [moment_energy(z, order, unbiased) for order in range(4, 9)]
    monkeypatch.setattr(general, "_newton_is_accurate", lambda *_: False)
    for order, value in enumerate(by_newton, start=4):
        assert_same_value_and_gradient(value, moment_energy(z, order, unbiased), [z])


@pytest.mark.parametrize("count", [2, 127, 1100])
def test_tuned_path_equals_the_general_one(count):
    (z,) = draw(count, 20, heavy=True)
    total, energies = tuned.second_and_third(z, 3.0, 0.7)
    expected = general.energies(z, (2, 3), unbiased=False)
    torch.testing.assert_close(energies, expected.detach())
    assert_same_value_and_gradient(total, 3 * expected[0] + 0.7 * expected[1], [z])


def test_first_and_second_derivatives_pass_gradcheck():
    (z,) = draw(6, 4)
    assert torch.autograd.gradcheck(lambda z: moment_energy(z, 3), [z])
    assert torch.autograd.gradgradcheck(lambda z: moment_energy(z, 3), [z])


def test_xor_shows_at_order_3_and_not_at_order_2():
    z = torch.tensor([[a, b, a * b] for a, b in product([-1.0, 1.0], repeat=2)])
    assert moment_energy(z, 2) == pytest.approx(0, abs=1e-6)
    assert moment_energy(z, 3) == pytest.approx(1, abs=1e-6)


@tails
def test_float32_keeps_four_digits_at_the_papers_width(heavy):
    (z,) = draw(128, 1024, heavy)
    with torch.no_grad():
        for order in range(2, 9):
            assert moment_energy(z.float(), order) == pytest.approx(
                moment_energy(z, order).item(), rel=1e-4
            )


def test_float32_keeps_two_digits_on_many_rows_of_few_sparse_features():
    tables = torch.rand(9, 4096, 8, generator=torch.Generator().manual_seed(0)) < 0.02
    errors = [moment_energy(z.float(), 3) / moment_energy(z, 3) - 1 for z in tables.double()]
    assert torch.stack(errors).abs().median() < 0.01


@pytest.mark.parametrize(("count", "features"), [(600, 520), (1100, 520)])
def test_float32_at_full_size_has_the_gradient_of_float64(count, features):
    """Only such sizes reach oneDNN."""
    (z,) = draw(count, features, True)
    ours, exact = (torch.autograd.grad(moment_energy(own, 3), z)[0] for own in (z.float(), z))
    assert (ours - exact).norm() < 1e-4 * exact.norm()


def test_independent_features_sit_at_the_floor():
    z = torch.randn(400, 64)
    assert moment_energy(z, 3) == pytest.approx(1 / 400, rel=0.05)
    assert abs(moment_energy(z, 3, unbiased=True)) < 0.05 / 400


def test_all_orders_is_the_damped_sum_of_every_energy(tiles):
    (z,) = draw(15, 6, heavy=True)
    series = sum((2 / 6) ** k * math.comb(6, k) * self_energy(z, k) for k in range(2, 7))
    assert_same_value_and_gradient(all_orders_energy(unit(z), 2, False), series.log1p(), [z])


@both
def test_all_orders_on_wide_input_is_the_log_mean_product(unbiased, tiles):
    (z,) = draw(20, 256)
    products = (1 + 2 / 256 * unit(z)[:, None] * unit(z)).prod(2)
    expected = (products[~torch.eye(20, dtype=torch.bool)] if unbiased else products).mean().log()
    assert_same_value_and_gradient(all_orders_energy(unit(z), 2, unbiased), expected, [z], 1e-5)


@both
def test_block_estimate_averages_to_the_exact_energy(unbiased):
    z = unit(
        torch.randn(50, 6, dtype=torch.float64) @ torch.rand(6, 6, dtype=torch.float64).pow(4).exp()
    )
    weights = {2: 1.0, 3: 2.0}
    exact, _ = weighted_energy(z, weights, unbiased)
    draws = torch.stack([block_energy(z, weights, unbiased, 12)[0] for _ in range(300)])
    assert draws.std() > 0
    assert abs(draws.mean() - exact) < 4 * draws.std() / 300**0.5
    torch.testing.assert_close(block_energy(z, weights, unbiased, 50)[0], exact)


@pytest.mark.parametrize("features", [2, 3, 9, 40])
def test_the_audits_fast_values_equal_the_energies(features):
    z = unit(draw(300, features, heavy=True)[0].detach())
    expected = general.energies(z, range(2, min(4, features) + 1), unbiased=False)
    torch.testing.assert_close(low_order_energies(z).distinct, expected)
    white = whiten(z)
    expected = torch.stack([moment_energy(white, order, repeats=True) for order in (3, 4)])
    torch.testing.assert_close(low_order_energies(white).with_repeats, expected, rtol=1e-5, atol=0)


@both
def test_no_tensor_grows_as_the_square_of_the_batch(unbiased):
    z = torch.empty(16_384, 1024, device="meta", requires_grad=True)
    with LargestTensor() as watch:
        weighted_energy(z, {2: 1.0, 3: 1.0}, unbiased)[0].backward()
    assert watch.largest <= z.numel()


@pytest.mark.parametrize(
    ("shape", "order", "message"),
    [
        ((8,), 2, "shape"),
        ((2, 8, 4), 2, "shape"),
        ((1, 4), 2, "at least 2 samples"),
        ((8, 4), 5, "at least 5 features"),
        ((8, 4), 1, "2 or more"),
        ((8, 4), 2.5, "integer"),
    ],
)
def test_wrong_input_is_named(shape, order, message):
    with pytest.raises(ValueError, match=message):
        moment_energy(torch.randn(shape), order)
