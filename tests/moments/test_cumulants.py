import pytest
import torch
from enumeration import assert_same_value_and_gradient, cumulant_energy, draw, invariance
from largest_tensor import LargestTensor

from homelearn.losses import HOMELoss
from homelearn.moments import cumulants, energy, moment_energy, pairs, tuned

FORMS = [(2, False), (3, False), (4, False), (2, True), (3, True)]


@pytest.fixture(params=["directly", "from the Gram matrix", "in tiles"])
def path(request, monkeypatch):
    if request.param != "directly":
        monkeypatch.setattr(cumulants, "MOST_FEATURES_DIRECTLY", 0)
        monkeypatch.setattr(energy, "MOST_FEATURES_DIRECTLY", 0)
    if request.param == "in tiles":
        monkeypatch.setattr(pairs, "TILE_ELEMENTS", 500)
        monkeypatch.setattr(tuned, "TILE_SIDE", 4)


@pytest.mark.parametrize(("count", "features"), [(3, 4), (11, 2), (14, 3)])
def test_each_order_matches_the_direct_sum(count, features, path):
    (z,) = draw(count, features, heavy=True)
    for order, unbiased in FORMS:
        ours = moment_energy(z, order, unbiased, repeats=True)
        assert_same_value_and_gradient(ours, cumulant_energy(z, order, unbiased), [z])


def test_a_constant_feature_has_no_cumulant(path):
    (z,) = draw(12, 3)
    z = z.detach().index_fill(1, torch.tensor([1]), 7.0)
    torch.testing.assert_close(moment_energy(z, 4, repeats=True), cumulant_energy(z, 4))


@pytest.mark.parametrize("orders", [(2, 3), (2, 3, 4), (4,)])
def test_the_loss_weighs_them(orders, path):
    views = draw(9, 3, views=2)
    penalty = sum(order * cumulant_energy(z, order) for z in views for order in orders) / 2
    loss = HOMELoss(orders, {order: order for order in orders}, repeats=True)
    assert_same_value_and_gradient(loss(*views), invariance(views) + penalty, views)


@pytest.mark.parametrize("order", [3, 4])
def test_second_derivatives_pass_gradcheck(order, path):
    (z,) = draw(6, 3)
    assert torch.autograd.gradgradcheck(lambda z: moment_energy(z, order, repeats=True), [z])


def test_only_repeats_see_that_two_features_are_mixed():
    z = torch.rand(20_000, 5, dtype=torch.float64)
    mixed = z.clone()
    mixed[:, 0] = z[:, 0] + z[:, 1]
    mixed[:, 1] = z[:, 0] - z[:, 1]
    assert moment_energy(mixed[:1500], 4) < 3 * moment_energy(z[:1500], 4)
    assert moment_energy(mixed, 4, repeats=True) > 30 * moment_energy(z, 4, repeats=True)


@pytest.mark.parametrize(("count", "features"), [(5000, 2), (2000, 17), (128, 1024)])
@pytest.mark.parametrize("heavy", [False, True])
def test_float32_keeps_three_digits(count, features, heavy):
    z = draw(count, features, heavy)[0].detach()
    for order in (3, 4):
        exact = moment_energy(z, order, repeats=True).item()
        assert moment_energy(z.float(), order, repeats=True) == pytest.approx(exact, rel=1e-3)


def test_no_tensor_grows_as_the_square_of_the_batch():
    z = torch.empty(16_384, 1024, device="meta", requires_grad=True)
    with LargestTensor() as watch:
        energy.weighted_energy(z, {3: 1.0, 4: 1.0}, False, repeats=True)[0].backward()
    assert watch.largest <= z.numel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"orders": (2, 5)}, "2, 3 and 4"),
        ({"orders": (4,), "unbiased": True}, "no unbiased form"),
        ({"orders": "all"}, "exact self moments"),
        ({"moments": "cross"}, "exact self moments"),
        ({"block_size": 64}, "exact self moments"),
    ],
)
def test_what_repeats_lack_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        HOMELoss(repeats=True, **options)


def test_one_feature_is_refused():
    with pytest.raises(ValueError, match="at least 2 features"):
        moment_energy(torch.randn(8, 1), 3, repeats=True)
