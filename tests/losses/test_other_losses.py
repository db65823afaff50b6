"""Each baseline's loss against lightly's, in value and gradient."""

import lightly.loss as theirs
import pytest
import torch
import torch.nn.functional as F
from enumeration import assert_same_value_and_gradient, draw, unit

from homelearn import losses
from homelearn.losses.distillation import sinkhorn


@pytest.mark.parametrize("shape", [(16, 24), (64, 8)])
@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (losses.BarlowTwinsLoss(), theirs.BarlowTwinsLoss()),
        (losses.VICRegLoss(), theirs.VICRegLoss()),
        (losses.NTXentLoss(), theirs.NTXentLoss()),
        (losses.NTXentLoss(0.1), theirs.NTXentLoss(0.1)),
        (losses.DCLLoss(), theirs.DCLLoss()),
    ],
    ids=lambda loss: type(loss).__name__,
)
def test_two_view_losses(ours, reference, shape):
    views = draw(*shape, views=2)
    assert_same_value_and_gradient(ours(*views), reference(*views), views)


def test_w_mse():
    views = draw(32, 8, views=2)
    reference = theirs.WMSELoss(embedding_dim=8, w_size=32, track_running_stats=False)
    assert_same_value_and_gradient(losses.WMSELoss(32)(*views), reference(torch.cat(views)), views)


def test_w_mse_whitens_each_slice_on_its_own():
    a, b = draw(64, 8, views=2)
    loss = losses.WMSELoss(32)
    torch.testing.assert_close(loss(a, b), (loss(a[:32], b[:32]) + loss(a[32:], b[32:])) / 2)


def test_negative_cosine():
    a, b = draw(16, 8, views=2)
    ours = losses.NegativeCosineLoss()(a, b)
    assert torch.autograd.grad(ours, b, allow_unused=True, retain_graph=True) == (None,)
    assert_same_value_and_gradient(ours, theirs.NegativeCosineSimilarity()(a, b), [a])


def test_moco():
    queries, keys, queue = draw(16, 8, views=3)
    reference = theirs.NTXentLoss(0.1, memory_bank_size=(16, 8))
    reference.memory_bank.bank = F.normalize(queue.detach())
    ours = losses.MoCoLoss(0.1)(queries, keys, negatives=queue)
    assert_same_value_and_gradient(ours, reference(queries, keys.detach()), [queries])


def test_swav_with_small_views():
    views = draw(16, 10, views=4)
    scores = [F.normalize(z) for z in views]
    ours = losses.SwAVLoss()(*scores, large_views=2)
    scores = [F.normalize(z) for z in views]
    assert_same_value_and_gradient(ours, theirs.SwaVLoss()(scores[:2], scores[2:]), views)


def test_dino_with_small_views():
    *students, first, second = draw(16, 10, views=6)
    teacher, centre = [first.detach() / 10, second.detach() / 10], torch.randn(10).double() / 10
    reference = theirs.DINOLoss(output_dim=10).double()
    reference.center.copy_(centre)
    ours = losses.DINOLoss()(*students, teacher=teacher, centre=centre)
    assert_same_value_and_gradient(ours, reference(teacher, students), students, 1e-5)


def test_sinkhorn_balances_a_lopsided_batch():
    scores = 0.1 * torch.randn(60, 6)
    scores[:, 0] += 0.8
    plan = sinkhorn(scores, iterations=100)
    torch.testing.assert_close(plan.sum(1), torch.ones(60))
    torch.testing.assert_close(plan.sum(0), torch.full((6,), 10.0), rtol=1e-2, atol=0)
    assert sinkhorn(scores).sum(0).max() < 13


def test_ridge_predictability_matches_a_plain_regression():
    z = torch.randn(50, 8, dtype=torch.float64)
    seen, hidden = unit(z)[:, :4], unit(z)[:, 4:]
    padded = torch.cat([seen, (50 * 0.1) ** 0.5 * torch.eye(4)])
    weights = torch.linalg.lstsq(padded, F.pad(hidden, (0, 0, 0, 4))).solution
    loss = losses.PredictabilityLoss(weight=2.0)(z, z, order=torch.arange(8))
    torch.testing.assert_close(loss, -2 * (seen @ weights - hidden).square().mean())


@pytest.mark.parametrize("name", [name for name in losses.__all__ if name not in ("Loss", "Terms")])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_loss_is_finite_on_degenerate_input(name, dtype):
    for z in (
        torch.zeros(6, 8),
        torch.ones(6, 8),
        torch.randn(2, 8),
        torch.randn(1, 8).repeat(6, 1),
    ):
        a, b = (z.to(dtype).clone().requires_grad_() for _ in range(2))
        context = {"teacher": [a, b]} if name == "DINOLoss" else {}
        loss = getattr(losses, name)()(a, b, **context)
        loss.backward()
        assert loss.dtype == torch.float32
        assert loss.isfinite()
        assert a.grad.isfinite().all()
