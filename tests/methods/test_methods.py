import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from images import same_weights
from small_methods import BATCH, CASES, random_views, small_trainer

from homelearn.core.method import Step
from homelearn.core.ranks import Ranks
from homelearn.methods.catalogue import METHODS
from homelearn.methods.parts import Queue
from homelearn.methods.predictability import Adversary
from homelearn.moments.inputs import standardise
from homelearn.settings.sections import OPTIONS
from homelearn.training.muon import REFRESH_EVERY, Muon, orthogonaliser
from homelearn.training.optimiser import rate_at
from homelearn.training.options import OptimiserOptions

every_method = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: " ".join(map(str, case.values()))
)


def test_the_command_offers_exactly_the_catalogue():
    assert set(OPTIONS["method"].choices) == set(METHODS)


@every_method
def test_every_method_resumes_exactly_from_its_state(case):
    whole, settings = small_trainer(**case)
    before = copy.deepcopy(whole.method.encoder.state_dict())
    for index in range(4):
        if index == 2:
            state = copy.deepcopy(whole.state_dict())
        assert whole.advance(random_views(settings, index)).loss.isfinite()
    resumed, _ = small_trainer(**case)
    resumed.load_state_dict(state)
    for index in (2, 3):
        resumed.advance(random_views(settings, index))
    assert same_weights(resumed.method.state_dict(), whole.method.state_dict())
    assert not torch.equal(before["0.weight"], whole.method.encoder[0].weight)


@every_method
def test_a_step_that_is_not_finite_changes_nothing(case):
    trainer, settings = small_trainer(**case)
    trainer.advance(random_views(settings))
    before, views = copy.deepcopy(trainer.state_dict()), random_views(settings, 1)
    views.large[0][0, 0, 0, 0] = torch.nan
    assert trainer.advance(views) is None
    after = trainer.state_dict()
    assert same_weights(after["method"], before["method"])
    for ours, theirs in zip(after["optimiser"], before["optimiser"], strict=True):
        torch.testing.assert_close(ours["state"], theirs["state"], rtol=0, atol=0)


@every_method
@pytest.mark.parametrize("bad_step", [None, 1])
def test_unchecked_steps_equal_single_steps(case, bad_step):
    (single, settings), (unchecked, _) = small_trainer(**case), small_trainer(**case)

    def views_of(step):
        views = random_views(settings, step.index)
        if step.index == bad_step:
            views.large[0][0, 0, 0, 0] = torch.nan
        return views

    expected = [single.advance(views_of(single.step)) for _ in range(3)]
    outputs = unchecked.advance_many(views_of, 3)
    assert [o and o.loss.item() for o in outputs] == [o and o.loss.item() for o in expected]
    assert unchecked.step == single.step
    assert same_weights(unchecked.method.state_dict(), single.method.state_dict())


@pytest.mark.parametrize("method", ["moco", "byol", "dino"])
def test_a_teacher_gets_no_gradient_and_follows_the_student(method):
    trainer, settings = small_trainer(method=method, teacher_momentum=0.75)
    teacher, student = trainer.method.teacher.network[0][0], trainer.method.encoder[0]
    before = teacher.weight.clone()
    trainer.advance(random_views(settings))
    assert all(parameter.grad is None for parameter in trainer.method.teacher.parameters())
    assert not torch.equal(student.weight, before)
    torch.testing.assert_close(teacher.weight, 0.75 * before + 0.25 * student.weight)


@pytest.mark.parametrize("method", ["simsiam", "byol", "nnclr"])
def test_gradients_reach_the_encoder_only_through_the_predictor(method):
    trainer, settings = small_trainer(method=method)
    trainer.method.predictor.register_forward_pre_hook(lambda _, inputs: inputs[0].detach())
    trainer.gradients(random_views(settings))
    assert all(parameter.grad is None for parameter in trainer.method.encoder.parameters())
    assert all(parameter.grad is not None for parameter in trainer.method.predictor.parameters())


def test_the_queue_is_first_in_first_out():
    queue, rows = Queue(5, 4), F.normalize(torch.randn(16, 4))
    for start, stop in ((0, 3), (3, 6), (6, 8), (8, 16)):
        queue.push(rows[start:stop])
        held = min(stop, 5)
        torch.testing.assert_close(queue.rows[-held:], rows[stop - held : stop])
    torch.testing.assert_close(queue.nearest(3 * rows[12:14]), rows[12:14])


def test_moco_queues_the_teachers_keys():
    trainer, settings = small_trainer(method="moco")
    trainer.advance(random_views(settings))
    output = trainer.advance(random_views(settings, 1))
    torch.testing.assert_close(trainer.method.queue.rows[-BATCH:], F.normalize(output.carried))
    assert not torch.allclose(output.carried, output.embeddings[0])


def test_dino_centres_on_a_running_mean_of_the_teacher():
    trainer, settings = small_trainer(method="dino")
    views = random_views(settings)
    scores = torch.cat(copy.deepcopy(trainer.method.teacher)(views, trainer.step))
    trainer.advance(views)
    torch.testing.assert_close(trainer.method.centre, 0.1 * scores.mean(0))


@pytest.mark.parametrize("method", ["swav", "dino"])
def test_small_views_count_and_prototypes_wait(method):
    trainer, settings = small_trainer(method=method, small_views=2, frozen_prototype_epochs=1)
    views = random_views(settings)
    assert trainer.gradients(views).loss != trainer.gradients(replace(views, small=[])).loss
    before = trainer.method.prototypes.weight.clone()
    for index in range(5):
        assert torch.equal(trainer.method.prototypes.weight, before)
        trainer.advance(random_views(settings, index))
    assert not torch.equal(trainer.method.prototypes.weight, before)


def test_self_one_draws_its_view_from_the_step_alone():
    trainer, settings = small_trainer(method="home-t2-o3-self-one")
    views = random_views(settings)

    def drawn(ranks):
        steps = (Step(index, 20, 4, BATCH, ranks=ranks) for index in range(20))
        return [trainer.method.context(views, step)["view"] for step in steps]

    assert drawn(Ranks()) == drawn(Ranks(2, 3))
    assert set(drawn(Ranks())) == {0, 1}


def test_the_learned_adversary_finds_a_copied_feature_and_no_other():
    z = torch.randn(500, 4)
    z = standardise(torch.cat([z, z[:, :1]], dim=1))
    adversary = Adversary(5)
    for _ in range(10):
        adversary.learn(z)
    errors = (adversary(z) - z).square().mean(0)
    assert errors.tolist() == pytest.approx([0, 1, 1, 1, 0], abs=0.03)


@pytest.mark.parametrize(
    ("optimiser", "rate"), [("muon", 0.03), ("adamw", 0.01), ("sgd", 0.1), ("lars", 0.3)]
)
def test_every_optimiser_lowers_the_loss(optimiser, rate):
    trainer, settings = small_trainer(
        method="home", optimiser=optimiser, learning_rate=rate, epochs=8
    )
    losses = [trainer.advance(random_views(settings)).loss.item() for _ in range(32)]
    assert losses[-1] < 0.7 * losses[0]


def muon_moves(gradients, dtype=torch.float32, reload_at=None):
    weight = torch.nn.Parameter(torch.zeros_like(gradients[0]))
    muon, moves = Muon([{"params": [weight], "lr": 1.0}], dtype), []
    for index, gradient in enumerate(gradients):
        if index == reload_at:
            muon.load_state_dict(copy.deepcopy(muon.state_dict()))
        weight.data.zero_()
        weight.grad = gradient.clone()
        muon.step()
        moves.append(-weight.detach())
    return torch.stack(moves)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_keeps_directions_and_equalises_their_sizes(shape):
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    # A tall matrix moves further, so that each output changes as much.
    scale = max(1, shape[0] / shape[1]) ** 0.5
    for move in muon_moves([matrix] * 2 * REFRESH_EVERY):
        core = left.T @ move @ right.T / scale
        torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
        assert 0.6 < core.diag().min() <= core.diag().max() < 1.25


def test_the_orthogonaliser_equals_newton_schulz_on_the_matrix_itself():
    x = torch.randn(6, 20, dtype=torch.float64) * torch.logspace(0, -2, 6)[:, None]
    x /= x.norm()
    orthogonal = orthogonaliser(x) @ x
    for _ in range(3):
        x = 3.4445 * x - 4.7750 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x
    torch.testing.assert_close(orthogonal, x)


@pytest.mark.parametrize("rank", [1, 3, 64])
@pytest.mark.parametrize("size", [1e-8, 1.0, 1e8])
def test_the_orthogonaliser_is_stable_in_bfloat16(rank, size):
    x = size * (torch.randn(64, rank) * torch.logspace(0, -3, rank)) @ torch.randn(rank, 288)
    exact, half = (orthogonaliser(each).float() @ x / x.norm() for each in (x, x.bfloat16()))
    assert (exact - half).norm() < 0.25 * exact.norm()
    assert torch.linalg.matrix_norm(half, 2) < 1.3


def test_a_sudden_new_gradient_does_not_lengthen_muons_move():
    gradients = torch.randn(8, 1) * torch.randn(REFRESH_EVERY + 2, 1, 30)
    gradients[-1] = 1000 * torch.randn(8, 30)
    before, after = muon_moves(gradients)[-2:]
    assert after.norm() == pytest.approx(before.norm().item(), rel=1e-4)
    assert not muon_moves(0 * gradients).any()


def test_muon_resumes_exactly_between_two_refreshes():
    gradients = torch.randn(2 * REFRESH_EVERY + 2, 8, 16, 3, 3)
    whole = muon_moves(gradients, torch.bfloat16)
    assert torch.equal(muon_moves(gradients, torch.bfloat16, REFRESH_EVERY + 3), whole)


def test_the_rate_warms_up_then_follows_a_cosine():
    options = OptimiserOptions(learning_rate=1.0, final_learning_rate=0.2, warmup=0.1)
    rates = [rate_at(Step(index, 100, 10, 8), options) for index in (0, 9, 10, 55, 99)]
    assert rates == pytest.approx([0.1, 1, 1, 0.6, 0.2], abs=1e-3)
    assert rate_at(Step(99, 100, 10, 8), options, fixed=True) == 1
    assert rate_at(Step(0, 1, 1, 8), replace(options, warmup=1.0)) == 1
