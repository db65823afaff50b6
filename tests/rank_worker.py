"""Run under torchrun: save each method's gradients and state, from this rank's own rows."""

import sys

import torch
from small_methods import BATCH, CASES, random_views, small_trainer

from homelearn import losses
from homelearn.core.ranks import Ranks
from homelearn.training.hardware import claim


def outcomes(ranks=None):
    results, ranks = [], ranks or Ranks()
    for case in CASES:
        trainer, settings = small_trainer(ranks, **case)
        rows = ranks.rows(BATCH)
        # The second step also depends on what the first left in teachers, queues and centres.
        trainer.advance(random_views(settings, 0, rows))
        poisoned = random_views(settings, 1, rows)
        if ranks.is_first:
            poisoned.large[0][0] = torch.nan
        assert trainer.advance(poisoned) is None
        trainer.gradients(random_views(settings, 2, rows))
        named = trainer.method.named_parameters()
        gradients = {f"gradient of {name}": p.grad for name, p in named if p.grad is not None}
        results.append(gradients | dict(trainer.method.named_buffers()))
    return results


def gathered_gradients(ranks=None):
    """Of a user's own network under DDP. The first process has a single row."""
    ranks = ranks or Ranks()
    starts = [0, *range(1, 4 * ranks.count - 4, 4), BATCH]
    torch.manual_seed(0)
    inputs = torch.randn(2, BATCH, 5).double()[:, starts[ranks.rank] : starts[ranks.rank + 1]]
    layer = torch.nn.Linear(5, 4).double()
    network = torch.nn.parallel.DistributedDataParallel(layer) if ranks.count > 1 else layer
    gradients = {}
    for name in sorted(set(losses.__all__) - {"Loss", "Terms"}):
        a, b = network(inputs)
        context = {
            "DINOLoss": {"teacher": [b.detach(), a.detach()]},
            "PredictabilityLoss": {"order": torch.arange(4)},
        }
        layer.zero_grad()
        loss = getattr(losses, name)(gather_distributed=True)(a, b, **context.get(name, {}))
        loss.backward()
        gradients[name] = loss.detach(), layer.weight.grad
    return gradients


if __name__ == "__main__":
    with claim("cpu") as hardware:
        torch.save(outcomes(hardware.ranks), f"{sys.argv[1]}/{hardware.ranks.rank}.pt")
        gathered = gathered_gradients(hardware.ranks)
        torch.save(gathered, f"{sys.argv[1]}/gathered {hardware.ranks.rank}.pt")
