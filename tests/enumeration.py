"""The energies by their definition: a loop over index sets. It shares nothing with the library."""

from itertools import combinations, permutations, product

import torch


def unit(z):
    centred = z - z.mean(0)
    return centred / torch.sqrt((centred**2).mean(0) + 1e-8)


def squared_moment(products, unbiased):
    if not unbiased:
        return products.mean() ** 2
    different = ~torch.eye(len(products), dtype=torch.bool)
    return torch.outer(products, products)[different].mean()


def self_energy(z, order, unbiased=False):
    z = unit(z)
    sets = combinations(range(z.shape[1]), order)
    return torch.stack([squared_moment(z[:, list(s)].prod(1), unbiased) for s in sets]).mean()


def cumulant_energy(z, order, unbiased=False):
    z = unit(z)
    c = z.T @ z / len(z)

    def squared(indices):
        products = z[:, list(indices)].prod(1)
        if order < 4:
            return squared_moment(products, unbiased)
        i, j, k, m = indices
        return (products.mean() - c[i, j] * c[k, m] - c[i, k] * c[j, m] - c[i, m] * c[j, k]) ** 2

    tuples = product(range(z.shape[1]), repeat=order)
    return torch.stack([squared(t) for t in tuples if len(set(t)) > 1]).mean()


def cross_energy(views, unbiased=False):
    views = [unit(z) for z in views]
    squares = [
        squared_moment(
            torch.stack([z[:, d] for z, d in zip(views, t, strict=True)]).prod(0), unbiased
        )
        for t in permutations(range(views[0].shape[1]), len(views))
    ]
    return torch.stack(squares).mean()


def invariance(views):
    pairs = combinations([unit(z) for z in views], 2)
    return torch.stack([(1 - (a * b).mean(0)) ** 2 for a, b in pairs]).mean()


def draw(count, features, heavy=False, views=1):
    drawn = torch.randn(views, count, features, dtype=torch.float64)
    return [z.requires_grad_() for z in ((1.5 * drawn).exp() if heavy else drawn).unbind()]


def assert_same_value_and_gradient(ours, theirs, inputs, tolerance=1e-6):
    torch.testing.assert_close(ours, theirs.reshape(()), rtol=tolerance, atol=tolerance * 1e-4)
    pairs = zip(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs), strict=True)
    for a, b in pairs:
        assert (a - b).norm() <= tolerance * b.norm() + 1e-10
