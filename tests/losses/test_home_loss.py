import subprocess
import sys
from itertools import combinations

import pytest
import torch
from enumeration import assert_same_value_and_gradient, cross_energy, draw, invariance, self_energy
from small_methods import HOME_VARIANTS

from homelearn.losses import HOMELoss


@pytest.mark.parametrize("count", [2, 3])
def test_self_all_matches_enumeration(count):
    views = draw(10, 6, views=count)
    penalty = sum(2 * self_energy(z, 2) + 0.5 * self_energy(z, 3) for z in views) / count
    loss = HOMELoss(weight={2: 2.0, 3: 0.5})
    assert_same_value_and_gradient(loss(*views), invariance(views) + penalty, views)
    assert torch.autograd.gradcheck(loss, views)


def test_cross_averages_over_pairs_and_triples_of_views():
    views = draw(9, 4, views=4)
    penalty = sum(
        torch.stack([cross_energy(group) for group in combinations(views, order)]).mean()
        for order in (2, 3)
    )
    ours = HOMELoss(weight=1.0, moments="cross")(*views)
    assert_same_value_and_gradient(ours, invariance(views) + penalty, views)


def test_self_one_constrains_the_given_view_or_draws_one():
    views = draw(10, 5, views=3)
    loss = HOMELoss(orders=(2, 4), weight=1.0, moments="self-one")
    expected = [(invariance(views) + self_energy(z, 2) + self_energy(z, 4)).item() for z in views]
    assert [loss(*views, view=i).item() for i in range(3)] == pytest.approx(expected)
    assert sorted({loss(*views).item() for _ in range(40)}) == pytest.approx(sorted(expected))


def test_terms_are_the_unweighted_parts():
    views = draw(10, 5, views=2)
    total, parts = HOMELoss(weight=3.0).terms(*views)
    assert list(parts) == ["invariance", "order_2", "order_3"]
    assert not any(part.requires_grad for part in parts.values())
    torch.testing.assert_close(
        total, parts["invariance"] + 3 * (parts["order_2"] + parts["order_3"])
    )


def awkward(kind, features):
    z = torch.randn(2 if kind == "two rows" else 32, features)
    if kind == "constant feature":
        z[:, 1] = 1234.567
    elif kind == "identical rows":
        z[:] = z[0].clone()
    elif kind == "zeros":
        z.zero_()
    elif kind == "outlying row":
        z[3] = 1e12
    elif kind == "outlying value":
        z[0, 2] = 1e30
    elif kind == "float16 with a dead feature":
        z[:, 0] = 0
        return z.half()
    return z.bfloat16() if kind == "bfloat16" else z


@pytest.mark.parametrize("options", HOME_VARIANTS, ids=str)
@pytest.mark.parametrize("features", [8, 96])
def test_awkward_input_gives_a_finite_loss_and_gradient(options, features):
    kinds = ["constant feature", "identical rows", "zeros", "outlying row", "outlying value"]
    for kind in [*kinds, "two rows", "bfloat16", "float16 with a dead feature"]:
        views = [awkward(kind, features).requires_grad_() for _ in range(3)]
        loss = HOMELoss(**options)(*views)
        loss.backward()
        assert loss.dtype == torch.float32
        assert loss.isfinite(), kind
        assert all(z.grad.isfinite().all() for z in views), kind


@pytest.mark.parametrize("options", [{}, {"orders": (2, 3, 4)}, {"orders": "all"}], ids=str)
@pytest.mark.parametrize("count", [2, 3, 4, 8, 32, 54, 128])
def test_default_weights_never_reward_a_dead_feature(count, options):
    loss = HOMELoss(**options)
    for dead in (1, 32, 64):
        z = torch.randn(count, 64, dtype=torch.float64)
        killed = torch.cat([torch.zeros(count, dead), z[:, dead:]], dim=1)
        assert loss(killed, killed) > loss(z, z)


def test_autocast_changes_nothing():
    a, b = torch.randn(2, 40, 32)
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = HOMELoss()(a, b)
    assert under_autocast == HOMELoss()(a, b)


@pytest.mark.parametrize("options", HOME_VARIANTS[:4] + HOME_VARIANTS[6:7], ids=str)
def test_compiles_without_a_graph_break(options):
    torch.compiler.reset()
    loss, views = HOMELoss(**options), draw(20, 72, views=3)
    context = {"view": 1} if options.get("moments") == "self-one" else {}
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert_same_value_and_gradient(compiled(*views, **context), loss(*views, **context), views)
    assert compiled(*views).isfinite()


@pytest.mark.parametrize("options", HOME_VARIANTS, ids=str)
def test_never_reads_a_value_on_the_host(options):
    # Fake tensors have no values, so whatever would make a GPU wait fails here.
    context = {"view": 0} if options.get("moments") == "self-one" else {}
    with torch._subclasses.FakeTensorMode():
        views = [torch.empty(32, 72, requires_grad=True) for _ in range(3)]
        HOMELoss(**options)(*views, **context).backward()
    assert views[0].grad.shape == (32, 72)


@pytest.mark.parametrize(
    ("options", "shapes", "message"),
    [
        ({}, [(8, 4)], "at least 2 views"),
        ({}, [(8, 4), (8, 5)], "one shape"),
        ({}, [(1, 4), (1, 4)], "at least 2 samples"),
        ({"orders": (2, 5)}, [(8, 4), (8, 4)], "at least 5 features"),
        ({"moments": "cross"}, [(8, 4), (8, 4)], "at least 3 views"),
        ({"moments": "cross", "orders": (4,)}, [], "orders 2 and 3 only"),
        ({"moments": "both"}, [], "self-all"),
        ({"orders": ()}, [], "at least one"),
        ({"orders": "every"}, [], "'all' or integers"),
        ({"weight": {2: 1.0}}, [], "weight has orders"),
        ({"weight": -1.0}, [], "not negative"),
    ],
)
def test_mistakes_are_named(options, shapes, message):
    with pytest.raises(ValueError, match=message):
        HOMELoss(**options)(*(torch.randn(shape) for shape in shapes))


def test_importing_the_losses_loads_nothing_heavy_but_torch():
    code = "import sys, homelearn.losses, homelearn.moments; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"timm", "sklearn", "PIL", "pyarrow", "matplotlib", "rich"} & set(loaded)


def test_torch_func_gives_autograds_gradient():
    a, b = torch.randn(2, 3, 20, 6, dtype=torch.float64)
    leaf = a[0].clone().requires_grad_()
    HOMELoss()(leaf, b[0]).backward()
    torch.testing.assert_close(torch.func.grad(HOMELoss())(a[0], b[0]), leaf.grad)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(HOMELoss()))(a, b)[0], leaf.grad)
